import { quote } from '../../base/errors.js';
import { foldName, matches } from '../features/column-names.js';
import { declaredRole } from '../features/columns.js';
import type { ModelSpec } from '../spec.js';
import { type Definition, Definitions } from './definitions.js';

/* Keeps the label from reaching the features through an expression. */

type LabelledSpec = Pick<ModelSpec, 'declared' | 'supplied'>;

const ROLES_WITHOUT_FEATURES: unknown[] = ['ignored', 'label', 'weight', 'id'];

/** Whether two folded names are one column, or one is an object that holds the other. */
const overlap = (a: string, b: string): boolean => matches(a, b) || matches(b, a);

function readsLabel({ declared }: LabelledSpec, definitions: Definitions, { computed, raw }: Definition): boolean {
  const derived = definitions.named(declared.label ?? '');
  if (derived) return computed.has(derived);
  const names = [declared.label ?? '', ...(declared.formerLabels ?? [])].map(foldName);
  return [...raw.keys()].some((input) => names.some((name) => matches(input, name)));
}

/** Returns the raw columns that a derived label is computed from, except those in `input.knownBefore`. */
export function labelInputsOf(spec: LabelledSpec, definitions = new Definitions(spec)): string[] {
  const { label = '', knownBefore = [] } = spec.declared;
  const known = knownBefore.flatMap((name) => [...(definitions.named(name)?.raw.keys() ?? [foldName(name)])]);
  const inputs = [...(definitions.named(label)?.raw ?? [])];
  return inputs.filter(([folded]) => !known.some((pattern) => matches(pattern, folded))).map(([, name]) => name);
}

/**
 * Returns the columns that would give a derived label away: its inputs, and the columns that are computed from those.
 * A request would lack them too.
 */
export function revealingColumns(spec: LabelledSpec): string[] {
  const definitions = new Definitions(spec);
  const inputs = labelInputsOf(spec, definitions);
  const sharesInput = ({ raw }: Definition): boolean =>
    [...raw.keys()].some((name) => inputs.some((input) => overlap(foldName(input), name)));
  const computed = definitions.all.filter((one) => sharesInput(one) && !readsLabel(spec, definitions, one));
  const names = new Set([...inputs, ...computed.map(({ name }) => name)]);
  return [...names].filter((name) => declaredRole(spec.declared, name) !== 'label');
}

/** Returns a warning that names the revealing columns, unless the user has left them out already. */
export function revealingColumnsWarning(spec: LabelledSpec): string[] {
  const names = revealingColumns(spec).filter((name) => givesFeatures(spec, name));
  if (names.length === 0) return [];
  return [
    `the label is derived, so nothing is learned from ${names.map(quote).join(', ')}. If one is known at prediction time, list it in input.knownBefore.`,
  ];
}

const givesFeatures = ({ declared }: LabelledSpec, name: string): boolean =>
  !ROLES_WITHOUT_FEATURES.includes(declaredRole(declared, name));

/** Returns an error message if a feature is computed from the label. */
export function refusalOfLabelReaders(spec: LabelledSpec): string | undefined {
  const definitions = new Definitions(spec);
  const leak = definitions.all.find((one) => readsLabel(spec, definitions, one) && givesFeatures(spec, one.name));
  return (
    leak &&
    `${leak.setting}: reads the label ${quote(spec.declared.label ?? '')}, which no request has, and would give it away. Compute it from other columns, or list it in input.ignore.`
  );
}

/** Returns the raw columns that the features of a model are computed from. */
export function featureInputsOf(spec: LabelledSpec): string[] {
  const features = new Definitions(spec).all.filter(({ name }) => givesFeatures(spec, name));
  return [...new Map(features.flatMap(({ raw }) => [...raw])).values()];
}

/** Returns the columns of a table's rows that have no label. A derived label is left out by leaving out its inputs. */
export function withoutLabel(spec: LabelledSpec, columns: string[]): string[] {
  const absent = [spec.declared.label ?? '', ...labelInputsOf(spec)].map(foldName);
  return columns.filter((name) => !absent.includes(foldName(name)));
}
