import type { Log } from '../../base/log.js';
import type { RequiredRight } from '../../kafka/rights/required-rights.js';
import type { Layout } from '../../records/spec.js';
import type { DeadLetters } from '../../records/stream/dead-letters.js';
import { DeadLetterFile } from '../../records/stream/dead-letters.js';
import type { Source } from '../../records/stream/source.js';
import { connectorOf } from '../interfaces/connector.js';
import type { OpenSource } from '../interfaces/extension.js';
import { enabledExtensions } from '../interfaces/extension.js';
import type { PipelineConfig } from '../settings/pipeline.js';

interface OpeningOptions {
  isDryRun?: boolean;
  /** Opens the records of a program that embeds the pipeline, in place of the connector. */
  openEmbedded?: OpenSource;
}

/** Opens the pipeline's source, wrapped by each extension that changes its records. */
export function openSource(
  config: PipelineConfig,
  decodedFormat: Layout['format'] | undefined,
  log: Log,
  { isDryRun, openEmbedded }: OpeningOptions = {},
): Promise<Source> {
  let open: OpenSource = openEmbedded ?? ((context) => connectorOf(config).open(context));
  for (const { wrapSource } of enabledExtensions(config)) {
    const openInner = open;
    if (wrapSource) open = (context) => wrapSource(openInner, context);
  }
  return open({ config, decodedFormat, log, isDryRun, isEmbedded: openEmbedded !== undefined });
}

export async function openDeadLetters(config: PipelineConfig, log: Log): Promise<DeadLetters | undefined> {
  const { deadLetters } = config.input;
  if (deadLetters?.file) return new DeadLetterFile(deadLetters.file, deadLetters.maxBytes);
  return deadLetters?.topic ? connectorOf(config).openDeadLetterTopic?.(config, deadLetters.topic, log) : undefined;
}

/** Returns the least rights on Kafka that training with these settings needs. */
export function kafkaRightsOf(config: PipelineConfig): RequiredRight[] {
  return [connectorOf(config), ...enabledExtensions(config)].flatMap((user) => user.kafkaRights?.(config) ?? []);
}
