import type { KafkaSource } from '../../kafka/consumer/source.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { backfillOf } from './figures.js';
import { settings } from './settings.js';

/**
 * Learns the events of some files up to a time, and a topic's events from then on. It is enabled for every topic,
 * because it also checks a model that has learned its history in another way.
 */
export const backfill: Extension = {
  kind: 'extension',
  name: 'backfill',
  settings,
  isEnabled: ({ source }) => source.kafka !== undefined,
  async wrapSource(open, context) {
    if (!context.config.source.backfill) return open(context);
    const { BackfillSource } = await import('./source.js');
    return BackfillSource.open((await open(context)) as KafkaSource, context);
  },
  start: async (run) => (await import('./start.js')).startBackfill(run),
  check: async (source) => (await backfillOf(source)?.check()) ?? { lines: [], problems: [] },
};
