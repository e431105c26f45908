import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import type { KafkaExchange } from './exchange.js';
import { exchangeOf, protocolError } from './exchange.js';

export const METADATA_KEY = 3;

export interface Metadata {
  brokers: { id: number; host: string; port: number }[];
  clusterId: string;
  controller: number;
  topics: {
    topic: string;
    errorCode: number;
    /** Sorted by partition. The leader is -1 if there is none. */
    partitions: { partition: number; leader: number; leaderEpoch: number }[];
  }[];
}

/** Metadata version 7, the first with leader epochs. It never creates a topic. */
export function metadataRequest(names: string[]): KafkaExchange<Metadata> {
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
      // Skips three lists: the replicas, the in-sync replicas and the offline replicas.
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
export function topicIdRequest(topic: string): KafkaExchange<{ id: string }> {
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
    response: { decode, parse: (response) => response },
  };
}
