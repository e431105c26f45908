import { quote, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { refusalOfBaseline } from '../../learning/inference/baseline-columns.js';
import { computedNames } from '../../learning/inference/computed-columns.js';
import { readAsText } from '../../learning/inference/infer.js';
import { misspeltNames } from '../../learning/inference/named-columns.js';
import { foldName } from '../../records/features/column-names.js';
import { columnAt, givesFeatures, roleOf } from '../../records/features/columns.js';
import type { Decoders, Records } from '../../records/parser.js';
import { isDelimitedFormat, type ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

/**
 * Adds to a stored spec what the settings say about labels and evaluation. The model's features stay as they are, so a
 * column that it has never seen is ignored.
 */
export function specForEvaluating(spec: ModelSpec, { input, evaluation }: PipelineConfig): ModelSpec {
  const { declared: stored, layout } = spec;
  const chosen = (name: string | undefined): string | undefined => name && columnAt(layout, name);
  const isStored = (name: string): boolean => spec.columns.some((column) => foldName(column.name) === foldName(name));
  const derived = (input.derive ?? []).filter(([name]) => !isStored(name));
  const label = chosen(input.label) ?? stored.label;
  const weight = chosen(input.weight) ?? stored.weight;
  const baseline = chosen(evaluation.baseline) ?? stored.baseline;
  const replaced = [stored.label, stored.weight].filter((name) => name !== label && name !== weight);
  const added = [...derived.map(([name]) => name), baseline].filter((name) => name && !isStored(name));
  const ignore = [...stored.ignore, ...replaced, ...added].filter((name) => name !== undefined);
  const derive = derived.length > 0 ? [...(stored.derive ?? []), ...derived] : stored.derive;
  const classes = input.positive && { positive: input.positive, negative: input.negative };
  return { ...spec, declared: { ...stored, ...classes, label, weight, baseline, ignore, derive } };
}

/** Checks the columns that the settings name against the first records. */
export function checkEvaluatedColumns(
  records: Records,
  spec: ModelSpec,
  { config, decoders, log }: { config: PipelineConfig; decoders: Decoders; log: Log },
): void {
  const { baseline, by } = config.evaluation;
  const names = [...readAsText(records, spec.limits, decoders).names, ...computedNames(spec)];
  const isTable = isDelimitedFormat(records.layout.format);
  const check = { names, isStrict: isTable, mayGrow: !isTable };
  const named = by.map((name) => ({ setting: 'evaluation.by', name: columnAt(spec.layout, name) }));
  const refusal = baseline !== undefined && refusalOfBaseline(spec, check);
  if (refusal) throw usageError(refusal);
  for (const problem of misspeltNames(named, { ...check, isStrict: true })) log.warn(problem);
  const column = spec.columns.find(({ name }) => foldName(name) === foldName(spec.declared.baseline ?? ''));
  if (column && givesFeatures(roleOf(spec.declared, column)))
    log.warn(
      `The model learned from ${quote(column.name)}, so it has seen the baseline's scores. For a fair comparison, train it with evaluation.baseline.`,
    );
}
