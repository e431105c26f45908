import { interruption } from '../../base/errors.js';
import { type ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import type { PluginMessage } from '../../parameter-server/rpc/generated/shard.js';
import { CommitLog } from './commit-log.js';
import { CommitService } from './commit-service.js';
import {
  CommitReply,
  CommitRequest,
  type JoinCommit,
  type MatchAnswer,
  type MatchQuery,
  type MatchReport,
} from './generated/commits.js';

type Send = (request: Partial<CommitRequest>) => Promise<CommitReply>;

const EMPTY_REQUEST: CommitRequest = { commits: [], overwrite: false, durable: [], reports: [], query: undefined };

function senderTo(shard: Pick<ShardClient, 'call'>): Send {
  return async (request) => {
    const body = CommitRequest.encode({ ...EMPTY_REQUEST, ...request }).finish();
    const reply = await shard.call({ plugin: { component: 'label-join', body, keys: new Uint8Array(0), vectors: [] } });
    return CommitReply.decode((reply.plugin as PluginMessage).body);
  };
}

/** A solver stores each label with its example and never replays one, so its commits need not outlast the reading. */
function localSender(): Send {
  const service = new CommitService();
  const log = new CommitLog();
  return async (request) => service.answer({ ...EMPTY_REQUEST, ...request }, log);
}

/** A trainer's access to the join commits that the shards store. */
export class CommitStore {
  private readonly senders: Send[];

  constructor(shards: Pick<ShardClient, 'call'>[] | undefined) {
    this.senders = shards?.map(senderTo) ?? [localSender()];
  }

  /** Merges every shard's commits, since each may have restored another checkpoint. In a conflict the lower shard wins. */
  async list(partition: string): Promise<JoinCommit[]> {
    const replies = await settleAll(this.senders.map((send) => send({ list: partition })));
    return new CommitLog(replies.toReversed().flatMap(({ commits }) => commits)).of(partition);
  }

  /**
   * Stores commits on every shard, which must happen before any of their rows are pushed. The first proposal to reach
   * shard 0 wins. `durableOffsets` has, for each partition, the offset before which no shard can lose a row.
   */
  async record(commits: JoinCommit[], durableOffsets: ReadonlyMap<string, number>): Promise<void> {
    const durable = commits.map(({ partition }) => ({ partition, offset: durableOffsets.get(partition) ?? 0 }));
    const [sendToFirst, ...others] = this.senders;
    const [conflict] = (await sendToFirst({ commits, durable })).commits;
    if (conflict) throw interruption(`another trainer has released examples of ${conflict.partition}`);
    await settleAll(others.map((send) => send({ commits, durable, overwrite: true })));
  }

  async reportMatches(reports: MatchReport[]): Promise<void> {
    if (reports.length > 0) await this.senders[0]({ reports });
  }

  async matches(query: MatchQuery): Promise<MatchAnswer> {
    return (await this.senders[0]({ query })).matches as MatchAnswer;
  }
}
