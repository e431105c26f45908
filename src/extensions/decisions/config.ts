import { connectionFor } from '../../kafka/pipeline.js';
import type { KafkaConnection } from '../../kafka/settings.js';
import type { ServerConfig } from '../../serving/settings.js';

export interface ExploreConfig {
  type: 'epsilon' | 'squarecb';
  epsilon?: number;
  gamma?: number;
}

/** It has either a topic or a file. */
export interface LogConfig extends Partial<KafkaConnection> {
  topic?: string;
  file?: string;
}

/** The keys that this extension adds to `serving`. */
export interface DecisionSettings {
  explore?: ExploreConfig;
  log?: LogConfig;
}

export function decisionSettingsOf({ serving }: ServerConfig): DecisionSettings {
  return serving as DecisionSettings;
}

/** Whether the pipeline learns from the topic that it logs to. */
export function readsOwnLog(config: ServerConfig): boolean {
  const { log } = decisionSettingsOf(config);
  const { kafka } = config.source;
  if (!log?.topic || !kafka?.topic.includes(log.topic)) return false;
  return String(connectionFor(log, config).brokers) === String(kafka.brokers);
}
