import { withDecisions } from '../records/features/later-columns.js';
import type { InferredColumn, ModelSpec } from '../records/spec.js';
import { Coverage } from '../records/stream/ranges.js';
import type { ColumnRevision, Range, Status } from './rpc/generated/shard.js';

/*
 * A column revision holds the decisions about columns that were made at one moment, and how far each partition was read
 * while it was the latest. Shards store the revisions, so that a replayed row is read as it was the first time.
 */

/** The revisions of a model about whose columns nothing has been decided since its spec was inferred. */
export const NO_REVISIONS: ColumnRevision[] = [{ columns: '[]', read: [] }];

/** Adds these rows to a revision, with all rows before them. That keeps one range for each partition. */
export function withRowsRead({ columns, read }: ColumnRevision, ranges: Range[]): ColumnRevision {
  const fromStart = ranges.map((range) => ({ ...range, startOffset: 0, startRow: 0 }));
  return { columns, read: new Coverage([...read, ...fromStart]).toRanges() };
}

/** A shard that has restarted may have only the first revisions. If lists disagree, the earlier list wins. */
export function mergeRevisions(lists: (ColumnRevision[] | undefined)[]): ColumnRevision[] {
  const merged = [...NO_REVISIONS];
  for (const list of lists)
    for (const [index, revision] of list?.entries() ?? [])
      merged[index] = index < merged.length ? withRowsRead(merged[index], revision.read) : revision;
  return merged;
}

export const revisionsIn = (statuses: (Pick<Status, 'columnRevisions'> | undefined)[]): ColumnRevision[] =>
  mergeRevisions(statuses.map((status) => status?.columnRevisions?.revisions));

/** After its position is reset, a partition is new data, which is read under the latest revision. */
export const withoutPartition = (revisions: ColumnRevision[], name: string): ColumnRevision[] =>
  revisions.map(({ columns, read }) => ({ columns, read: read.filter(({ partition }) => partition !== name) }));

/** Returns the decisions in these revisions, oldest first. */
export const decisionsIn = (revisions: ColumnRevision[]): InferredColumn[] =>
  revisions.flatMap(({ columns }) => JSON.parse(columns));

export const revisedSpec = (spec: ModelSpec, revisions: ColumnRevision[]): ModelSpec =>
  withDecisions(spec, decisionsIn(revisions));
