import { quote } from '../../base/errors.js';
import { awaitsInference } from '../../learning/inference/computed-columns.js';
import { Definitions } from '../../records/expressions/definitions.js';
import { foldName, matches } from '../../records/features/column-names.js';
import { declaredRole, givesFeatures, roleOf } from '../../records/features/columns.js';
import { readingOf } from '../../records/features/reading.js';
import { type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';

/*
 * A new feature starts from zero weights, so it changes no prediction at first. Any other change to the features does:
 * the remaining weights were learned beside the feature that has gone, and a feature that returns finds its old weights.
 */

const MAX_RETIRED = 2000;

/** Maps each feature's name to how its values are made. That is undefined while a computed column awaits inference. */
type Features = Map<string, string | undefined>;

export interface FeatureChanges {
  /** A phrase for each change that moves predictions at once. */
  changes: string[];
  /** The features that are not in use, but may still have weights. */
  retired: string[];
}

/** Returns what a computed column is made from, including the columns that it reads. */
function recipeOf(name: string, definitions: Definitions, { supplied }: ModelSpec): unknown {
  const definition = definitions.named(name);
  const parts = definition ? [...definition.computed, definition] : [];
  return parts.map(
    (part) => part.expression ?? supplied?.columns.find((column) => column.name === part.name)?.definition,
  );
}

function columnFeaturesOf(spec: ModelSpec): Features {
  const { declared } = spec;
  const definitions = new Definitions(spec);
  const known = new Set(spec.columns.map(({ name }) => foldName(name)));
  const later = (spec.laterColumns ?? []).filter((name) => !known.has(name)).map((name): InferredColumn => ({ name }));
  const features: Features = new Map();
  for (const column of [...spec.columns, ...later]) {
    // The case of a namespace matters, but the names of later columns are stored without it.
    const fold = isSparseFormat(spec.layout.format) && known.has(foldName(column.name)) ? String : foldName;
    const role = roleOf(declared, column, fold);
    if (!givesFeatures(role)) continue;
    const { name, scaling } = column;
    const isDeclared = declaredRole(declared, name, fold) !== undefined;
    const reading = role === 'number' || role === 'auto' ? readingOf(spec, role, column, isDeclared) : undefined;
    const dayFirst = role === 'time' && (declared.dayFirst ?? column.dayFirst);
    const making = [role, reading, scaling, dayFirst, declared.missing?.toSorted(), recipeOf(name, definitions, spec)];
    features.set(`column ${quote(fold(name))}`, awaitsInference(column) ? undefined : JSON.stringify(making));
  }
  return features;
}

const crossName = (cross: string[]): string => `cross ${cross.toSorted().join(' × ')}`;

function featuresOf(spec: ModelSpec): Features {
  const features = columnFeaturesOf(spec);
  for (const cross of spec.declared.crosses) features.set(crossName(cross), '');
  if (spec.bias) features.set('the bias', '');
  return features;
}

/** Whether two crosses can combine the same columns, and so give the same keys. */
function overlap([term, ...rest]: string[], other: string[], columns: string[]): boolean {
  if (term === undefined) return other.length === 0;
  const matching = columns.filter((column) => matches(foldName(term), column));
  return other.some(
    (pattern, index) =>
      matching.some((column) => matches(foldName(pattern), column)) &&
      overlap(rest, other.toSpliced(index, 1), columns),
  );
}

/** A new cross that repeats a part of an old one counts that part's weights twice. */
function repeatedCrosses(before: ModelSpec, after: ModelSpec): string[] {
  const columns = [...before.columns.map(({ name }) => foldName(name)), ...(before.laterColumns ?? [])];
  const old = before.declared.crosses;
  return after.declared.crosses
    .filter((cross) => !old.map(crossName).includes(crossName(cross)))
    .filter((cross) => old.some((other) => overlap(cross, other, columns)))
    .map((cross) => `${crossName(cross)} overlaps an earlier one`);
}

/** Both specs must have their later columns, and the decisions about them. `retired` is from the previous comparison. */
export function featureChanges(before: ModelSpec, after: ModelSpec, retired: string[] = []): FeatureChanges {
  const old = featuresOf(before);
  const current = featuresOf(after);
  const changes: string[] = [];
  for (const [name, making] of old) {
    if (making === undefined) continue;
    if (!current.has(name)) changes.push(`${name} was removed`);
    else if (current.get(name) !== making) changes.push(`${name} is read or computed in a new way`);
  }
  for (const name of retired) if (current.has(name) && !old.has(name)) changes.push(`${name} has returned`);
  changes.push(...repeatedCrosses(before, after));
  const unused = [...new Set([...retired, ...old.keys()])].filter((name) => !current.has(name));
  return { changes, retired: unused.slice(-MAX_RETIRED) };
}
