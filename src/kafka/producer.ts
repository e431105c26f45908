import kafkajs, { type Message } from 'kafkajs';
import { failure } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { Connections } from './client/connections.js';
import { describeUnreachable, outageRemedy, rootCause, throwIfFatal } from './client/errors.js';
import { byLeader, NO_LEADER } from './client/leaders.js';
import { KafkaOutage, retryOutages } from './client/outages.js';
import { javaKeyHash } from './partitioner.js';
import { protocolError } from './protocol/exchange.js';
import type { Metadata } from './protocol/metadata.js';
import { produceRequest } from './protocol/produce.js';
import type { KafkaConnection } from './settings.js';

/** This size is below the broker's default `message.max.bytes`. */
export const BATCH_BYTES = 900_000;
/** The approximate bytes that a record, and each of its headers, add to the payload. */
const RECORD_OVERHEAD = 20;
const HEADER_OVERHEAD = 4;
/** Replication times out before the request does, so that the broker can report what went wrong. */
const REPLICATION_TIMEOUT_MS = 20_000;
const PRODUCE_TIMEOUT_MS = 25_000;
/** Metadata is refreshed at this age, which is how a new partition is discovered. */
const METADATA_AGE_MS = 60_000;
/** Creating a topic or electing a leader takes a moment, so a shorter outage than this is not logged. */
const QUIET_MS = 2000;
const WARN_EVERY_MS = 60_000;
const TOO_LARGE = ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'];

export interface TopicWriterOptions {
  /** The partition count, if the topic has to be created. By default the broker chooses. */
  partitions?: number;
  gzip?: boolean;
  /** Milliseconds for which an outage is retried. */
  timeout: number;
  /** A shorter timeout, which applies until a broker has responded. */
  firstTimeout?: number;
  /** Whether a keyed record may go to another partition while its own partition has no leader. */
  mayRepartition?: boolean;
  /** Returns a replacement for a record that is too large, or undefined to drop it. By default the send fails. */
  shorten?(message: Message): Message | undefined;
}

type PartitionMetadata = Metadata['topics'][number]['partitions'][number];
type ProduceBatch = PartitionMetadata & { messages: Message[] };

function sizeOf({ key, value, headers = {} }: Message): number {
  let size = RECORD_OVERHEAD + Buffer.byteLength(key ?? '') + Buffer.byteLength(value ?? '');
  for (const [name, text] of Object.entries(headers))
    size += HEADER_OVERHEAD + name.length + Buffer.byteLength(String(text));
  return size;
}

/**
 * Writes to one topic, at least once, and creates the topic if it is missing. Only the records of partitions that
 * failed are sent again.
 */
export class TopicWriter {
  private readonly connections: Connections;
  private metadata: { partitions: Promise<PartitionMetadata[]>; fetchedAt: number } | undefined;
  /** This limit halves whenever the topic refuses a batch of several records as too large. */
  private batchBytes = BATCH_BYTES;
  private nextPartition = Math.floor(Math.random() * 2 ** 16);
  private hasResponded = false;
  private warnedAt = -Infinity;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
    private readonly options: TopicWriterOptions,
    private readonly log: Log,
  ) {
    this.connections = new Connections({ ...connection, topic: [topic] }, log);
  }

  /** Resolves once every in-sync replica has the records. */
  async send(messages: Message[]): Promise<void> {
    for (let first = 0; first < messages.length; ) {
      const count = this.countFitting(messages, first);
      await this.sendWithRetries(messages.slice(first, first + count));
      first += count;
    }
  }

  /** Creates the topic if it is missing, without writing to it. */
  async create(): Promise<void> {
    const { timeout, firstTimeout = timeout } = this.options;
    const startedAt = Date.now();
    const find = (): Promise<unknown> =>
      this.findPartitions().catch((error: unknown) => Promise.reject(this.toOutage(error, startedAt)));
    await retryOutages(find, { unreachable: Math.min(timeout, firstTimeout), unavailable: timeout }, this.log);
  }

  async close(): Promise<void> {
    this.connections.close();
  }

  /** Counts the records that fit into one batch, which is always at least one. */
  private countFitting(messages: Message[], first: number): number {
    let end = first + 1;
    for (let size = sizeOf(messages[first]); end < messages.length; end++) {
      size += sizeOf(messages[end]);
      if (size > this.batchBytes) break;
    }
    return end - first;
  }

  private async sendWithRetries(messages: Message[]): Promise<void> {
    const { timeout, firstTimeout = timeout } = this.options;
    const startedAt = Date.now();
    let unsent = messages;
    const sendRemaining = async (): Promise<void> => {
      while (unsent.length > 0) {
        const count = this.countFitting(unsent, 0);
        const { failed, error } = await this.sendOnce(unsent.slice(0, count));
        unsent = failed.concat(unsent.slice(count));
        if (error === undefined) continue;
        this.metadata = undefined;
        this.connections.forgetPreferredBroker();
        throw this.toOutage(error, startedAt);
      }
    };
    await retryOutages(sendRemaining, { unreachable: Math.min(timeout, firstTimeout), unavailable: timeout }, this.log);
  }

  /** Returns the records that must be sent again, with an error if the caller should back off first. */
  private async sendOnce(messages: Message[]): Promise<{ failed: Message[]; error?: unknown }> {
    let batches: ProduceBatch[];
    try {
      batches = this.groupByPartition(messages, await this.partitions());
    } catch (error) {
      return { failed: messages, error };
    }
    const errors = new Map<ProduceBatch, unknown>();
    for (const batch of batches.filter(({ leader }) => leader === NO_LEADER))
      errors.set(batch, Object.assign(new Error(`partition ${batch.partition} has no leader`), { type: 'NO_LEADER' }));
    await Promise.all([...byLeader(batches)].map(([leader, group]) => this.produce(leader, group, errors)));
    let failed: Message[] = [];
    let firstError: unknown;
    for (const [batch, error] of errors) {
      const isTooLarge = TOO_LARGE.includes(rootCause(error).type ?? '');
      failed = failed.concat(isTooLarge ? this.shrink(batch.messages) : batch.messages);
      if (!isTooLarge) firstError ??= error;
    }
    return { failed, error: firstError };
  }

  private async produce(leader: number, batches: ProduceBatch[], errors: Map<ProduceBatch, unknown>): Promise<void> {
    const { GZIP, None } = kafkajs.CompressionTypes;
    const request = produceRequest(this.topic, batches, this.options.gzip ? GZIP : None, REPLICATION_TIMEOUT_MS);
    try {
      const { errorCodes } = await this.connections.send(leader, request, PRODUCE_TIMEOUT_MS);
      this.hasResponded = true;
      for (const batch of batches) {
        const code = errorCodes.get(batch.partition) ?? -1;
        if (code !== 0) errors.set(batch, Object.assign(protocolError(code), { apiName: 'Produce' }));
      }
    } catch (error) {
      for (const batch of batches) errors.set(batch, error);
    }
  }

  /**
   * A key selects the partition as in the Java client. Records without a key go round-robin to partitions with a
   * leader.
   */
  private groupByPartition(messages: Message[], partitions: PartitionMetadata[]): ProduceBatch[] {
    const batches = partitions.map((partition): ProduceBatch => ({ ...partition, messages: [] }));
    const withLeader = batches.filter(({ leader }) => leader !== NO_LEADER);
    const candidates = withLeader.length > 0 ? withLeader : batches;
    for (const message of messages) {
      const { key } = message;
      const keyed = key === undefined || key === null ? undefined : batches[javaKeyHash(key) % batches.length];
      const usesKey = keyed && (keyed.leader !== NO_LEADER || !this.options.mayRepartition);
      const batch = usesKey ? keyed : candidates[this.nextPartition++ % candidates.length];
      batch.messages.push(message);
    }
    return batches.filter((batch) => batch.messages.length > 0);
  }

  private shrink(messages: Message[]): Message[] {
    const { topic, options } = this;
    const size = messages.reduce((sum, message) => sum + sizeOf(message), 0);
    if (messages.length > 1) {
      this.batchBytes = Math.min(this.batchBytes, size / 2);
      return messages;
    }
    const problem = `The topic ${topic} refused a record of about ${size} bytes as too large`;
    if (!options.shorten) throw failure(`${problem}. Raise its max.message.bytes.`);
    const shorter = options.shorten(messages[0]);
    if (Date.now() - this.warnedAt >= WARN_EVERY_MS) {
      this.warnedAt = Date.now();
      const result = shorter ? 'shortened' : 'left out';
      this.log.warn(`${problem}, so it is ${result}. Raise its max.message.bytes.`);
    }
    return shorter ? [shorter] : [];
  }

  private partitions(): Promise<PartitionMetadata[]> {
    if (!this.metadata || Date.now() - this.metadata.fetchedAt > METADATA_AGE_MS)
      this.metadata = { partitions: this.findPartitions(), fetchedAt: Date.now() };
    return this.metadata.partitions;
  }

  private async findPartitions(): Promise<PartitionMetadata[]> {
    const { topic, connections } = this;
    const { topics, controller } = await connections.metadata([topic]);
    const [{ errorCode, partitions }] = topics;
    if (errorCode === 0) return partitions;
    const error = protocolError(errorCode);
    if (error.type !== 'UNKNOWN_TOPIC_OR_PARTITION') throw error;
    const request = { topics: [{ topic, numPartitions: this.options.partitions }] };
    try {
      await connections.call(connections.addressOf(controller), (broker) => broker.createTopics(request));
      this.log.info('Created the topic', { topic });
    } catch (creationError) {
      if (rootCause(creationError).type !== 'TOPIC_ALREADY_EXISTS') throw creationError;
    }
    // The caller retries, and then finds the new topic in the metadata.
    throw error;
  }

  /** Describes a failed write that is worth retrying. Any other error is thrown. */
  private toOutage(cause: unknown, startedAt: number): KafkaOutage {
    const { topic, connection } = this;
    throwIfFatal(cause, { ...connection, topic: [topic] });
    const { type, message, retriable } = rootCause(cause);
    if (type === undefined) {
      const problem = `Cannot write to ${topic}: ${describeUnreachable(cause, connection)}`;
      const remedy = outageRemedy(cause, 'Check the brokers’ addresses, and whether they want tls or sasl');
      // Once a broker has responded, the address is known to be right, so the full timeout applies.
      const kind = this.hasResponded ? 'unavailable' : 'unreachable';
      return new KafkaOutage(problem, { kind, remedy, isQuiet: false, cause });
    }
    if (retriable === false) {
      const remedy = type === 'INVALID_RECORD' ? 'Use a topic that is not compacted' : 'Check the topic’s settings';
      throw failure(`Kafka refused a write to ${topic}: ${message}. ${remedy}.`, cause);
    }
    const remedy = 'Check that the topic’s partitions have leaders, and enough replicas in sync';
    const isQuiet = Date.now() - startedAt < QUIET_MS;
    return new KafkaOutage(`Cannot write to ${topic}: ${message}`, { kind: 'unavailable', remedy, isQuiet, cause });
  }
}

export type { Message };
