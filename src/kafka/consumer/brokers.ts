import { interruption } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { unlessAborted } from '../../base/waiting.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import type { Partition } from '../../records/stream/partition.js';
import { FIRST_CONTACT_MS } from '../client/client.js';
import { type Call, Connections, isCoordinatorMoving } from '../client/connections.js';
import { outageRemedy, rootCause, throwIfFatal, unreachable } from '../client/errors.js';
import { EARLIEST, Leaders, type Leadership, NO_LEADER, partitionName } from '../client/leaders.js';
import { KafkaOutage, retryOutages } from '../client/outages.js';
import { protocolError } from '../protocol/exchange.js';
import type { FetchedPartition, FetchPosition } from '../protocol/fetch.js';
import { fetchRequest } from '../protocol/fetch.js';
import { METADATA_KEY, TOPIC_ID_VERSION, topicIdRequest } from '../protocol/metadata.js';
import { epochEndRequest } from '../protocol/offsets.js';
import type { KafkaConfig } from '../settings.js';
import { type CommitNotes, notesIn } from './commit-metadata.js';
import { describeOutages, TopicWatch } from './topic-watch.js';

export interface TopicPartition extends Leadership {
  identity: string;
  /** The first offset that is kept. */
  low: number;
  /** The offset at which its leader's epoch began, where that is known. */
  epochStart?: number;
}

/** A partition as the shards are to know it. */
export function toPartition(
  { name, identity, leaderEpoch, epochStart, outage }: TopicPartition,
  origin: number,
): Partition {
  return outage || leaderEpoch < 0 ? { name, identity, origin } : { name, identity, origin, leaderEpoch, epochStart };
}

const MISSING_TOPIC_MS = 3000;
/** The answer may be large, and the line slow. */
const FETCH_MS = 30_000;

/** What a reader asks of a cluster: its topics' partitions, their offsets, and their records. */
export class Brokers {
  /** A reader that stays starts it. It ends with `close`. */
  readonly watch: TopicWatch;
  private readonly connections: Connections;
  private readonly leaders: Leaders;
  private hasAnswered = false;

  constructor(
    private readonly config: KafkaConfig,
    readonly log: Log,
  ) {
    this.connections = new Connections(config, log);
    this.leaders = new Leaders(this.connections, config);
    this.watch = new TopicWatch(config, log);
  }

  /** Ends the requests that are under way. The next call connects again. */
  disconnect(): void {
    this.connections.disconnect();
  }

  async close(): Promise<void> {
    this.watch.close();
    this.connections.close();
  }

  /** Repeats a call until an outage is over. Returns undefined if the signal aborts first. */
  async patiently<Result>(call: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined> {
    if (signal?.aborted) return undefined;
    const { timeout } = this.config;
    // Before the first response, a failure probably means a wrong setting, which should be reported soon.
    const timeouts = this.hasAnswered
      ? { unreachable: timeout, unavailable: timeout }
      : { unreachable: Math.min(timeout, FIRST_CONTACT_MS), unavailable: MISSING_TOPIC_MS };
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
    this.hasAnswered = true;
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
    return new KafkaOutage(unreachable(cause, config), { kind: 'unreachable', remedy, isQuiet, cause });
  }

  /** Every partition of the source's topics, as it is now. One that cannot be read has its `outage`. */
  async describe(): Promise<TopicPartition[]> {
    const partitions = await this.leaders.find();
    const starts = await this.leaders.offsetsAt(partitions, EARLIEST);
    const epochStarts = await this.leaders.epochStarts(partitions);
    // As when the address that the brokers advertise is wrong.
    if (partitions.every(({ outage }) => outage?.isLeaderSilent)) throw new Error(partitions[0].outage?.reason);
    const identities = new Map<string, string>();
    for (const topic of new Set(this.config.topic)) {
      const led = partitions.find((one) => one.topic === topic && !one.outage);
      identities.set(topic, await this.identify(topic, led?.leader ?? NO_LEADER));
    }
    this.watch.note(partitions);
    return partitions.map((one) => {
      const epochStart = epochStarts.get(one.name) ?? -1;
      return {
        ...one,
        identity: identities.get(one.topic) as string,
        low: one.outage ? 0 : (starts.get(one.name) as number),
        epochStart: epochStart < 0 ? undefined : epochStart,
      };
    });
  }

  /**
   * The offset before which a partition's log is the same as under an earlier leader. If a reader had come further, an
   * unclean election has dropped what it read, and those offsets go to other records.
   */
  async sharedEnd(current: TopicPartition, earlier: Pick<Partition, 'leaderEpoch' | 'epochStart'>): Promise<number> {
    const { leaderEpoch, epochStart = Infinity } = earlier;
    if (leaderEpoch === undefined) return Number.MAX_SAFE_INTEGER;
    try {
      const request = epochEndRequest([current], () => leaderEpoch);
      const [found] = await this.connections.send(current.leader, request);
      if (found.errorCode !== 0) throw protocolError(found.errorCode);
      if (found.offset < 0) return Number.MAX_SAFE_INTEGER;
      // A leader that has nothing of that epoch may have more of the one before it than the earlier leader had.
      return found.leaderEpoch < leaderEpoch ? Math.min(found.offset, epochStart) : found.offset;
    } catch (error) {
      throwIfFatal(error, this.config);
      throw interruption(`the new leader of ${current.name} does not answer (${rootCause(error).message})`, error);
    }
  }

  /** For one resumption. Each shard asks, but a log that was cut is looked up and reported once. */
  comparing(partitions: TopicPartition[]): CompareLogs {
    const byName = new Map(partitions.map((one) => [one.name, one]));
    const found = new Map<string, Promise<number>>();
    const reported = new Set<string>();
    return async (stored, heldEnd) => {
      const { name, leaderEpoch } = stored;
      const key = `${name} ${leaderEpoch}`;
      if (!found.has(key)) found.set(key, this.sharedEnd(byName.get(name) as TopicPartition, stored));
      const sharedEnd = (await found.get(key)) as number;
      if (heldEnd > sharedEnd && !reported.has(name)) {
        reported.add(name);
        this.log.warn(
          `Kafka has lost offsets ${sharedEnd} to ${heldEnd - 1} of ${name} after they were read, as it does in an unclean leader election. Reading goes back to offset ${sharedEnd}, for the records that take their place.`,
        );
      }
      return { sharedEnd };
    };
  }

  /** What tells a topic from another of its name, as one of its leaders sees it, or any broker if it has none. */
  async identify(topic: string, leader: number): Promise<string> {
    const { connections } = this;
    const ask: Call<string> = async ({ versions, connectionPool }) => {
      const hasIds = (versions[METADATA_KEY]?.maxVersion ?? 0) >= TOPIC_ID_VERSION;
      return hasIds ? (await connectionPool.send(topicIdRequest(topic))).id : 'unknown';
    };
    const id = await (leader === NO_LEADER
      ? connections.callAny(ask)
      : connections.call(connections.addressOf(leader), ask));
    return `topic id ${id} in cluster ${this.leaders.clusterId}`;
  }

  /** The group's committed offsets, by partition name. */
  async committed(groupId: string): Promise<Map<string, CommitNotes & { offset: number }>> {
    const { topics } = await this.connections.metadata([...new Set(this.config.topic)]);
    const { responses } = await this.connections.callCoordinator(groupId, (broker) =>
      broker.offsetFetch({ groupId, topics }),
    );
    const entries = responses.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition, offset, metadata }) => {
        const commit = { offset: Number(offset), ...notesIn(metadata) };
        return [partitionName(topic, partition), commit] as const;
      }),
    );
    return new Map(entries.filter(([, { offset }]) => offset >= 0));
  }

  /** The first offset at or after a time, or else the end, by partition name. */
  async offsetsAt(time: number): Promise<Map<string, number>> {
    const partitions = await this.leaders.find();
    const offsets = await this.leaders.offsetsAt(partitions, time);
    const unavailable = partitions.filter(({ outage }) => outage);
    if (unavailable.length > 0) throw new Error(`it cannot serve ${describeOutages(unavailable)}`);
    for (const { name, high } of partitions) if (offsets.get(name) === -1) offsets.set(name, high);
    return offsets;
  }

  /** Call it after `describe`. */
  async fetch(leader: number, wanted: FetchPosition[], maxWait: number): Promise<FetchedPartition[]> {
    return (await this.connections.send(leader, fetchRequest(wanted, maxWait), FETCH_MS)).partitions;
  }
}
