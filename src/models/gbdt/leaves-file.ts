import { isDeepStrictEqual } from 'node:util';
import { messageOf, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { readModel } from '../../learning/model-file.js';
import type { ModelSpec } from '../../records/spec.js';
import { leavesOf } from './forest/forest.js';
import { forLeaves } from './forest/leaves.js';

/** The trees go with the spec to every shard, worker and checkpoint. */
const MAX_LEAVES = 50_000;

/** The trees of `model.leaves`, as they become part of a new model's spec. */
export async function readLeaves(path: string): Promise<ModelSpec> {
  const { spec } = await readModel(path);
  if (!spec.forest)
    throw usageError(`model.leaves: ${path} holds no trees. Make them with "freshet train --model gbdt".`);
  const count = leavesOf(spec.forest);
  if (count > MAX_LEAVES)
    throw usageError(`model.leaves: ${path} has ${count} leaves, over ${MAX_LEAVES}. Fit fewer or smaller trees.`);
  return forLeaves(spec);
}

/** A model keeps the trees that it started with, since its weights mean nothing under others. */
export async function checkLeaves({ leaves }: ModelSpec, path: string, log: Log): Promise<void> {
  const remedy = 'Other trees need a new model, in an empty state folder and without model.from';
  if (!leaves) throw usageError(`model.leaves: the model was learned without trees. ${remedy}.`);
  const problem = await readLeaves(path).then(
    (offered) => (isDeepStrictEqual(offered, leaves) ? undefined : `${path} has changed.`),
    messageOf,
  );
  if (problem) log.warn(`${problem} The model goes on with the trees that it holds. ${remedy}.`);
}
