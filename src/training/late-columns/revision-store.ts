import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { settleAll } from '../../parameter-server/client/shard-client.js';
import { NO_REVISIONS, revisionsIn, withRowsRead } from '../../parameter-server/column-revisions.js';
import type { ColumnChange, ColumnRevision, Range } from '../../parameter-server/rpc/generated/shard.js';
import type { InferredColumn } from '../../records/spec.js';
import { Coverage } from '../../records/stream/ranges.js';

/** A trainer's copy of the column revisions. Whatever it holds is on every shard. Calls must not overlap. */
export class RevisionStore {
  revisions: ColumnRevision[] = NO_REVISIONS;

  constructor(private readonly cluster: Pick<Cluster, 'shards'>) {}

  get latest(): number {
    return this.revisions.length - 1;
  }

  /** Fetches the revisions, and gives each shard any that it has missed or lost. */
  async load(): Promise<void> {
    const { shards } = this.cluster;
    const statuses = await settleAll(shards.map((shard) => shard.poll({ full: false, watermarksOf: [] })));
    const revisions = revisionsIn(statuses);
    if (statuses.some((status) => !isDeepStrictEqual(revisionsIn([status]), revisions))) {
      const restoreColumns = { revisions };
      await settleAll(shards.slice(1).map((shard) => shard.call({ restoreColumns })));
      // Shard 0 goes last. If it has restarted meanwhile, it refuses, and these revisions are not used.
      await shards[0].call({ restoreColumns });
    }
    this.revisions = revisions;
  }

  /** Starts a revision, unless another trainer has just done so. Either way, there is a later revision afterwards. */
  async propose(decisions: InferredColumn[]): Promise<void> {
    const changeColumns: ColumnChange = { revision: this.latest, read: [], columns: JSON.stringify(decisions) };
    await this.cluster.shards[0].call({ changeColumns });
    await this.load();
  }

  /** Stores that these rows are read under the latest revision. If a later one turns up, it is loaded instead. */
  async markRead(read: Range[]): Promise<void> {
    const { latest: revision, revisions } = this;
    if (new Coverage(revisions[revision].read).holds(read) === 'all') return;
    const changeColumns: ColumnChange = { revision, read };
    const [first, ...others] = this.cluster.shards;
    const replies = [await first.call({ changeColumns })];
    if (!replies[0].status) replies.push(...(await settleAll(others.map((shard) => shard.call({ changeColumns })))));
    if (replies.some(({ status }) => status)) return this.load();
    this.revisions = revisions.with(revision, withRowsRead(revisions[revision], read));
  }
}
