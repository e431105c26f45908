import type { KafkaExchange, PartitionId } from '../protocol/exchange.js';
import { protocolError } from '../protocol/exchange.js';
import type { PartitionOffset } from '../protocol/offsets.js';
import { epochEndRequest, listOffsetsRequest } from '../protocol/offsets.js';
import type { KafkaConfig } from '../settings.js';
import type { Connections } from './connections.js';
import { rootCause, throwIfFatal } from './errors.js';

export const NO_LEADER = -1;
/** In place of a timestamp, these values request the two ends of a log. */
export const LATEST = -1;
export const EARLIEST = -2;

export const partitionName = (topic: string, partition: number): string => `topic ${topic}, partition ${partition}`;

/** A partition, and the broker that serves it. */
export interface PartitionLeader extends PartitionId {
  /** The name under which the shards store this partition's position. */
  name: string;
  leader: number;
  /** Kafka increments the leader epoch at every election, and refuses a request that names an older one. */
  leaderEpoch: number;
  /** The end of the log: the last stable offset after a lookup, or the high watermark after a fetch. */
  high: number;
  /** Set while the partition cannot be read. Its leader is then `NO_LEADER`, and its offsets are 0. */
  outage?: { reason: string; isLeaderUnreachable: boolean };
}

export function byLeader<Item extends { leader: number }>(partitions: Item[]): Map<number, Item[]> {
  const groups = new Map<number, Item[]>();
  for (const entry of partitions) {
    if (entry.leader === NO_LEADER) continue;
    const group = groups.get(entry.leader) ?? [];
    group.push(entry);
    groups.set(entry.leader, group);
  }
  return groups;
}

function markUnavailable(entry: PartitionLeader, reason: string, isLeaderUnreachable = false): void {
  entry.leader = NO_LEADER;
  entry.high = 0;
  entry.outage = { reason, isLeaderUnreachable };
}

/** Looks up the leader and the offsets of each partition. An unavailable partition does not fail the others. */
export class LeaderLookup {
  clusterId = '';

  constructor(
    private readonly connections: Connections,
    private readonly config: KafkaConfig,
    private readonly timeout?: number,
  ) {}

  /** Returns every partition, in order. It fails if no broker responds, or if a topic is missing or forbidden. */
  async find(): Promise<PartitionLeader[]> {
    const names = [...new Set(this.config.topic)];
    const { clusterId, topics } = await this.connections.metadata(names, this.timeout);
    this.clusterId = clusterId;
    const found: PartitionLeader[] = [];
    topics.sort((a, b) => names.indexOf(a.topic) - names.indexOf(b.topic));
    for (const { topic, errorCode, partitions } of topics) {
      if (errorCode !== 0) throw Object.assign(protocolError(errorCode), { topic });
      for (const { partition, leader, leaderEpoch } of partitions) {
        const entry = { name: partitionName(topic, partition), topic, partition, leader, leaderEpoch, high: 0 };
        if (leader === NO_LEADER) markUnavailable(entry, 'it has no leader');
        found.push(entry);
      }
    }
    const ends = await this.offsetsAt(found, LATEST);
    for (const entry of found) entry.high = ends.get(entry.name) ?? 0;
    return found;
  }

  /** Returns the first offset at or after a time, or -1 if there is none, by partition name. */
  offsetsAt(partitions: PartitionLeader[], time: number): Promise<Map<string, number>> {
    return this.requestOffsets(partitions, (group) => listOffsetsRequest(group, time));
  }

  /** Returns the offset at which each current leader epoch began. Partitions in their first epoch are left out. */
  epochStarts(partitions: PartitionLeader[]): Promise<Map<string, number>> {
    const elected = partitions.filter(({ leaderEpoch }) => leaderEpoch > 0);
    return this.requestOffsets(elected, (group) => epochEndRequest(group, ({ leaderEpoch }) => leaderEpoch - 1));
  }

  /** A partition whose leader returns no offset is left out, and marked as unavailable. */
  private async requestOffsets(
    partitions: PartitionLeader[],
    requestFor: (group: PartitionLeader[]) => KafkaExchange<PartitionOffset[]>,
  ): Promise<Map<string, number>> {
    const offsets = new Map<string, number>();
    const request = async ([leader, group]: [number, PartitionLeader[]]): Promise<void> => {
      let responses: PartitionOffset[];
      try {
        responses = await this.connections.send(leader, requestFor(group), this.timeout);
      } catch (error) {
        throwIfFatal(error, this.config);
        const reason = `its leader, broker ${leader}, is unreachable: ${rootCause(error).message}`;
        for (const entry of group) markUnavailable(entry, reason, true);
        return;
      }
      const byName = new Map(group.map((entry) => [entry.name, entry]));
      for (const { topic, partition, errorCode, offset } of responses) {
        const entry = byName.get(partitionName(topic, partition)) as PartitionLeader;
        if (errorCode === 0) {
          offsets.set(entry.name, offset);
          continue;
        }
        const error = Object.assign(protocolError(errorCode), { topic });
        throwIfFatal(error, this.config);
        markUnavailable(entry, `its leader, broker ${leader}, answers ${error.type}`);
      }
    };
    await Promise.all([...byLeader(partitions)].map(request));
    if (partitions.some(({ outage }) => outage)) this.connections.forgetPreferredBroker();
    return offsets;
  }
}
