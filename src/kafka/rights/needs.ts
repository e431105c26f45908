/* The least rights that each use of Kafka needs, as docs/kafka-security.md lists them. */

import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { connectionFor } from '../../serving/settings.js';
import { groupOf } from '../../training/settings/default-state.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { KafkaConfig, KafkaConnection } from '../settings.js';
import type { Right } from './denials.js';

/** A right on a cluster. Write also means Create, if the topic is missing. */
export interface Need extends Right {
  operation: 'Read' | 'Write';
  connection: KafkaConnection;
}

function toRead(connection: KafkaConnection, topics: string[]): Need[] {
  return topics.map((name) => ({ connection, operation: 'Read', resource: 'topic', name }));
}

function toWrite(connection: KafkaConnection, name: string): Need[] {
  return [{ connection, operation: 'Write', resource: 'topic', name }];
}

function toConsume(connection: KafkaConnection, topics: string[], group: string): Need[] {
  return [...toRead(connection, topics), { connection, operation: 'Read', resource: 'group', name: group }];
}

export function toTrain(config: PipelineConfig): Need[] {
  const { kafka } = config.source;
  const deadLetters = config.input.deadLetters?.topic;
  const outcomes = config.outcomes?.source.kafka;
  const { predictions } = config.publish;
  const needs: Need[] = [];
  if (kafka) needs.push(...toConsume(kafka, kafka.topic, groupOf(config)));
  if (kafka && deadLetters) needs.push(...toWrite(kafka, deadLetters));
  if (outcomes) needs.push(...toRead(connectionFor(outcomes, config), [outcomes.topic]));
  if (predictions) needs.push(...toWrite(connectionFor(predictions, config), predictions.topic));
  return needs;
}

/** To score the records of `requests` into another topic. */
export function toScore(requests: KafkaConfig & { group: string }, answers: string): Need[] {
  return [...toConsume(requests, requests.topic, requests.group), ...toWrite(requests, answers)];
}

/** Throws an error that names every right that the brokers withhold. kafkajs loads only if there is one to ask about. */
export async function requireRights(needs: Need[], log: Log): Promise<void> {
  if (needs.length === 0) return;
  const { findMissingRights } = await import('./find-missing.js');
  const problems = await findMissingRights(needs, log);
  if (problems.length > 0) throw failure(problems.join(' '));
}
