import { FreshetError } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { Brokers } from '../kafka/consumer/brokers.js';
import { connectionFor } from '../kafka/pipeline.js';
import { requireRights } from '../kafka/rights/require.js';
import { rightsToScore } from '../kafka/rights/required-rights.js';
import type { KafkaConfig } from '../kafka/settings.js';
import type { ServerConfig, ServingConfig } from './settings.js';

export type TopicSettings = NonNullable<ServingConfig['kafka']>;

/** Returns the settings of the consumer that reads the records to score. */
export function consumerConfigOf(pipeline: ServerConfig, settings: TopicSettings): KafkaConfig & { group: string } {
  const { topic, from, group = `freshet-${pipeline.name}-serving` } = settings;
  return { ...connectionFor(settings, pipeline), topic, from, group, onGap: 'skip' };
}

/** The Kafka client's errors name `source.kafka` settings. This makes them name the `serving.kafka` ones instead. */
export function withServingSettingNames(error: unknown, { brokers }: TopicSettings): unknown {
  const prefix = brokers ? /source(?=\.kafka\.(topic|brokers|tls|sasl))/g : /source(?=\.kafka\.topic)/g;
  return error instanceof FreshetError
    ? new FreshetError(error.code, error.message.replace(prefix, 'serving'), error)
    : error;
}

/** Checks the topics to score, without joining the group or writing, and returns a line for `freshet check`. */
export async function probeTopics(pipeline: ServerConfig, settings: TopicSettings, log: Log): Promise<string> {
  const config = consumerConfigOf(pipeline, settings);
  const brokers = new Brokers(config, log);
  try {
    const partitions = await brokers.withRetries(() => brokers.describe());
    await requireRights(rightsToScore(config, settings.to), log);
    return `Scores ${partitions?.length} partitions of ${config.topic.join(', ')} into ${settings.to}, in group ${config.group}`;
  } catch (error) {
    throw withServingSettingNames(error, settings);
  } finally {
    await brokers.close();
  }
}
