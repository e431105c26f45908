import type { Log } from '../../../base/log.js';
import { FIRST_CONTACT_TIMEOUT_MS } from '../../../kafka/client/client.js';
import { connectionFor } from '../../../kafka/pipeline.js';
import { TopicWriter, type TopicWriterOptions } from '../../../kafka/producer.js';
import type { ServerConfig } from '../../../serving/settings.js';
import { decisionSettingsOf, type LogConfig } from '../config.js';
import type { LogDestination } from './writer.js';

/** A send gives up after this long, so that the log can report the cause, or stop. The log itself then tries again. */
const SEND_TIMEOUT_MS = 5000;

function openTopic(config: ServerConfig, options: TopicWriterOptions, log: Log): TopicWriter {
  const settings = decisionSettingsOf(config).log as LogConfig;
  return new TopicWriter(connectionFor(settings, config), settings.topic as string, options, log);
}

export async function createLogTopic(config: ServerConfig, log: Log): Promise<void> {
  const writer = openTopic(config, { timeout: FIRST_CONTACT_TIMEOUT_MS }, log);
  try {
    await writer.create();
  } finally {
    await writer.close();
  }
}

/** An entry's key is its id, so a retry lands in the same partition as the first try, where learning can find it. */
export function logTopicOf(config: ServerConfig, log: Log): LogDestination {
  let refused = 0;
  const refuse = (): undefined => {
    refused++;
  };
  const writer = openTopic(config, { timeout: SEND_TIMEOUT_MS, shorten: refuse }, log);
  return {
    name: `the topic ${decisionSettingsOf(config).log?.topic}`,
    async write(entries) {
      refused = 0;
      await writer.send(entries.map(({ id, text }) => ({ key: id, value: text })));
      return refused;
    },
    close: () => writer.close(),
  };
}
