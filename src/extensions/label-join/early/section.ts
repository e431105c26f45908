import type { Election, Partition, PluginMessage } from '../../../parameter-server/rpc/generated/shard.js';
import { CommitLog } from '../commit-log.js';
import type { CommitRequest, JoinCommit } from '../generated/commits.js';
import { EarlyReply, EarlyRequest } from '../generated/early.js';
import { earlyNameOf, exampleNameOf, isEarlyName } from './delays.js';
import { EarlyState } from './shard-state.js';

/** A shard's join commits, with the state of early learning, which follows the same positions. */
export class JoinSection extends CommitLog {
  readonly data: EarlyState;

  constructor(shardIndex: number) {
    super();
    this.data = new EarlyState(shardIndex);
  }

  answerEarly(message: PluginMessage, partitions: ReadonlyMap<string, Partition>): PluginMessage {
    const reply = this.data.answer(EarlyRequest.decode(message.vectors[0].data), partitions);
    return { ...message, vectors: [{ kind: 'EXACT', data: EarlyReply.encode(reply).finish() }] };
  }

  override answer(request: CommitRequest): JoinCommit[] {
    const rivals = request.overwrite ? [] : request.commits.flatMap((commit) => this.rivalsOf(commit));
    if (rivals.length > 0) return rivals;
    for (const { partition, offset } of request.durable) this.data.margins.dropBefore(partition, offset);
    return super.answer(request);
  }

  /** After a seek no example counts as learned early, even if the seek's settings had no `learnAfter`. */
  override onPartitionPlaced(name: string): void {
    super.onPartitionPlaced(name);
    super.onPartitionPlaced(earlyNameOf(name));
    this.data.margins.dropFrom(name, 0);
  }

  override onElection(election: Election): void {
    super.onElection(election);
    this.data.margins.dropFrom((election.partition as Partition).name, election.sharedEnd);
  }

  /**
   * An example is learned either early or when its window closes. A trainer that wakes after a rebalance may not know
   * that its successor has made the other choice. Returns the commits that made it.
   */
  private rivalsOf(commit: JoinCommit): JoinCommit[] {
    const { partition, start, end, isFollowUp } = commit;
    const overlaps = (other: JoinCommit): boolean => other.start < end && start < other.end;
    if (isEarlyName(partition))
      return this.of(exampleNameOf(partition)).filter((other) => other.isFollowUp === false && overlaps(other));
    return isFollowUp === false ? this.of(earlyNameOf(partition)).filter(overlaps) : [];
  }
}
