import { interruption } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { unlessAborted } from '../../base/waiting.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import type { Partition } from '../../records/stream/partition.js';
import { FIRST_CONTACT_TIMEOUT_MS } from '../client/client.js';
import { type BrokerCall, Connections, isCoordinatorMoving } from '../client/connections.js';
import { describeUnreachable, outageRemedy, rootCause, throwIfFatal } from '../client/errors.js';
import { EARLIEST, LeaderLookup, NO_LEADER, type PartitionLeader, partitionName } from '../client/leaders.js';
import { KafkaOutage, retryOutages } from '../client/outages.js';
import { protocolError } from '../protocol/exchange.js';
import type { FetchedPartition, FetchPosition } from '../protocol/fetch.js';
import { fetchRequest } from '../protocol/fetch.js';
import { METADATA_KEY, TOPIC_ID_VERSION, topicIdRequest } from '../protocol/metadata.js';
import { epochEndRequest } from '../protocol/offsets.js';
import type { KafkaConfig } from '../settings.js';
import { type CommitMetadata, parseCommitMetadata } from './commit-metadata.js';
import { describeOutages, TopicWatch } from './topic-watch.js';

export interface TopicPartition extends PartitionLeader {
  identity: string;
  /** The log start offset: the first offset that retention has kept. */
  low: number;
  /** The offset at which the current leader epoch began, if it is known. */
  epochStart?: number;
}

/** Converts a partition to the form that the shards store. `origin` is its start if they have no position for it. */
export function toPartition(
  { name, identity, leaderEpoch, epochStart, outage }: TopicPartition,
  origin: number,
): Partition {
  return outage || leaderEpoch < 0 ? { name, identity, origin } : { name, identity, origin, leaderEpoch, epochStart };
}

const MISSING_TOPIC_TIMEOUT_MS = 3000;
/** The response may be large, and the network slow. */
const FETCH_TIMEOUT_MS = 30_000;

/** A consumer's requests to a cluster, for the partitions, offsets and records of its topics. */
export class Brokers {
  /** A long-running consumer starts the watch, and `close` stops it. */
  readonly watch: TopicWatch;
  private readonly connections: Connections;
  private readonly leaders: LeaderLookup;
  private hasResponded = false;

  constructor(
    private readonly config: KafkaConfig,
    readonly log: Log,
  ) {
    this.connections = new Connections(config, log);
    this.leaders = new LeaderLookup(this.connections, config);
    this.watch = new TopicWatch(config, log);
  }

  /** Fails the requests in flight. The next call reconnects. */
  disconnect(): void {
    this.connections.disconnect();
  }

  async close(): Promise<void> {
    this.watch.close();
    this.connections.close();
  }

  /** Repeats a call until an outage is over. Returns undefined if the signal aborts first. */
  async withRetries<Result>(call: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined> {
    if (signal?.aborted) return undefined;
    const { timeout } = this.config;
    // Before the first response, a failure probably means a wrong setting, which should be reported soon.
    const timeouts = this.hasResponded
      ? { unreachable: timeout, unavailable: timeout }
      : { unreachable: Math.min(timeout, FIRST_CONTACT_TIMEOUT_MS), unavailable: MISSING_TOPIC_TIMEOUT_MS };
    const attempt = async (): Promise<Result | undefined> => {
      try {
        return await (signal ? unlessAborted(call(), signal) : call());
      } catch (error) {
        throwIfFatal(error, this.config);
        throw this.toOutage(error);
      }
    };
    const result = await retryOutages(attempt, timeouts, this.log, signal);
    if (signal?.aborted) return undefined;
    this.hasResponded = true;
    return result;
  }

  private toOutage(cause: unknown): KafkaOutage {
    const { config } = this;
    const { type, topic = config.topic.join(' or ') } = rootCause(cause);
    if (type === 'UNKNOWN_TOPIC_OR_PARTITION') {
      const problem = `The topic ${topic} does not exist on ${config.brokers.join(', ')}`;
      const remedy = 'Create it, or correct source.kafka.topic';
      return new KafkaOutage(problem, { kind: 'unavailable', remedy, isQuiet: false, cause });
    }
    const remedy = outageRemedy(cause, 'Check source.kafka.brokers, and whether the broker wants tls or sasl');
    const isQuiet = isCoordinatorMoving(cause);
    return new KafkaOutage(describeUnreachable(cause, config), { kind: 'unreachable', remedy, isQuiet, cause });
  }

  /** Takes one request, where `describe` takes several. */
  async countPartitions(): Promise<number> {
    const { topics } = await this.connections.metadata([...new Set(this.config.topic)]);
    return topics.reduce((sum, { partitions }) => sum + partitions.length, 0);
  }

  /** Returns the current state of every partition. A partition that cannot be read has an `outage`. */
  async describe(): Promise<TopicPartition[]> {
    const partitions = await this.leaders.find();
    const starts = await this.leaders.offsetsAt(partitions, EARLIEST);
    const epochStarts = await this.leaders.epochStarts(partitions);
    // This happens when the brokers advertise a wrong address.
    if (partitions.every(({ outage }) => outage?.isLeaderUnreachable)) throw new Error(partitions[0].outage?.reason);
    const identities = new Map<string, string>();
    for (const topic of new Set(this.config.topic)) {
      const available = partitions.find((partition) => partition.topic === topic && !partition.outage);
      identities.set(topic, await this.identify(topic, available?.leader ?? NO_LEADER));
    }
    this.watch.update(partitions);
    return partitions.map((partition) => {
      const epochStart = epochStarts.get(partition.name) ?? -1;
      return {
        ...partition,
        identity: identities.get(partition.topic) as string,
        low: partition.outage ? 0 : (starts.get(partition.name) as number),
        epochStart: epochStart < 0 ? undefined : epochStart,
      };
    });
  }

  /**
   * Returns the offset at which the current leader's log diverges from an earlier leader's. If the consumer had read
   * further, an unclean election has truncated those records, and their offsets will be reused.
   */
  private async divergenceOffset(
    current: TopicPartition,
    earlier: Pick<Partition, 'leaderEpoch' | 'epochStart'>,
  ): Promise<number> {
    const { leaderEpoch, epochStart = Infinity } = earlier;
    if (leaderEpoch === undefined) return Number.MAX_SAFE_INTEGER;
    try {
      const request = epochEndRequest([current], () => leaderEpoch);
      const [found] = await this.connections.send(current.leader, request);
      if (found.errorCode !== 0) throw protocolError(found.errorCode);
      if (found.offset < 0) return Number.MAX_SAFE_INTEGER;
      // A leader with no records of that epoch may have more records of the previous epoch than the earlier leader had.
      return found.leaderEpoch < leaderEpoch ? Math.min(found.offset, epochStart) : found.offset;
    } catch (error) {
      throwIfFatal(error, this.config);
      throw interruption(`the new leader of ${current.name} does not answer (${rootCause(error).message})`, error);
    }
  }

  /** Returns a comparer for one resumption. Every shard calls it, but each truncation is looked up and logged once. */
  logComparer(partitions: TopicPartition[]): CompareLogs {
    const byName = new Map(partitions.map((partition) => [partition.name, partition]));
    const found = new Map<string, Promise<number>>();
    const reported = new Set<string>();
    return async (stored, readEnd) => {
      const { name, leaderEpoch } = stored;
      const key = `${name} ${leaderEpoch}`;
      if (!found.has(key)) found.set(key, this.divergenceOffset(byName.get(name) as TopicPartition, stored));
      const sharedEnd = (await found.get(key)) as number;
      if (readEnd > sharedEnd && !reported.has(name)) {
        reported.add(name);
        this.log.warn(
          'Kafka has lost offsets that were already read, as in an unclean leader election. Reading rewinds to the first of them, for the records that replace them.',
          { partition: name, firstOffset: sharedEnd, lastOffset: readEnd - 1 },
        );
      }
      return { sharedEnd };
    };
  }

  /** Returns text that distinguishes a topic from a recreated one of the same name. Checkpoints store this text. */
  async identify(topic: string, leader: number): Promise<string> {
    const { connections } = this;
    const readTopicId: BrokerCall<string> = async ({ versions, connectionPool }) => {
      const hasIds = (versions[METADATA_KEY]?.maxVersion ?? 0) >= TOPIC_ID_VERSION;
      return hasIds ? (await connectionPool.send(topicIdRequest(topic))).id : 'unknown';
    };
    const id = await (leader === NO_LEADER
      ? connections.callAny(readTopicId)
      : connections.call(connections.addressOf(leader), readTopicId));
    return `topic id ${id} in cluster ${this.leaders.clusterId}`;
  }

  /** Returns the group's committed offsets, by partition name. */
  async committed(groupId: string): Promise<Map<string, CommitMetadata & { offset: number }>> {
    const { topics } = await this.connections.metadata([...new Set(this.config.topic)]);
    const { responses } = await this.connections.callCoordinator(groupId, (broker) =>
      broker.offsetFetch({ groupId, topics }),
    );
    const entries = responses.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition, offset, metadata }) => {
        const commit = { offset: Number(offset), ...parseCommitMetadata(metadata) };
        return [partitionName(topic, partition), commit] as const;
      }),
    );
    return new Map(entries.filter(([, { offset }]) => offset >= 0));
  }

  /** Returns the first offset at or after a time, or else the end offset, by partition name. */
  async offsetsAt(time: number): Promise<Map<string, number>> {
    const partitions = await this.leaders.find();
    const offsets = await this.leaders.offsetsAt(partitions, time);
    const unavailable = partitions.filter(({ outage }) => outage);
    if (unavailable.length > 0) throw new Error(`it cannot serve ${describeOutages(unavailable)}`);
    for (const { name, high } of partitions) if (offsets.get(name) === -1) offsets.set(name, high);
    return offsets;
  }

  /** Call `describe` first, which finds the leader's address. */
  async fetch(leader: number, positions: FetchPosition[], maxWait: number): Promise<FetchedPartition[]> {
    return (await this.connections.send(leader, fetchRequest(positions, maxWait), FETCH_TIMEOUT_MS)).partitions;
  }
}
