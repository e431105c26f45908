import { rawColumnsOf } from '../../records/expressions/definitions.js';
import { refusalOfLabelReaders } from '../../records/expressions/label-inputs.js';
import { withoutTrailer } from '../../records/expressions/supplied.js';
import { fieldNamesIn } from '../../records/field-names.js';
import type { Decoders, Records } from '../../records/parser.js';
import { isDelimitedFormat, type ModelSpec } from '../../records/spec.js';
import type { Inference } from '../model-type.js';
import { computedNames } from './computed-columns.js';
import type { ComputedSample } from './computed-sample.js';
import { inputsNamedIn, misspeltNames } from './named-columns.js';

/** Returns the raw columns that a sample has, or that the model has seen before. */
export function rawNamesOf(spec: ModelSpec, sample: Records, decoders: Decoders): string[] {
  const stored = [...rawColumnsOf(spec).map(({ name }) => name), ...(spec.laterColumns ?? [])];
  return [...new Set([...fieldNamesIn(sample, spec.limits, decoders), ...stored])];
}

/**
 * Returns an error message if a model must not start with its expressions. A field of JSON may be too rare for the
 * first records, so unless `isStrict` is set, an unknown one is refused only if it resembles another.
 */
export function refusalOfExpressions(
  spec: ModelSpec,
  sample: Records,
  decoders: Decoders,
  isStrict = false,
): string | undefined {
  const { declared } = spec;
  const names = rawNamesOf(spec, sample, decoders);
  const mayGrow = !isDelimitedFormat(sample.layout.format);
  const later = computedNames(spec);
  const check = { names, isStrict: isStrict || !mayGrow, mayGrow, declared };
  const knownBefore = (declared.knownBefore ?? []).map((name) => ({ setting: 'input.knownBefore', name }));
  // The entries of a decision log have the time that their records lack.
  const provided = sample.layout.isDecisionLog ? `${spec.supplied?.section}.time` : undefined;
  const inputs = inputsNamedIn(spec).filter(({ setting }) => setting !== provided);
  const lastSetting = spec.supplied?.section && `${spec.supplied.section}.derive`;
  const misspelt = [
    ...misspeltNames(inputs, { ...check, later, lastSetting }),
    ...misspeltNames(knownBefore, { ...check, names: [...names, ...later] }),
  ];
  return names.length > 0 && misspelt.length > 0 ? misspelt.join('\n') : refusalOfLabelReaders(spec);
}

/** Adds what the expressions showed to an inference, including one that a model type has made in its own way. */
export function withExpressions(
  inference: Inference,
  computed: ComputedSample | undefined,
  sample: Records,
  decoders: Decoders,
): Inference {
  if (!computed) return inference;
  const { supplied, warnings } = computed;
  // Inference may have added to what the sample showed about each column.
  const refined = new Map(inference.spec.columns.map((column) => [column.name, column]));
  const columns = computed.columns.map((column) => ({ ...column, ...refined.get(column.name) }));
  const spec = { ...inference.spec, layout: withoutTrailer(sample.layout), columns, supplied };
  return {
    ...inference,
    spec,
    warnings: [...warnings, ...inference.warnings],
    refusal: refusalOfExpressions(spec, sample, decoders) ?? inference.refusal,
  };
}
