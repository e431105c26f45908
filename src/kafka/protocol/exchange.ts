import Decoder from 'kafkajs/src/protocol/decoder.js';
import type Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';

/*
 * The requests in this folder use kafkajs's connections, but Freshet decodes the responses. kafkajs's decoders omit
 * fields that Freshet needs, or fail a whole response if one partition has an error.
 */

/** A request and the decoder of its response, in the form that a kafkajs connection sends. */
export interface KafkaExchange<Result> {
  request: object;
  /** Overrides kafkajs's timeout of 30 s. */
  requestTimeout?: number;
  response: { decode(payload: Buffer): Result; parse(response: Result): Result };
}

export interface PartitionId {
  topic: string;
  partition: number;
}

export const protocolError = (code: number): Error & { type: string } => errors.createErrorFromCode(code);

/** Requests name each topic once, with its partitions. */
export function byTopic<Item extends PartitionId>(items: Item[]): { topic: string; partitions: Item[] }[] {
  const topics = new Set(items.map(({ topic }) => topic));
  return [...topics].map((topic) => ({ topic, partitions: items.filter((item) => item.topic === topic) }));
}

export function writePartitions<Item extends PartitionId>(
  encoder: Encoder,
  items: Item[],
  write: (item: Item) => void,
): Encoder {
  const topics = byTopic(items);
  encoder.writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    encoder.writeString(topic).writeInt32(partitions.length);
    for (const item of partitions) write(item);
  }
  return encoder;
}

export function readPartitions<Item>(decoder: Decoder, read: (topic: string) => Item): Item[] {
  const topics = decoder.readArray(() => {
    const topic = decoder.readString();
    return decoder.readArray(() => read(topic));
  });
  return topics.flat();
}

export function exchangeOf<Result>(request: object, decode: (decoder: Decoder) => Result): KafkaExchange<Result> {
  return { request, response: { decode: (payload) => decode(new Decoder(payload)), parse: (response) => response } };
}

/** The replica id of a client that is not a broker. */
export const CONSUMER = -1;
