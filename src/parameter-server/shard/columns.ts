import { mergeRevisions, NO_REVISIONS, withRowsRead } from '../column-revisions.js';
import { assertRequest } from '../refusal.js';
import type { ColumnChange, ColumnRevision, ColumnRevisions, Reply } from '../rpc/generated/shard.js';
import type { ShardContext } from './context.js';
import { statusReply } from './status.js';
import { MAX_PARTITIONS } from './validation.js';

/* Handlers of the requests that change a shard's column revisions. */

/** Trainers stay far below both limits, since they review at most 2,000 columns, and decide on each a few times. */
const MAX_REVISIONS = 20_000;
const MAX_COLUMNS_LENGTH = 16 << 20;

function store(revisions: ColumnRevision[], shard: ShardContext): Reply {
  const length = revisions.reduce((sum, { columns }) => sum + columns.length, 0);
  assertRequest(revisions.length <= MAX_REVISIONS && length <= MAX_COLUMNS_LENGTH, 'too many decisions about columns');
  assertRequest(
    revisions.every(({ read }) => read.length <= MAX_PARTITIONS),
    `it tracks at most ${MAX_PARTITIONS} partitions`,
  );
  shard.requireState().columnRevisions = revisions;
  shard.markDirty();
  return {};
}

export function changeColumns({ revision, read, columns }: ColumnChange, shard: ShardContext): Reply {
  const revisions = shard.requireState().columnRevisions ?? NO_REVISIONS;
  if (revision !== revisions.length - 1) return statusReply(shard);
  const next = columns === undefined ? [] : [{ columns, read: [] }];
  return store([...revisions.slice(0, revision), withRowsRead(revisions[revision], read), ...next], shard);
}

export function restoreColumns({ revisions }: ColumnRevisions, shard: ShardContext): Reply {
  return store(mergeRevisions([revisions, shard.requireState().columnRevisions]), shard);
}
