import type { Message } from 'kafkajs';
import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';
import fetchVersion11 from 'kafkajs/src/protocol/requests/fetch/v11/request.js';
import joinGroupVersion4 from 'kafkajs/src/protocol/requests/joinGroup/v4/request.js';
import produceVersion7 from 'kafkajs/src/protocol/requests/produce/v7/request.js';

/* Requests that go over kafkajs's connections, but whose answers it cannot give us, or gives only if no part has an error. */

export interface Exchange<Answer> {
  request: object;
  /** kafkajs's own limit, where the request may take longer than its 30 s. */
  requestTimeout?: number;
  response: { decode(payload: Buffer): Answer; parse(answer: Answer): Answer };
}

export interface PartitionId {
  topic: string;
  partition: number;
}

export interface Wanted extends PartitionId {
  offset: number;
  /** That of the leader from which it is wanted. */
  leaderEpoch?: number;
}

export interface Fetched extends PartitionId {
  highWatermark: number;
  aborted: { producerId: string; firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut off. */
  batches: Buffer;
  /** Batches that are corrupt on the broker, by their place in `batches`, with the offset that follows each. */
  corrupt?: Map<number, number>;
}

export const protocolError = (code: number): Error & { type: string } => errors.createErrorFromCode(code);

/** Requests name each topic once, with its partitions. */
export function byTopic<One extends PartitionId>(all: One[]): { topic: string; partitions: One[] }[] {
  const topics = new Set(all.map(({ topic }) => topic));
  return [...topics].map((topic) => ({ topic, partitions: all.filter((one) => one.topic === topic) }));
}

function writePartitions<One extends PartitionId>(encoder: Encoder, all: One[], write: (one: One) => void): Encoder {
  const topics = byTopic(all);
  encoder.writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    encoder.writeString(topic).writeInt32(partitions.length);
    for (const one of partitions) write(one);
  }
  return encoder;
}

function readPartitions<One>(decoder: Decoder, read: (topic: string) => One): One[] {
  const topics = decoder.readArray(() => {
    const topic = decoder.readString();
    return decoder.readArray(() => read(topic));
  });
  return topics.flat();
}

function exchangeOf<Answer>(request: object, decode: (decoder: Decoder) => Answer): Exchange<Answer> {
  return { request, response: { decode: (payload) => decode(new Decoder(payload)), parse: (answer) => answer } };
}

/** The replica id of a client that is no broker. */
const CONSUMER = -1;
const READ_COMMITTED = 1;
const ALL_REPLICAS = -1;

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
  const topics = byTopic(wanted).map(({ topic, partitions }) => ({
    topic,
    partitions: partitions.map(({ partition, offset, leaderEpoch }) => ({
      partition,
      currentLeaderEpoch: leaderEpoch,
      fetchOffset: offset,
      maxBytes,
    })),
  }));
  const request = fetchVersion11({ replicaId: CONSUMER, maxWaitTime, minBytes: 1, maxBytes: FETCH_BYTES, topics });
  return exchangeOf(request, (decoder) => {
    const succeed = (code: number, place?: PartitionId): void => {
      if (code !== 0) throw Object.assign(protocolError(code), place);
    };
    const readPartition = (topic: string): Fetched => {
      const partition = decoder.readInt32();
      succeed(decoder.readInt16(), { topic, partition });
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
    return { clientSideThrottleTime, partitions: readPartitions(decoder, readPartition) };
  });
}

export interface Listed extends PartitionId {
  errorCode: number;
  offset: number;
  leaderEpoch: number;
}

/** ListOffsets version 4, the first that names the leader's epoch. */
export function listOffsetsRequest(
  partitions: (PartitionId & { leaderEpoch: number })[],
  time: number,
): Exchange<Listed[]> {
  const encode = (): Encoder => {
    const encoder = new Encoder().writeInt32(CONSUMER).writeInt8(READ_COMMITTED);
    return writePartitions(encoder, partitions, ({ partition, leaderEpoch }) =>
      encoder.writeInt32(partition).writeInt32(leaderEpoch).writeInt64(time),
    );
  };
  return exchangeOf({ apiKey: 2, apiVersion: 4, apiName: 'ListOffsets', encode }, (decoder) => {
    decoder.offset += 4; // The throttle time.
    return readPartitions(decoder, (topic) => {
      const partition = decoder.readInt32();
      const errorCode = decoder.readInt16();
      decoder.offset += 8; // The record's time.
      const offset = Number(decoder.readInt64());
      return { topic, partition, errorCode, offset, leaderEpoch: decoder.readInt32() };
    });
  });
}

/**
 * OffsetForLeaderEpoch version 3. It gives the latest epoch in the leader's log that is no later than the one asked for,
 * and the offset at which that ends, or -1 for both if the leader cannot tell.
 */
export function epochEndRequest(
  partitions: (PartitionId & { leaderEpoch: number })[],
  epochOf: (partition: { leaderEpoch: number }) => number,
): Exchange<Listed[]> {
  const encode = (): Encoder => {
    const encoder = new Encoder().writeInt32(CONSUMER);
    return writePartitions(encoder, partitions, (one) =>
      encoder.writeInt32(one.partition).writeInt32(one.leaderEpoch).writeInt32(epochOf(one)),
    );
  };
  return exchangeOf({ apiKey: 23, apiVersion: 3, apiName: 'OffsetForLeaderEpoch', encode }, (decoder) => {
    decoder.offset += 4; // The throttle time.
    return readPartitions(decoder, (topic) => {
      const errorCode = decoder.readInt16();
      const partition = decoder.readInt32();
      const leaderEpoch = decoder.readInt32();
      return { topic, partition, errorCode, leaderEpoch, offset: Number(decoder.readInt64()) };
    });
  });
}

/** Waits for every replica in sync, and gives each partition's error code. */
export function produceRequest(
  topic: string,
  partitions: { partition: number; messages: Message[] }[],
  compression: number,
  timeout: number,
): Exchange<{ clientSideThrottleTime: number; errorCodes: Map<number, number> }> {
  const request = produceVersion7({ acks: ALL_REPLICAS, timeout, compression, topicData: [{ topic, partitions }] });
  return exchangeOf(request, (decoder) => {
    const codes = readPartitions(decoder, (): [number, number] => {
      const partition = decoder.readInt32();
      const errorCode = decoder.readInt16();
      decoder.offset += 24; // The first offset, the time, and the log's start.
      return [partition, errorCode];
    });
    return { errorCodes: new Map(codes), clientSideThrottleTime: decoder.readInt32() };
  });
}

export interface Joined {
  errorCode: number;
  generationId: number;
  leaderId: string;
  memberId: string;
  /** Only the group's leader is given them. */
  members: { memberId: string }[];
}

/** kafkajs hides the id that a new member is given, which one that is then refused must give back. */
export function joinGroupRequest(
  groupId: string,
  memberId: string,
  timeout: number,
  groupProtocols: { name: string; metadata: Buffer }[],
): Exchange<Joined> {
  const request = joinGroupVersion4({
    groupId,
    memberId,
    sessionTimeout: timeout,
    rebalanceTimeout: timeout,
    protocolType: 'consumer',
    groupProtocols,
  });
  const exchange = exchangeOf(request, (decoder) => {
    decoder.offset += 4; // The throttle time.
    const errorCode = decoder.readInt16();
    const generationId = decoder.readInt32();
    decoder.readString(); // The protocol that was chosen.
    const leaderId = decoder.readString();
    const ownId = decoder.readString();
    const members = decoder.readArray(() => ({ memberId: decoder.readString(), metadata: decoder.readBytes() }));
    return { errorCode, generationId, leaderId, memberId: ownId, members };
  });
  return { ...exchange, requestTimeout: 2 * timeout };
}

export const METADATA_KEY = 3;

export interface Metadata {
  brokers: { id: number; host: string; port: number }[];
  clusterId: string;
  controller: number;
  topics: {
    topic: string;
    errorCode: number;
    /** In their order. One without a leader has -1. */
    partitions: { partition: number; leader: number; leaderEpoch: number }[];
  }[];
}

/** Metadata version 7, the first with leader epochs. It never creates a topic. */
export function metadataRequest(names: string[]): Exchange<Metadata> {
  const encode = (): Encoder => new Encoder().writeArray(names, 'string').writeInt8(0);
  return exchangeOf({ apiKey: METADATA_KEY, apiVersion: 7, apiName: 'Metadata', encode }, (decoder) => {
    const readBroker = (): Metadata['brokers'][number] => {
      const broker = { id: decoder.readInt32(), host: decoder.readString(), port: decoder.readInt32() };
      decoder.readString(); // The rack.
      return broker;
    };
    const readPartition = (): Metadata['topics'][number]['partitions'][number] => {
      decoder.offset += 2; // The error, which says no more than a missing leader does.
      const found = { partition: decoder.readInt32(), leader: decoder.readInt32(), leaderEpoch: decoder.readInt32() };
      // Its replicas: all of them, those in sync, and those offline.
      for (let list = 0; list < 3; list++) decoder.readArray(() => decoder.readInt32());
      return found;
    };
    const readTopic = (): Metadata['topics'][number] => {
      const errorCode = decoder.readInt16();
      const topic = decoder.readString();
      decoder.offset += 1; // Whether it is internal.
      return {
        topic,
        errorCode,
        partitions: decoder.readArray(readPartition).sort((a, b) => a.partition - b.partition),
      };
    };
    decoder.offset += 4; // The throttle time.
    const brokers = decoder.readArray(readBroker);
    const clusterId = decoder.readString();
    const controller = decoder.readInt32();
    return { brokers, clusterId, controller, topics: decoder.readArray(readTopic) };
  });
}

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
    if (code !== 0) throw protocolError(code);
    skipString();
    return { id: payload.toString('base64url', decoder.offset, decoder.offset + 16) };
  };
  return {
    request: { apiKey: METADATA_KEY, apiVersion: TOPIC_ID_VERSION, apiName: 'Metadata', encode },
    response: { decode, parse: (answer) => answer },
  };
}
