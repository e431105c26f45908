import fetchVersion11 from 'kafkajs/src/protocol/requests/fetch/v11/request.js';
import {
  byTopic,
  CONSUMER,
  exchangeOf,
  type KafkaExchange,
  type PartitionId,
  protocolError,
  readPartitions,
} from './exchange.js';

export interface FetchPosition extends PartitionId {
  offset: number;
  /** That of the leader from which it is wanted. */
  leaderEpoch?: number;
}

export interface FetchedPartition extends PartitionId {
  highWatermark: number;
  aborted: { producerId: string; firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut off. */
  batches: Buffer;
  /** Batches that are corrupt on the broker, by their place in `batches`, with the offset that follows each. */
  corrupt?: Map<number, number>;
}

export const FETCH_KEY = 1;
export const FETCH_VERSION = 11;
const FETCH_BYTES = 16 << 20;
/** A fetch costs much the same whatever its size, but a partition must not keep the others waiting for long. */
const PARTITION_BYTES = { least: 1 << 20, most: 4 << 20 };

/** A fetch of committed records that leaves them as bytes. kafkajs would spend more on each record than learning does. */
export function fetchRequest(
  wanted: FetchPosition[],
  maxWaitTime: number,
): KafkaExchange<{ clientSideThrottleTime: number; partitions: FetchedPartition[] }> {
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
    const readPartition = (topic: string): FetchedPartition => {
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
