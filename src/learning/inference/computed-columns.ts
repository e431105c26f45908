import { type Component, componentsOf } from '../../base/components.js';
import { quote } from '../../base/errors.js';
import { type Computation, type Definition, Definitions, rawColumnsOf } from '../../records/expressions/definitions.js';
import { foldName } from '../../records/features/column-names.js';
import { formatKey, hashText } from '../../records/features/hash.js';
import type { Declarations, InferredColumn, ModelSpec, Supplied } from '../../records/spec.js';
import type { LearningConfig } from '../settings.js';

/* Keeps a spec's list of columns in step with its derived and supplied columns, as the settings change. */

/** The hook of an extension whose source supplies values beside each record. */
export interface SupplyingExtension extends Component {
  readonly kind: 'extension';
  /** Returns the columns that the model of these settings takes. */
  suppliedColumns?(config: LearningConfig): Supplied | undefined;
}

export function suppliedOf(config: LearningConfig): Supplied | undefined {
  return componentsOf<SupplyingExtension>('extension').flatMap((one) => one.suppliedColumns?.(config) ?? [])[0];
}

/** Stands for the definition of a column that has not been inferred yet. */
const NOT_INFERRED = '';

export const awaitsInference = ({ computed }: InferredColumn): boolean => computed?.definition === NOT_INFERRED;

/** The hash changes with the column's expression, and with that of any column that it reads. */
export function definitionHash(definition: Definition): string {
  const parts = [...definition.computed, definition].map(({ expression, kind }) => expression ?? kind);
  const { high, low } = hashText(JSON.stringify(parts));
  return formatKey(high, low);
}

/** Returns the raw columns, followed by a column for each computed one. Those take the place of their namesakes. */
export function withComputed(
  raw: InferredColumn[],
  definitions: Definitions,
  inferredOf: (definition: Definition) => InferredColumn | undefined,
): InferredColumn[] {
  const computed = definitions.all.map((definition): InferredColumn => {
    const inferred = inferredOf(definition);
    const replaces = raw.find(({ name }) => foldName(name) === definition.folded);
    return {
      ...inferred,
      name: definition.name,
      computed: { definition: inferred ? definitionHash(definition) : NOT_INFERRED, ...(replaces && { replaces }) },
    };
  });
  return [...raw.filter(({ name }) => !definitions.named(name)), ...computed];
}

/**
 * Lists the columns that a spec computes now. One whose definition is unchanged keeps what was inferred about it, here
 * or in `others`. Any other awaits inference, since its kind or its scale may be new.
 */
export function listedAnew(
  spec: Computation & Pick<ModelSpec, 'columns'>,
  others: InferredColumn[] = [],
): InferredColumn[] {
  const known = [...spec.columns, ...others].filter(({ computed }) => computed);
  return withComputed(rawColumnsOf(spec), new Definitions(spec), (definition) => {
    const hash = definitionHash(definition);
    return known.find(({ name, computed }) => foldName(name) === definition.folded && computed?.definition === hash);
  });
}

export const computedNames = (computation: Computation): string[] =>
  new Definitions(computation).all.map(({ name }) => name);

/**
 * Returns the expressions of a pipeline with a seed. Its weights need the seed's derived columns, unless the pipeline
 * has its own. The filter and a derived label belong to the seed's data, and not to its weights.
 */
export function seededExpressions(own: Declarations, seed: Declarations): Partial<Declarations> {
  const { filter, derive, knownBefore = seed.knownBefore } = own;
  const isFormerLabel = (name: string): boolean =>
    foldName(name) === foldName(seed.label ?? '') && foldName(name) !== foldName(own.label ?? '');
  return { filter, derive: derive ?? seed.derive?.filter(([name]) => !isFormerLabel(name)), knownBefore };
}

/** Returns a sentence for each change to the expressions, with its effect on the weights. */
export function expressionChanges(before: Computation, after: Computation): string[] {
  const [old, current] = [before, after].map((computation) => new Definitions(computation));
  const changes: string[] = [];
  for (const definition of current.all) {
    const former = old.named(definition.name);
    const column = `column ${quote(definition.name)}`;
    if (!former) changes.push(`${column} is now computed; all weights are kept`);
    else if (definitionHash(former) !== definitionHash(definition))
      changes.push(`${column} is computed in a new way, to which its weights will adapt; all weights are kept`);
  }
  for (const { name } of old.all)
    if (!current.named(name)) changes.push(`column ${quote(name)} is no longer computed; the other weights are kept`);
  const { filter } = after.declared;
  if (filter !== before.declared.filter) changes.push(`the filter is now ${filter ?? 'off'}; all weights are kept`);
  return changes;
}
