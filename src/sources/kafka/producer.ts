import kafkajs, { type Message, type Producer } from 'kafkajs';
import type { KafkaConnection } from '../../config/kafka.js';
import { failure } from '../../errors.js';
import type { Log } from '../../log.js';
import { Patience } from '../../waiting.js';
import type { DeadLetters } from '../dead-letters.js';
import type { BadRecord } from '../source.js';
import { createKafka, outageRemedy, RETRY, refuseHopeless, rootCause, unreachable } from './client.js';

/** Below the broker's default limit for a batch. */
const REQUEST_BYTES = 900_000;

export interface WriterOptions {
  /** Of a topic that has to be created; the broker's default otherwise. */
  partitions?: number;
  gzip?: boolean;
  /** Milliseconds for which an outage is waited out, and a shorter wait for a broker that has never answered. */
  timeout: number;
  firstTimeout?: number;
}

/** Writes to one topic, at least once, and creates the topic if it is missing. */
export class TopicWriter {
  private producer: Promise<Producer> | undefined;
  private hasWritten = false;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
    private readonly options: WriterOptions,
    private readonly log: Log,
  ) {}

  private async connect(): Promise<Producer> {
    const { topic } = this;
    const kafka = createKafka(this.connection, this.log);
    const admin = kafka.admin();
    try {
      await admin.connect();
      if (!(await admin.listTopics()).includes(topic)) {
        await admin.createTopics({
          topics: [{ topic, numPartitions: this.options.partitions }],
          waitForLeaders: false,
        });
        this.log.info(`Created the topic ${topic}`);
      }
      // This fails until every partition is served. A send that only some of them took would be repeated to all.
      await admin.fetchTopicOffsets(topic);
    } finally {
      await admin.disconnect();
    }
    const producer = kafka.producer({
      allowAutoTopicCreation: false,
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      retry: RETRY,
    });
    await producer.connect();
    return producer;
  }

  /** Resolves once the broker has them all. */
  async send(messages: Message[]): Promise<void> {
    let [first, size] = [0, 0];
    for (const [index, { key, value, headers }] of messages.entries()) {
      const bytes = Buffer.byteLength(key ?? '') + Buffer.byteLength(value ?? '') + (headers ? 1000 : 20);
      if (size + bytes > REQUEST_BYTES && index > first) {
        await this.sendRequest(messages.slice(first, index));
        [first, size] = [index, 0];
      }
      size += bytes;
    }
    if (first < messages.length) await this.sendRequest(messages.slice(first));
  }

  private async sendRequest(messages: Message[]): Promise<void> {
    const { topic, connection, options } = this;
    const { timeout, firstTimeout = timeout } = options;
    const patience = new Patience(this.hasWritten ? timeout : Math.min(timeout, firstTimeout));
    for (;;) {
      try {
        this.producer ??= this.connect();
        await (await this.producer).send({
          topic,
          messages,
          acks: -1,
          compression: options.gzip ? kafkajs.CompressionTypes.GZIP : undefined,
        });
        this.hasWritten = true;
        return;
      } catch (error) {
        await this.close();
        refuseHopeless(error, { ...connection, topic: [topic] });
        const { name, type, message, retriable } = rootCause(error);
        if (type === 'MESSAGE_TOO_LARGE')
          throw failure(`The topic ${topic} refused a batch as too large. Raise its max.message.bytes.`, error);
        if (name === 'KafkaJSProtocolError' && !retriable) {
          const remedy = type === 'INVALID_RECORD' ? 'Use a topic that is not compacted' : 'Check the topic’s settings';
          throw failure(`Kafka refused a write to ${topic}: ${message}. ${remedy}.`, error);
        }
        const problem = `Cannot write to ${topic}: ${unreachable(error, connection)}`;
        // A topic that was just created takes a moment to be known everywhere.
        const report = (): void =>
          void (
            /^(UNKNOWN_TOPIC|NOT_LEADER|LEADER_NOT)/.test(type ?? '') || this.log.warn(`${problem}. Trying again.`)
          );
        const remedy = outageRemedy(error, 'Check the brokers’ addresses, and whether they want tls or sasl');
        if (!(await patience.wait(undefined, report))) throw failure(`${problem}. ${remedy}.`, error);
      }
    }
  }

  async close(): Promise<void> {
    const { producer } = this;
    this.producer = undefined;
    await producer?.then((connected) => connected.disconnect()).catch(() => {});
  }
}

/** Each bad record keeps its value, and gets its reason and position as headers. One too large for a batch goes in parts. */
export function deadLetterTopic(writer: TopicWriter): DeadLetters {
  const toMessages = ({ at, reason, message, bytes }: BadRecord): Message[] => {
    const parts = Math.max(1, Math.ceil(bytes.length / REQUEST_BYTES));
    return Array.from({ length: parts }, (_, part) => {
      const fields = Object.entries({ reason, message, ...at, ...(parts > 1 && { part: `${part + 1}/${parts}` }) });
      return {
        key: 'topic' in at ? `${at.topic}/${at.partition}/${at.offset}` : undefined,
        value: Buffer.from(bytes.subarray(part * REQUEST_BYTES, (part + 1) * REQUEST_BYTES)),
        headers: Object.fromEntries(fields.map(([name, value]) => [`freshet.${name}`, String(value)])),
      };
    });
  };
  return { write: (records) => writer.send(records.flatMap(toMessages)), close: () => writer.close() };
}
