import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';
import fetchVersion11 from 'kafkajs/src/protocol/requests/fetch/v11/request.js';

/* Two requests that go over kafkajs's connections, but whose answers it cannot give us. */

export interface Exchange<Answer> {
  request: object;
  response: { decode(payload: Buffer): Answer; parse(answer: Answer): Answer };
}

export interface Wanted {
  topic: string;
  partition: number;
  offset: number;
}

export interface Fetched {
  topic: string;
  partition: number;
  highWatermark: number;
  aborted: { producerId: string; firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut off. */
  batches: Buffer;
}

export const FETCH_KEY = 1;
export const FETCH_VERSION = 11;
const FETCH_BYTES = 16 << 20;
/** A fetch costs much the same whatever its size, but a partition must not keep the others waiting for long. */
const PARTITION_BYTES = { least: 1 << 20, most: 4 << 20 };

/** A fetch of committed records that leaves them as bytes. kafkajs would spend more on each record than learning does. */
export function fetchRequest(
  wanted: Wanted[],
  maxWaitTime: number,
): Exchange<{ clientSideThrottleTime: number; partitions: Fetched[] }> {
  const share = Math.floor(FETCH_BYTES / wanted.length);
  const maxBytes = Math.max(PARTITION_BYTES.least, Math.min(PARTITION_BYTES.most, share));
  const topics = [...new Set(wanted.map(({ topic }) => topic))].map((topic) => ({
    topic,
    partitions: wanted
      .filter((one) => one.topic === topic)
      .map(({ partition, offset }) => ({ partition, fetchOffset: offset, maxBytes })),
  }));
  const request = fetchVersion11({
    ...{ replicaId: -1, maxWaitTime, minBytes: 1, maxBytes: FETCH_BYTES, topics },
  });
  const decode = (payload: Buffer): { clientSideThrottleTime: number; partitions: Fetched[] } => {
    const decoder = new Decoder(payload);
    const succeed = (code: number): void => {
      if (code !== 0) throw errors.createErrorFromCode(code);
    };
    const readPartition = (topic: string): Fetched => {
      const partition = decoder.readInt32();
      succeed(decoder.readInt16());
      const highWatermark = Number(decoder.readInt64());
      decoder.offset += 16; // The last stable offset, and the log's start.
      const aborted = decoder.readArray(() => ({
        producerId: decoder.readInt64().toString(),
        firstOffset: Number(decoder.readInt64()),
      }));
      decoder.offset += 4; // The preferred replica.
      return { topic, partition, highWatermark, aborted, batches: decoder.readBytes() ?? Buffer.alloc(0) };
    };
    const clientSideThrottleTime = decoder.readInt32();
    succeed(decoder.readInt16());
    decoder.offset += 4; // The fetch session.
    const partitions = decoder.readArray(() => {
      const topic = decoder.readString();
      return decoder.readArray(() => readPartition(topic));
    });
    return { clientSideThrottleTime, partitions: partitions.flat() };
  };
  return { request, response: { decode, parse: (answer) => answer } };
}

export const METADATA_KEY = 3;
export const TOPIC_ID_VERSION = 10;

/** Metadata version 10, the first with topic ids, which tell a recreated topic from the old one. */
export function topicIdRequest(topic: string): Exchange<{ id: string }> {
  const encode = (): Encoder => {
    const name = Buffer.from(topic);
    // This version's header ends in an empty list of tags, which kafkajs does not write.
    const encoder = new Encoder().writeUVarInt(0).writeUVarInt(2).writeBuffer(Buffer.alloc(16));
    // The name, its tags, three false flags (the first forbids creating the topic), and the request's tags.
    return encoder
      .writeUVarInt(name.length + 1)
      .writeBuffer(name)
      .writeBuffer(Buffer.alloc(5));
  };
  const decode = (payload: Buffer): { id: string } => {
    const decoder = new Decoder(payload);
    const skip = (bytes: number): void => {
      decoder.offset += Math.max(0, bytes);
    };
    const skipString = (): void => skip(decoder.readUVarInt() - 1);
    const skipTags = (): void => {
      for (let tags = decoder.readUVarInt(); tags > 0; tags--) {
        decoder.readUVarInt();
        skip(decoder.readUVarInt());
      }
    };
    skipTags();
    skip(4); // The throttle time.
    for (let brokers = decoder.readUVarInt() - 1; brokers > 0; brokers--) {
      skip(4);
      skipString();
      skip(4);
      skipString();
      skipTags();
    }
    skipString(); // The cluster id.
    skip(4); // The controller.
    decoder.readUVarInt(); // One topic.
    const code = decoder.readInt16();
    if (code !== 0) throw errors.createErrorFromCode(code);
    skipString();
    return { id: payload.toString('base64url', decoder.offset, decoder.offset + 16) };
  };
  return {
    request: { apiKey: METADATA_KEY, apiVersion: TOPIC_ID_VERSION, apiName: 'Metadata', encode },
    response: { decode, parse: (answer) => answer },
  };
}
