import { isDeepStrictEqual } from 'node:util';
import { messageOf, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Definitions } from '../../records/expressions/definitions.js';
import { revealingColumns } from '../../records/expressions/label-inputs.js';
import { foldName } from '../../records/features/column-names.js';
import { leafFeaturesOf, modelInputOf } from '../../records/model-input.js';
import type { ModelSpec, SuppliedColumn } from '../../records/spec.js';
import { readModel } from '../model-file.js';

/** Reads the trees of `model.leaves`, in the compact form that a new model's spec stores. */
export async function readLeaves(path: string): Promise<ModelSpec> {
  const { spec } = await readModel(path);
  const { leafFeatures } = modelInputOf(spec.type);
  if (!leafFeatures)
    throw usageError(`model.leaves: ${path} holds no trees. Give the file of a tree model; see docs/trees.md.`);
  return leafFeatures.compact(spec, path);
}

/**
 * Warns if the file differs from the stored trees. A model keeps its trees, since its weights mean nothing under
 * others.
 */
export async function checkLeaves({ leaves }: ModelSpec, path: string, log: Log): Promise<void> {
  const remedy = 'Other trees need a new model, in an empty state folder and without model.from';
  if (!leaves) throw usageError(`model.leaves: the model was learned without trees. ${remedy}.`);
  const problem = await readLeaves(path).then(
    (offered) => (isDeepStrictEqual(offered, leaves) ? undefined : `${path} has changed.`),
    messageOf,
  );
  if (problem) log.warn(`${problem} The model keeps the trees that it started with. ${remedy}.`);
}

/** The trees compute their own derived columns, so those stand for their inputs. */
function columnsUsedBy(leaves: ModelSpec | undefined): string[] {
  if (!leaves) return [];
  const definitions = new Definitions(leaves);
  const used = leafFeaturesOf(leaves).columnsUsed(leaves);
  return [...new Set(used.flatMap((name) => [...(definitions.named(name)?.raw.values() ?? [name])]))];
}

/** Returns a supplied column that the trees need, if the pipeline lacks it or defines it otherwise. */
function unmetSuppliedColumn({ leaves, supplied }: ModelSpec): string | undefined {
  if (!leaves?.supplied) return undefined;
  const definitions = new Definitions(leaves);
  const used = leafFeaturesOf(leaves)
    .columnsUsed(leaves)
    .flatMap((name) => [name, ...[...(definitions.named(name)?.computed ?? [])].map((input) => input.name)]);
  const isMet = (column: SuppliedColumn): boolean =>
    Boolean(supplied?.columns.some((own) => own.name === column.name && own.definition === column.definition));
  return leaves.supplied.columns.find((column) => used.includes(column.name) && !isMet(column))?.name;
}

/** Returns an error message if the trees would lack a column that they were fitted with, or would leak the label. */
export function refusalOfLeaves(spec: ModelSpec): string | undefined {
  const { leaves, declared } = spec;
  const unmet = unmetSuppliedColumn(spec);
  if (unmet !== undefined)
    return `model.leaves: the trees split on ${leaves?.supplied?.section}.features.${unmet}. Declare it here as it was declared for them.`;
  const baseline = columnsUsedBy(leaves).find((column) => foldName(column) === foldName(declared.baseline ?? ''));
  if (baseline)
    return `model.leaves: the trees split on ${baseline}, which is evaluation.baseline. Fit them again with that setting.`;
  const revealing = [declared.label ?? '', ...revealingColumns({ declared })].map(foldName);
  const leaked = columnsUsedBy(leaves).find((column) => revealing.includes(foldName(column)));
  return (
    leaked &&
    `model.leaves: the trees split on ${leaked}, which is the label here${declared.derive ? ' or gives it away' : ''}. Fit them again with it in input.ignore.`
  );
}

/** Warns of columns that the trees split on and that the data does not have. */
export function leafWarnings({ leaves, columns }: ModelSpec): string[] {
  const present = new Set(columns.map(({ name }) => foldName(name)));
  const absent = columnsUsedBy(leaves).filter((column) => !present.has(foldName(column)));
  return absent.length > 0
    ? [`the trees of model.leaves split on ${absent.join(', ')}, which are missing from the first records`]
    : [];
}
