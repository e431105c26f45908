import { usageError } from '../../base/errors.js';
import { isBinary } from '../../learning/losses.js';
import { declaredRole, foldName, KIND_LISTS } from '../../records/features/columns.js';
import { columnAt } from '../../records/inference/declarations.js';
import { type Declarations, isSparseFormat, type Layout, type ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { RECORD_KEY } from './settings.js';

/* What a label join asks of a model's spec, whether that was inferred, stored or taken from a seed. */

/** The columns that only serve the join. As a namespace, its time would be as much an id as its key is. */
export function joinColumns({ outcomes }: PipelineConfig, layout: Layout): string[] {
  const key = outcomes?.key === RECORD_KEY ? undefined : outcomes?.key;
  const time = isSparseFormat(layout.format) ? outcomes?.time : undefined;
  return [key, time].flatMap((name) => (name === undefined ? [] : [columnAt(layout, name)]));
}

/** The spec's declarations, with the join's columns ignored. Only today's settings can make one a feature, by its name. */
export function withoutJoinColumns(
  { declared, columns, layout, feed }: Pick<ModelSpec, 'declared' | 'columns' | 'layout' | 'feed'>,
  config: PipelineConfig,
): Declarations {
  const { input } = config;
  const read: Layout = input.columns ? { format: 'csv', columns: input.columns } : (feed ?? layout);
  const chosen = KIND_LISTS.flatMap(([list]) => (list === 'ignore' ? [] : input[list]));
  const named = new Set(chosen.map((name) => foldName(columnAt(read, name))));
  const ignore = [...declared.ignore];
  for (const name of joinColumns(config, read)) {
    const stored = columns.find((column) => foldName(column.name) === foldName(name));
    const role = declaredRole(declared, name) ?? stored?.kind;
    if (role === 'ignored' || role === 'id' || named.has(foldName(name))) continue;
    ignore.push(stored?.name ?? name);
  }
  return { ...declared, ignore };
}

/** The settings need not name the loss, since a seed, a stored model or the format of ratings can bring it. */
export function checkJoinedLoss({ loss }: ModelSpec, { outcomes }: PipelineConfig, place: string): void {
  if (!outcomes || isBinary(loss)) return;
  throw usageError(
    `outcomes: a join gives the labels yes and no, and ${place} has ${loss} loss. Start a new model with logistic loss, or join upstream.`,
  );
}
