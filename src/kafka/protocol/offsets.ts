import Encoder from 'kafkajs/src/protocol/encoder.js';
import type { KafkaExchange } from './exchange.js';
import { CONSUMER, exchangeOf, type PartitionId, readPartitions, writePartitions } from './exchange.js';

const READ_COMMITTED = 1;

export interface PartitionOffset extends PartitionId {
  errorCode: number;
  offset: number;
  leaderEpoch: number;
}

/** ListOffsets version 4, which is the first with leader epochs. */
export function listOffsetsRequest(
  partitions: (PartitionId & { leaderEpoch: number })[],
  time: number,
): KafkaExchange<PartitionOffset[]> {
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
 * OffsetForLeaderEpoch version 3. It returns the latest epoch in the leader's log that is no later than the requested
 * one, and that epoch's end offset. Both are -1 if the leader does not know.
 */
export function epochEndRequest(
  partitions: (PartitionId & { leaderEpoch: number })[],
  epochOf: (partition: { leaderEpoch: number }) => number,
): KafkaExchange<PartitionOffset[]> {
  const encode = (): Encoder => {
    const encoder = new Encoder().writeInt32(CONSUMER);
    return writePartitions(encoder, partitions, (item) =>
      encoder.writeInt32(item.partition).writeInt32(item.leaderEpoch).writeInt32(epochOf(item)),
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
