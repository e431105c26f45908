import kafkajs, { type Admin } from 'kafkajs';
import type { KafkaConfig } from '../../config/kafka.js';
import { failure } from '../../errors.js';
import type { Log } from '../../log.js';
import { Patience, within } from '../../waiting.js';
import { createKafka, FIRST_CONTACT_MS, refuseHopeless, rootCause, unreachable } from './client.js';
import { examplesIn } from './commit-metadata.js';
import {
  type Exchange,
  FETCH_KEY,
  FETCH_VERSION,
  type Fetched,
  fetchRequest,
  METADATA_KEY,
  TOPIC_ID_VERSION,
  topicIdRequest,
  type Wanted,
} from './protocol.js';

/** The part of kafkajs's own Cluster that is used here. */
interface Cluster {
  connect(): Promise<void>;
  disconnect(): Promise<void>;
  addMultipleTargetTopics(topics: string[]): Promise<void>;
  refreshMetadata(): Promise<void>;
  findTopicPartitionMetadata(topic: string): { partitionId: number; leader: number }[];
  findBroker(broker: { nodeId: number }): Promise<{
    versions: Record<number, { maxVersion: number }>;
    connectionPool: { send<Answer>(exchange: Exchange<Answer>): Promise<Answer> };
  }>;
  brokerPool: { metadata: { clusterId: string } };
}

export interface TopicPartition {
  /** Its name on the shards. */
  name: string;
  topic: string;
  partition: number;
  identity: string;
  leader: number;
  /** The first offset that is kept, and the one after the last that is committed. */
  low: number;
  high: number;
}

const MISSING_TOPIC_MS = 3000;

export const partitionName = (topic: string, partition: number): string => `topic ${topic}, partition ${partition}`;

/** Connections for metadata, offsets and fetches. After any failure they are dropped, and the next call makes new ones. */
export class Brokers {
  private connections: Promise<{ cluster: Cluster; admin: Admin }> | undefined;
  private hasAnswered = false;
  /** False from a failure until the next call that succeeds. */
  isAnswering = false;

  constructor(
    private readonly config: KafkaConfig,
    private readonly log: Log,
  ) {}

  private connect(): Promise<{ cluster: Cluster; admin: Admin }> {
    this.connections ??= (async () => {
      const kafka = createKafka(this.config);
      const create = Object.getOwnPropertySymbols(kafka).find(({ description }) =>
        description?.endsWith(':createCluster'),
      ) as symbol;
      const cluster = (kafka as unknown as Record<symbol, (options: object) => Cluster>)[create]({
        metadataMaxAge: 60_000,
        allowAutoTopicCreation: false,
      });
      const admin = kafka.admin();
      await cluster.connect();
      await admin.connect().catch((error) => cluster.disconnect().then(() => Promise.reject(error)));
      return { cluster, admin };
    })();
    return this.connections;
  }

  async close(): Promise<void> {
    const { connections } = this;
    this.connections = undefined;
    this.isAnswering = false;
    const closed = connections?.then(({ cluster, admin }) => Promise.all([cluster.disconnect(), admin.disconnect()]));
    await within(2000, Promise.allSettled([closed]));
  }

  /** Repeats a call through an outage. It gives undefined if the signal comes first. */
  async patiently<Result>(call: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined> {
    const { timeout, brokers } = this.config;
    const outage = new Patience(this.hasAnswered ? timeout : Math.min(timeout, FIRST_CONTACT_MS));
    const absence = new Patience(this.hasAnswered ? timeout : MISSING_TOPIC_MS);
    while (!signal?.aborted) {
      try {
        const result = await call();
        this.hasAnswered = this.isAnswering = true;
        return result;
      } catch (error) {
        await this.close();
        refuseHopeless(error, this.config);
        const { type, topic = this.config.topic.join(' or ') } = rootCause(error);
        const isMissing = type === 'UNKNOWN_TOPIC_OR_PARTITION';
        const problem = isMissing
          ? `The topic ${topic} does not exist on ${brokers.join(', ')}`
          : unreachable(error, this.config);
        if (await (isMissing ? absence : outage).wait(signal, () => this.log.warn(`${problem}. Trying again.`)))
          continue;
        const remedy = isMissing
          ? 'Create it, or correct source.kafka.topic'
          : 'Check source.kafka.brokers, and whether the broker wants tls or sasl';
        throw failure(`${problem}. ${remedy}.`, error);
      }
    }
    return undefined;
  }

  /** Every partition of the source's topics, as it is now. */
  async describe(): Promise<TopicPartition[]> {
    const { cluster, admin } = await this.connect();
    // One at a time, since kafkajs does not say which of several is missing.
    for (const topic of this.config.topic) {
      await cluster.addMultipleTargetTopics([topic]).catch((error: unknown) => {
        throw Object.assign(rootCause(error), { topic });
      });
    }
    await cluster.refreshMetadata();
    const described: TopicPartition[] = [];
    for (const topic of new Set(this.config.topic)) {
      const partitions = cluster.findTopicPartitionMetadata(topic).toSorted((a, b) => a.partitionId - b.partitionId);
      const identity = await this.identify(topic, partitions[0].leader);
      const offsets = new Map((await admin.fetchTopicOffsets(topic)).map((offset) => [offset.partition, offset]));
      for (const { partitionId: partition, leader } of partitions) {
        const offset = offsets.get(partition);
        if (!offset) throw new Error(`partition ${partition} has no leader yet`);
        described.push({
          name: partitionName(topic, partition),
          topic,
          partition,
          identity,
          leader,
          low: Number(offset.low),
          high: Number(offset.high),
        });
      }
    }
    return described;
  }

  /** What tells a topic from another of its name, as one of its leaders sees it. */
  async identify(topic: string, leader: number): Promise<string> {
    const { cluster } = await this.connect();
    const broker = await cluster.findBroker({ nodeId: leader });
    if (broker.versions[FETCH_KEY].maxVersion < FETCH_VERSION)
      throw failure('This broker is older than Kafka 2.3. Upgrade it.');
    const hasIds = broker.versions[METADATA_KEY].maxVersion >= TOPIC_ID_VERSION;
    const id = hasIds ? (await broker.connectionPool.send(topicIdRequest(topic))).id : 'unknown';
    return `topic id ${id} in cluster ${cluster.brokerPool.metadata.clusterId}`;
  }

  /** The group's committed offsets, by partition name. */
  async committed(groupId: string): Promise<Map<string, { offset: number; examples: number | undefined }>> {
    const topics = await (await this.connect()).admin.fetchOffsets({ groupId, topics: this.config.topic });
    const entries = topics.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition, offset, metadata }) => {
        const commit = { offset: Number(offset), examples: examplesIn(metadata) };
        return [partitionName(topic, partition), commit] as const;
      }),
    );
    return new Map(entries.filter(([, { offset }]) => offset >= 0));
  }

  /** The topics of a member of the group that does not read the same ones as this process. */
  async otherSubscription(groupId: string): Promise<string[] | undefined> {
    const { groups } = await (await this.connect()).admin.describeGroups([groupId]);
    const spelt = (topics: string[]): string => [...new Set(topics)].sort().join();
    // A member has no metadata while the group rebalances.
    return groups[0].members
      .filter(({ memberMetadata }) => memberMetadata.length > 0)
      .map(({ memberMetadata }) => kafkajs.AssignerProtocol.MemberMetadata.decode(memberMetadata)?.topics)
      .find((topics) => topics && spelt(topics) !== spelt(this.config.topic));
  }

  /** The first offset at or after a time, by partition name. */
  async offsetsAt(time: number): Promise<Map<string, number>> {
    const { admin } = await this.connect();
    const offsets = new Map<string, number>();
    for (const topic of this.config.topic) {
      for (const { partition, offset } of await admin.fetchTopicOffsetsByTimestamp(topic, time))
        offsets.set(partitionName(topic, partition), Number(offset));
    }
    return offsets;
  }

  /** Call it after `describe`. */
  async fetch(leader: number, wanted: Wanted[], maxWait: number): Promise<Fetched[]> {
    const broker = await (await this.connect()).cluster.findBroker({ nodeId: leader });
    return (await broker.connectionPool.send(fetchRequest(wanted, maxWait))).partitions;
  }
}
