import type { Message } from 'kafkajs';
import produceVersion7 from 'kafkajs/src/protocol/requests/produce/v7/request.js';
import type { KafkaExchange } from './exchange.js';
import { exchangeOf, readPartitions } from './exchange.js';

const ALL_REPLICAS = -1;

/** Waits for all in-sync replicas, and returns each partition's error code. */
export function produceRequest(
  topic: string,
  partitions: { partition: number; messages: Message[] }[],
  compression: number,
  timeout: number,
): KafkaExchange<{ clientSideThrottleTime: number; errorCodes: Map<number, number> }> {
  const request = produceVersion7({ acks: ALL_REPLICAS, timeout, compression, topicData: [{ topic, partitions }] });
  return exchangeOf(request, (decoder) => {
    const codes = readPartitions(decoder, (): [number, number] => {
      const partition = decoder.readInt32();
      const errorCode = decoder.readInt16();
      decoder.offset += 24; // The base offset, the log append time, and the log start offset.
      return [partition, errorCode];
    });
    return { errorCodes: new Map(codes), clientSideThrottleTime: decoder.readInt32() };
  });
}
