import { quote } from '../../base/errors.js';
import { readsOf } from '../../records/expressions/check.js';
import { type Definition, Definitions } from '../../records/expressions/definitions.js';
import { foldName, matches } from '../../records/features/column-names.js';
import { declaredRole, givesFeatures } from '../../records/features/columns.js';
import type { ModelSpec } from '../../records/spec.js';
import { misspeltNames, type NameCheck } from './named-columns.js';

/* Keeps the scores of `evaluation.baseline` from reaching the features. A model that saw them would prove nothing. */

type BaselineSpec = Pick<ModelSpec, 'declared' | 'supplied'>;

/** Returns the columns that a derived column is computed from. A supplied column's keys do not hold its value. */
function inputsOf(definition: Definition | undefined, definitions: Definitions): string[] {
  if (definition?.expression === undefined) return [];
  return readsOf(definition.expression, definition.setting).flatMap(({ name }) => [
    name,
    ...inputsOf(definitions.named(name, definition.position), definitions),
  ]);
}

/** Returns the columns that a computed column reads itself, and not through others. */
function directReadsOf({ expression, setting }: Definition, { supplied }: BaselineSpec): string[] {
  const ofSupplier = (supplied?.reads ?? []).filter(([place]) => place.startsWith(`${setting}.`));
  const expressions = expression === undefined ? ofSupplier.map(([, text]) => text) : [expression];
  return expressions.flatMap((text) => readsOf(text, setting).map(({ name }) => name));
}

/**
 * Returns the columns that would give the baseline away: the inputs of a derived baseline, and every column that is
 * computed from the baseline or from those. `named` are the folded names that the user has asked for as features.
 */
export function columnsRevealingBaseline(spec: BaselineSpec, named: Set<string>): string[] {
  const { baseline } = spec.declared;
  if (baseline === undefined) return [];
  const definitions = new Definitions(spec);
  const isAccidental = (name: string): boolean =>
    !named.has(foldName(name)) && !['label', 'weight', 'id'].includes(declaredRole(spec.declared, name) ?? '');
  const hidden = [baseline, ...inputsOf(definitions.named(baseline), definitions).filter(isAccidental)];
  // The name of an object covers its fields.
  const isHidden = (read: string): boolean =>
    hidden.some((name) => matches(foldName(name), foldName(read)) || matches(foldName(read), foldName(name)));
  for (const definition of definitions.all)
    if (isAccidental(definition.name) && directReadsOf(definition, spec).some(isHidden)) hidden.push(definition.name);
  return [...new Set(hidden)].filter((name) => foldName(name) !== foldName(baseline));
}

/** Returns a warning that names the revealing columns, unless the user has left them out already. */
export function baselineWarnings(spec: BaselineSpec, named: Set<string>): string[] {
  const isWanted = (name: string): boolean => givesFeatures(declaredRole(spec.declared, name) ?? 'auto');
  const names = columnsRevealingBaseline(spec, named).filter(isWanted);
  if (names.length === 0) return [];
  return [
    `nothing is learned from ${names.map(quote).join(', ')}, which would give evaluation.baseline away. To learn from one, list it under its kind, as in input.numeric.`,
  ];
}

/** Returns an error message if the baseline cannot be compared. A misspelt name would make a feature of the scores. */
export function refusalOfBaseline(
  { declared, loss }: Pick<ModelSpec, 'declared' | 'loss'>,
  check: NameCheck,
): string | undefined {
  const { baseline } = declared;
  if (baseline === undefined) return undefined;
  if (loss === 'softmax')
    return 'evaluation.baseline: one column cannot hold a score for each class of a softmax model. Remove the setting.';
  const role = declaredRole(declared, baseline);
  if (role === 'label' || role === 'weight')
    return `evaluation.baseline: ${quote(baseline)} is the ${role}. Name the column with the other model's scores.`;
  return misspeltNames([{ setting: 'evaluation.baseline', name: baseline }], check)[0];
}
