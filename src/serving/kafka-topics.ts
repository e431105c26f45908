import { FreshetError } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { Brokers } from '../kafka/consumer/brokers.js';
import { connectionFor } from '../kafka/pipeline.js';
import { toScore } from '../kafka/rights/needs.js';
import { requireRights } from '../kafka/rights/require.js';
import type { KafkaConfig } from '../kafka/settings.js';
import type { ServerConfig, ServingConfig } from './settings.js';

export type TopicSettings = NonNullable<ServingConfig['kafka']>;

/** How the records to score are read. */
export function requestsOf(pipeline: ServerConfig, settings: TopicSettings): KafkaConfig & { group: string } {
  const { topic, from, group = `freshet-${pipeline.name}-serving` } = settings;
  return { ...connectionFor(settings, pipeline), topic, from, group, onGap: 'skip' };
}

/** The client that serving shares with training names the settings of the source in its remedies. */
export function inServingTerms(error: unknown, { brokers }: TopicSettings): unknown {
  const own = brokers ? /source(?=\.kafka\.(topic|brokers|tls|sasl))/g : /source(?=\.kafka\.topic)/g;
  return error instanceof FreshetError
    ? new FreshetError(error.code, error.message.replace(own, 'serving'), error)
    : error;
}

/** Reaches the topics to score, without joining the group or writing, and says what it found. */
export async function probeTopics(pipeline: ServerConfig, settings: TopicSettings, log: Log): Promise<string> {
  const config = requestsOf(pipeline, settings);
  const brokers = new Brokers(config, log);
  try {
    const partitions = await brokers.patiently(() => brokers.describe());
    await requireRights(toScore(config, settings.to), log);
    return `Scores ${partitions?.length} partitions of ${config.topic.join(', ')} into ${settings.to}, in group ${config.group}`;
  } catch (error) {
    throw inServingTerms(error, settings);
  } finally {
    await brokers.close();
  }
}
