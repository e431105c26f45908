import { interruption } from '../../base/errors.js';
import { type ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import type { PluginMessage } from '../../parameter-server/rpc/generated/shard.js';
import { CommitLog } from './commit-log.js';
import { CommitReply, CommitRequest, type JoinCommit } from './generated/commits.js';

async function send(shard: Pick<ShardClient, 'call'>, request: Partial<CommitRequest>): Promise<JoinCommit[]> {
  const body = CommitRequest.encode({ commits: [], overwrite: false, durable: [], ...request }).finish();
  const reply = await shard.call({ plugin: { component: 'label-join', body, keys: new Uint8Array(0), vectors: [] } });
  return CommitReply.decode((reply.plugin as PluginMessage).body).commits;
}

/** A trainer's access to the join commits that the shards store. */
export class CommitStore {
  constructor(private readonly shards: Pick<ShardClient, 'call'>[]) {}

  /** Merges every shard's commits, since each may have restored another checkpoint. In a conflict the lower shard wins. */
  async list(partition: string): Promise<JoinCommit[]> {
    const lists = await settleAll(this.shards.map((shard) => send(shard, { list: partition })));
    return new CommitLog(lists.toReversed().flat()).of(partition);
  }

  /**
   * Stores commits on every shard, which must happen before any of their rows are pushed. The first proposal to reach
   * shard 0 wins. `durableOffsets` has, for each partition, the offset before which no shard can lose a row.
   */
  async record(commits: JoinCommit[], durableOffsets: ReadonlyMap<string, number>): Promise<void> {
    const durable = commits.map(({ partition }) => ({ partition, offset: durableOffsets.get(partition) ?? 0 }));
    const [first, ...others] = this.shards;
    const [conflict] = await send(first, { commits, durable });
    if (conflict) throw interruption(`another trainer has released examples of ${conflict.partition}`);
    await settleAll(others.map((shard) => send(shard, { commits, durable, overwrite: true })));
  }
}
