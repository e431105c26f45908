import type { KafkaExchange, PartitionId } from '../protocol/exchange.js';
import { protocolError } from '../protocol/exchange.js';
import type { PartitionOffset } from '../protocol/offsets.js';
import { epochEndRequest, listOffsetsRequest } from '../protocol/offsets.js';
import type { KafkaConfig } from '../settings.js';
import type { Connections } from './connections.js';
import { rootCause, throwIfFatal } from './errors.js';

export const NO_LEADER = -1;
/** In place of a time, these ask for the two ends of a log. */
export const LATEST = -1;
export const EARLIEST = -2;

export const partitionName = (topic: string, partition: number): string => `topic ${topic}, partition ${partition}`;

/** A partition, and the broker that serves it. */
export interface Leadership extends PartitionId {
  /** Its name on the shards. */
  name: string;
  leader: number;
  /** Kafka raises this at every election. Where a request names an older one, the broker refuses it. */
  leaderEpoch: number;
  /** The offset after the last that is committed. */
  high: number;
  /** Why it cannot be read just now. While it cannot, it has `NO_LEADER`, and its offsets are 0. */
  outage?: { reason: string; isLeaderSilent: boolean };
}

export function byLeader<Led extends { leader: number }>(partitions: Led[]): Map<number, Led[]> {
  const groups = new Map<number, Led[]>();
  for (const one of partitions) {
    if (one.leader === NO_LEADER) continue;
    const group = groups.get(one.leader) ?? [];
    group.push(one);
    groups.set(one.leader, group);
  }
  return groups;
}

function markUnavailable(one: Leadership, reason: string, isLeaderSilent = false): void {
  Object.assign(one, { leader: NO_LEADER, high: 0, outage: { reason, isLeaderSilent } });
}

/** Asks a cluster who leads each partition of some topics. A partition in trouble does not hide the others. */
export class Leaders {
  clusterId = '';

  constructor(
    private readonly connections: Connections,
    private readonly config: KafkaConfig,
    private readonly deadline?: number,
  ) {}

  /** Every partition in its order. It fails if no broker answers, or if a topic is missing or forbidden. */
  async find(): Promise<Leadership[]> {
    const names = [...new Set(this.config.topic)];
    const { clusterId, topics } = await this.connections.metadata(names, this.deadline);
    this.clusterId = clusterId;
    const found: Leadership[] = [];
    for (const { topic, errorCode, partitions } of topics.toSorted(
      (a, b) => names.indexOf(a.topic) - names.indexOf(b.topic),
    )) {
      if (errorCode !== 0) throw Object.assign(protocolError(errorCode), { topic });
      for (const { partition, leader, leaderEpoch } of partitions) {
        const one = { name: partitionName(topic, partition), topic, partition, leader, leaderEpoch, high: 0 };
        if (leader === NO_LEADER) markUnavailable(one, 'it has no leader');
        found.push(one);
      }
    }
    const ends = await this.offsetsAt(found, LATEST);
    for (const one of found) one.high = ends.get(one.name) ?? 0;
    return found;
  }

  /** The first offset at or after a time, or -1, by partition name. */
  offsetsAt(partitions: Leadership[], time: number): Promise<Map<string, number>> {
    return this.askForOffsets(partitions, (led) => listOffsetsRequest(led, time));
  }

  /** Where each present leader's epoch began, which is where the one before it ended. A first epoch is left out. */
  epochStarts(partitions: Leadership[]): Promise<Map<string, number>> {
    const elected = partitions.filter(({ leaderEpoch }) => leaderEpoch > 0);
    return this.askForOffsets(elected, (led) => epochEndRequest(led, ({ leaderEpoch }) => leaderEpoch - 1));
  }

  /** A partition whose leader does not give one is left out, and marked as unavailable. */
  private async askForOffsets(
    partitions: Leadership[],
    requestFor: (led: Leadership[]) => KafkaExchange<PartitionOffset[]>,
  ): Promise<Map<string, number>> {
    const offsets = new Map<string, number>();
    const ask = async ([leader, led]: [number, Leadership[]]): Promise<void> => {
      let answers: PartitionOffset[];
      try {
        answers = await this.connections.send(leader, requestFor(led), this.deadline);
      } catch (error) {
        throwIfFatal(error, this.config);
        const reason = `its leader, broker ${leader}, is unreachable: ${rootCause(error).message}`;
        for (const one of led) markUnavailable(one, reason, true);
        return;
      }
      const byName = new Map(led.map((one) => [one.name, one]));
      for (const { topic, partition, errorCode, offset } of answers) {
        const one = byName.get(partitionName(topic, partition)) as Leadership;
        if (errorCode === 0) {
          offsets.set(one.name, offset);
          continue;
        }
        const error = Object.assign(protocolError(errorCode), { topic });
        throwIfFatal(error, this.config);
        markUnavailable(one, `its leader, broker ${leader}, answers ${error.type}`);
      }
    };
    await Promise.all([...byLeader(partitions)].map(ask));
    if (partitions.some(({ outage }) => outage)) this.connections.doubtMetadata();
    return offsets;
  }
}
