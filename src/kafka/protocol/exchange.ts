import Decoder from 'kafkajs/src/protocol/decoder.js';
import type Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';

/* Requests that go over kafkajs's connections, but whose answers it cannot give us, or gives only if no part has an error. */

export interface KafkaExchange<Answer> {
  request: object;
  /** kafkajs's own limit, where the request may take longer than its 30 s. */
  requestTimeout?: number;
  response: { decode(payload: Buffer): Answer; parse(answer: Answer): Answer };
}

export interface PartitionId {
  topic: string;
  partition: number;
}

export const protocolError = (code: number): Error & { type: string } => errors.createErrorFromCode(code);

/** Requests name each topic once, with its partitions. */
export function byTopic<One extends PartitionId>(all: One[]): { topic: string; partitions: One[] }[] {
  const topics = new Set(all.map(({ topic }) => topic));
  return [...topics].map((topic) => ({ topic, partitions: all.filter((one) => one.topic === topic) }));
}

export function writePartitions<One extends PartitionId>(
  encoder: Encoder,
  all: One[],
  write: (one: One) => void,
): Encoder {
  const topics = byTopic(all);
  encoder.writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    encoder.writeString(topic).writeInt32(partitions.length);
    for (const one of partitions) write(one);
  }
  return encoder;
}

export function readPartitions<One>(decoder: Decoder, read: (topic: string) => One): One[] {
  const topics = decoder.readArray(() => {
    const topic = decoder.readString();
    return decoder.readArray(() => read(topic));
  });
  return topics.flat();
}

export function exchangeOf<Answer>(request: object, decode: (decoder: Decoder) => Answer): KafkaExchange<Answer> {
  return { request, response: { decode: (payload) => decode(new Decoder(payload)), parse: (answer) => answer } };
}

/** The replica id of a client that is no broker. */
export const CONSUMER = -1;
