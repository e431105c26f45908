import { usageError } from '../../base/errors.js';
import { awaitsInference, listedAnew } from '../../learning/inference/computed-columns.js';
import { computeSample } from '../../learning/inference/computed-sample.js';
import { refusalOfExpressions } from '../../learning/inference/expression-checks.js';
import { columnInference, readAsText } from '../../learning/inference/infer.js';
import { rawColumnsOf } from '../../records/expressions/definitions.js';
import type { ModelSpec } from '../../records/spec.js';
import type { InferenceContext } from './context.js';
import { firstUsable } from './samples.js';

/**
 * Completes a stored spec whose expressions differ from those of `before`. It checks their names against a sample, and
 * infers the new computed columns from it. Returns undefined if the signal aborts while it waits for records.
 */
export async function withNewExpressions(
  context: InferenceContext,
  before: ModelSpec,
  spec: ModelSpec,
  signal: AbortSignal,
): Promise<ModelSpec | undefined> {
  const { config, decoders, log } = context;
  const { filter } = spec.declared;
  if (!spec.columns.some(awaitsInference) && (filter === undefined || filter === before.declared.filter)) return spec;
  const sample = await firstUsable(context, spec, signal, (records, { isPartial }) => {
    const text = readAsText(records, spec.limits, decoders);
    return { records, text, isPartial, usable: text.rows.length, firstRejected: undefined };
  });
  if (!sample) return undefined;
  const { records, text, isPartial } = sample;
  const refusal = refusalOfExpressions(spec, records, decoders);
  if (refusal) throw usageError(refusal);
  const infer = columnInference(config, records.layout, isPartial);
  const { columns, warnings } = computeSample(records, text, { ...spec, columns: rawColumnsOf(spec) }, decoders, infer);
  for (const warning of warnings) log.warn(warning);
  return { ...spec, columns: listedAnew(spec, columns) };
}
