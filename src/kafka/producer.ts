import kafkajs, { type Message } from 'kafkajs';
import { failure } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { Connections } from './client/connections.js';
import { outageRemedy, rootCause, throwIfFatal, unreachable } from './client/errors.js';
import { byLeader, NO_LEADER } from './client/leaders.js';
import { KafkaOutage, retryOutages } from './client/outages.js';
import { javaKeyHash } from './partitioner.js';
import { protocolError } from './protocol/exchange.js';
import type { Metadata } from './protocol/metadata.js';
import { produceRequest } from './protocol/produce.js';
import type { KafkaConnection } from './settings.js';

/** Below the broker's default limit for a batch. */
export const BATCH_BYTES = 900_000;
/** About what a record and each of its headers take besides their text. */
const RECORD_OVERHEAD = 20;
const HEADER_OVERHEAD = 4;
/** The broker gets less time for its replicas than it gets for its answer, so that it can say what went wrong. */
const REPLICATION_MS = 20_000;
const ANSWER_MS = 25_000;
/** This is how soon a new partition is written to. */
const METADATA_AGE_MS = 60_000;
/** A topic that was just created, or an election, takes a moment. So a wait is logged only once it has lasted this long. */
const QUIET_MS = 2000;
const WARN_EVERY_MS = 60_000;
const TOO_LARGE = ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'];

export interface WriterOptions {
  /** Of a topic that has to be created; the broker's default otherwise. */
  partitions?: number;
  gzip?: boolean;
  /** Milliseconds for which an outage is waited out, and a shorter wait for a broker that has never answered. */
  timeout: number;
  firstTimeout?: number;
  /** Whether a record with a key may go to another partition while its own has no leader. */
  mayMove?: boolean;
  /** What to write in place of a record that is too large for the topic, if anything. Without it, the send fails. */
  shorten?(message: Message): Message | undefined;
}

type Partition = Metadata['topics'][number]['partitions'][number];
type Batch = Partition & { messages: Message[] };

function sizeOf({ key, value, headers = {} }: Message): number {
  let size = RECORD_OVERHEAD + Buffer.byteLength(key ?? '') + Buffer.byteLength(value ?? '');
  for (const [name, text] of Object.entries(headers))
    size += HEADER_OVERHEAD + name.length + Buffer.byteLength(String(text));
  return size;
}

/**
 * Writes to one topic, at least once, and creates the topic if it is missing. Each partition's answer is taken by itself,
 * so what one has stored is not sent again because another has refused.
 */
export class TopicWriter {
  private readonly connections: Connections;
  private known: { partitions: Promise<Partition[]>; at: number } | undefined;
  /** It halves whenever the topic refuses a batch of several records as too large. */
  private batchBytes = BATCH_BYTES;
  private turn = Math.floor(Math.random() * 2 ** 16);
  private hasAnswered = false;
  private warnedAt = -Infinity;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
    private readonly options: WriterOptions,
    private readonly log: Log,
  ) {
    this.connections = new Connections({ ...connection, topic: [topic] }, log);
  }

  /** Resolves once the broker has them all. */
  async send(messages: Message[]): Promise<void> {
    for (let first = 0; first < messages.length; ) {
      const count = this.fitting(messages, first);
      await this.sendWithRetries(messages.slice(first, first + count));
      first += count;
    }
  }

  async close(): Promise<void> {
    this.connections.close();
  }

  /** How many records fit into a batch. One always does. */
  private fitting(messages: Message[], first: number): number {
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
        const count = this.fitting(unsent, 0);
        const { again, error } = await this.attempt(unsent.slice(0, count));
        unsent = again.concat(unsent.slice(count));
        if (error === undefined) continue;
        this.known = undefined;
        this.connections.doubtMetadata();
        throw this.toOutage(error, startedAt);
      }
    };
    await retryOutages(sendRemaining, { unreachable: Math.min(timeout, firstTimeout), unavailable: timeout }, this.log);
  }

  /** Sends each record once. It gives those that must go again, and the error if a wait is due. */
  private async attempt(messages: Message[]): Promise<{ again: Message[]; error?: unknown }> {
    let batches: Batch[];
    try {
      batches = this.divide(messages, await this.partitions());
    } catch (error) {
      return { again: messages, error };
    }
    const errors = new Map<Batch, unknown>();
    for (const batch of batches.filter(({ leader }) => leader === NO_LEADER))
      errors.set(batch, Object.assign(new Error(`partition ${batch.partition} has no leader`), { type: 'NO_LEADER' }));
    await Promise.all([...byLeader(batches)].map(([leader, led]) => this.produce(leader, led, errors)));
    let again: Message[] = [];
    let firstError: unknown;
    for (const [batch, error] of errors) {
      const isTooLarge = TOO_LARGE.includes(rootCause(error).type ?? '');
      again = again.concat(isTooLarge ? this.makeSmaller(batch.messages) : batch.messages);
      if (!isTooLarge) firstError ??= error;
    }
    return { again, error: firstError };
  }

  private async produce(leader: number, batches: Batch[], errors: Map<Batch, unknown>): Promise<void> {
    const { GZIP, None } = kafkajs.CompressionTypes;
    const request = produceRequest(this.topic, batches, this.options.gzip ? GZIP : None, REPLICATION_MS);
    try {
      const { errorCodes } = await this.connections.send(leader, request, ANSWER_MS);
      this.hasAnswered = true;
      for (const batch of batches) {
        const code = errorCodes.get(batch.partition) ?? -1;
        if (code !== 0) errors.set(batch, Object.assign(protocolError(code), { apiName: 'Produce' }));
      }
    } catch (error) {
      for (const batch of batches) errors.set(batch, error);
    }
  }

  /** A key picks the partition as it does in Java. Records without one take turns among the partitions with a leader. */
  private divide(messages: Message[], partitions: Partition[]): Batch[] {
    const batches = partitions.map((partition): Batch => ({ ...partition, messages: [] }));
    const led = batches.filter(({ leader }) => leader !== NO_LEADER);
    const open = led.length > 0 ? led : batches;
    for (const message of messages) {
      const { key } = message;
      const own = key === undefined || key === null ? undefined : batches[javaKeyHash(key) % batches.length];
      const stays = own && (own.leader !== NO_LEADER || !this.options.mayMove);
      (stays ? own : open[this.turn++ % open.length]).messages.push(message);
    }
    return batches.filter((batch) => batch.messages.length > 0);
  }

  private makeSmaller(messages: Message[]): Message[] {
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
      this.log.warn(`${problem}, so it is ${shorter ? 'shortened' : 'left out'}. Raise its max.message.bytes.`);
    }
    return shorter ? [shorter] : [];
  }

  private partitions(): Promise<Partition[]> {
    if (!this.known || Date.now() - this.known.at > METADATA_AGE_MS)
      this.known = { partitions: this.findPartitions(), at: Date.now() };
    return this.known.partitions;
  }

  private async findPartitions(): Promise<Partition[]> {
    const { topic, connections } = this;
    const { topics, controller } = await connections.metadata([topic]);
    const [{ errorCode, partitions }] = topics;
    if (errorCode === 0) return partitions;
    const error = protocolError(errorCode);
    if (error.type !== 'UNKNOWN_TOPIC_OR_PARTITION') throw error;
    const request = { topics: [{ topic, numPartitions: this.options.partitions }] };
    try {
      await connections.call(connections.addressOf(controller), (broker) => broker.createTopics(request));
      this.log.info(`Created the topic ${topic}`);
    } catch (refusal) {
      if (rootCause(refusal).type !== 'TOPIC_ALREADY_EXISTS') throw refusal;
    }
    // The next try finds it.
    throw error;
  }

  /** Describes a failed write that is worth retrying. Any other error is thrown. */
  private toOutage(cause: unknown, startedAt: number): KafkaOutage {
    const { topic, connection } = this;
    throwIfFatal(cause, { ...connection, topic: [topic] });
    const { type, message, retriable } = rootCause(cause);
    if (type === undefined) {
      const problem = `Cannot write to ${topic}: ${unreachable(cause, connection)}`;
      const remedy = outageRemedy(cause, 'Check the brokers’ addresses, and whether they want tls or sasl');
      // Once a broker has responded, the address is known to be right, so the full timeout applies.
      const kind = this.hasAnswered ? 'unavailable' : 'unreachable';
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
