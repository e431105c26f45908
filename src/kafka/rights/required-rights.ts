/* The minimum rights that each use of Kafka needs, as docs/kafka-security.md lists them. */

import type { KafkaConfig, KafkaConnection } from '../settings.js';
import type { AclRight } from './denials.js';

/** A right that a pipeline requires of one cluster. Write also requires Create if the topic is missing. */
export interface RequiredRight extends AclRight {
  operation: 'Read' | 'Write';
  connection: KafkaConnection;
}

export function rightsToRead(connection: KafkaConnection, topics: string[]): RequiredRight[] {
  return topics.map((name) => ({ connection, operation: 'Read', resource: 'topic', name }));
}

export function rightsToWrite(connection: KafkaConnection, name: string): RequiredRight[] {
  return [{ connection, operation: 'Write', resource: 'topic', name }];
}

export function rightsToConsume(connection: KafkaConnection, topics: string[], group: string): RequiredRight[] {
  return [...rightsToRead(connection, topics), { connection, operation: 'Read', resource: 'group', name: group }];
}

/** Returns the rights for scoring the records of one topic into another. */
export function rightsToScore(requests: KafkaConfig & { group: string }, outputTopic: string): RequiredRight[] {
  return [...rightsToConsume(requests, requests.topic, requests.group), ...rightsToWrite(requests, outputTopic)];
}
