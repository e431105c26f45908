/* The minimum rights that each use of Kafka needs, as docs/kafka-security.md lists them. */

import type { KafkaConfig, KafkaConnection } from '../settings.js';
import type { AclRight } from './denials.js';

/** A right that a pipeline requires of one cluster. Write also requires Create if the topic is missing. */
export interface Need extends AclRight {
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

/** Returns the rights for scoring the records of one topic into another. */
export function toScore(requests: KafkaConfig & { group: string }, outputTopic: string): Need[] {
  return [...toConsume(requests, requests.topic, requests.group), ...toWrite(requests, outputTopic)];
}
