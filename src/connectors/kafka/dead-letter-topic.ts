import type { Log } from '../../base/log.js';
import type { Message } from '../../kafka/producer.js';
import { BATCH_BYTES, TopicWriter } from '../../kafka/producer.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import type { DeadLetters } from '../../records/stream/dead-letters.js';
import type { BadRecord } from '../../records/stream/source.js';

/**
 * A dead letter keeps the record's value, with the reason and position in headers. A value larger than a batch is
 * split.
 */
function toMessages({ at, reason, message, bytes }: BadRecord): Message[] {
  const parts = Math.max(1, Math.ceil(bytes.length / BATCH_BYTES));
  return Array.from({ length: parts }, (_, part) => {
    const fields = Object.entries({ reason, message, ...at, ...(parts > 1 && { part: `${part + 1}/${parts}` }) });
    return {
      key: 'topic' in at ? `${at.topic}/${at.partition}/${at.offset}` : undefined,
      value: Buffer.from(bytes.subarray(part * BATCH_BYTES, (part + 1) * BATCH_BYTES)),
      headers: Object.fromEntries(fields.map(([name, value]) => [`freshet.${name}`, String(value)])),
    };
  });
}

/** Halves a dead letter's value, and puts the original size in a header. Once the value is empty, it drops the cause. */
function shorten(letter: Message): Message | undefined {
  const value = letter.value as Buffer;
  const { 'freshet.message': cause, ...otherHeaders } = letter.headers ?? {};
  if (value.length === 0) return cause === undefined ? undefined : { ...letter, headers: otherHeaders };
  const headers = { 'freshet.cut': String(value.length), ...letter.headers };
  return { ...letter, value: value.subarray(0, value.length >> 1), headers };
}

export function deadLetterTopic(kafka: KafkaConfig, topic: string, log: Log): DeadLetters {
  const writer = new TopicWriter(kafka, topic, { timeout: kafka.timeout, mayRepartition: true, shorten }, log);
  return { write: (records) => writer.send(records.flatMap(toMessages)), close: () => writer.close() };
}
