/* The least rights that each use of Kafka needs, as docs/kafka-security.md lists them. */

import type { KafkaConfig, KafkaConnection } from '../settings.js';
import type { Right } from './denials.js';

/** A right on a cluster. Write also means Create, if the topic is missing. */
export interface Need extends Right {
  operation: 'Read' | 'Write';
  connection: KafkaConnection;
}

export function toRead(connection: KafkaConnection, topics: string[]): Need[] {
  return topics.map((name) => ({ connection, operation: 'Read', resource: 'topic', name }));
}

export function toWrite(connection: KafkaConnection, name: string): Need[] {
  return [{ connection, operation: 'Write', resource: 'topic', name }];
}

export function toConsume(connection: KafkaConnection, topics: string[], group: string): Need[] {
  return [...toRead(connection, topics), { connection, operation: 'Read', resource: 'group', name: group }];
}

/** To score the records of `requests` into another topic. */
export function toScore(requests: KafkaConfig & { group: string }, answers: string): Need[] {
  return [...toConsume(requests, requests.topic, requests.group), ...toWrite(requests, answers)];
}
