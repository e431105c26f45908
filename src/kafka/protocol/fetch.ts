import fetchVersion11 from 'kafkajs/src/protocol/requests/fetch/v11/request.js';
import type { KafkaExchange } from './exchange.js';
import { byTopic, CONSUMER, exchangeOf, type PartitionId, protocolError, readPartitions } from './exchange.js';

export interface FetchPosition extends PartitionId {
  offset: number;
  /** The broker refuses the fetch unless this is its current leader epoch. */
  leaderEpoch?: number;
}

export interface FetchedPartition extends PartitionId {
  highWatermark: number;
  /** Where the earliest open transaction starts, or else the high watermark. */
  lastStableOffset: number;
  aborted: { producerId: string; firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut off. */
  batches: Buffer;
  /** Maps the byte position of each batch that is corrupt on the broker to the offset after that batch. */
  corrupt?: Map<number, number>;
}

export const FETCH_KEY = 1;
export const FETCH_VERSION = 11;
const FETCH_BYTES = 16 << 20;
/** A fetch costs much the same whatever its size, but a partition must not keep the others waiting for long. */
const PARTITION_BYTES = { min: 1 << 20, max: 4 << 20 };

/** Fetches committed records, and leaves them as bytes. kafkajs's decoding of a record costs more than learning it. */
export function fetchRequest(
  positions: FetchPosition[],
  maxWaitTime: number,
): KafkaExchange<{ clientSideThrottleTime: number; partitions: FetchedPartition[] }> {
  const bytesEach = Math.floor(FETCH_BYTES / positions.length);
  const maxBytes = Math.max(PARTITION_BYTES.min, Math.min(PARTITION_BYTES.max, bytesEach));
  const topics = byTopic(positions).map(({ topic, partitions }) => ({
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
    const throwIfError = (code: number, place?: PartitionId): void => {
      if (code !== 0) throw Object.assign(protocolError(code), place);
    };
    const readPartition = (topic: string): FetchedPartition => {
      const partition = decoder.readInt32();
      throwIfError(decoder.readInt16(), { topic, partition });
      const highWatermark = Number(decoder.readInt64());
      const lastStableOffset = Number(decoder.readInt64());
      decoder.offset += 8; // The log's start.
      const aborted = decoder.readArray(() => ({
        producerId: decoder.readInt64().toString(),
        firstOffset: Number(decoder.readInt64()),
      }));
      decoder.offset += 4; // The preferred replica.
      const batches = decoder.readBytes() ?? Buffer.alloc(0);
      return { topic, partition, highWatermark, lastStableOffset, aborted, batches };
    };
    const clientSideThrottleTime = decoder.readInt32();
    throwIfError(decoder.readInt16());
    decoder.offset += 4; // The fetch session.
    return { clientSideThrottleTime, partitions: readPartitions(decoder, readPartition) };
  });
}
