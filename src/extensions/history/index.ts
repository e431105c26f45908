import type { ShardComponent } from '../../parameter-server/plugin.js';
import type { Extension, OpenSource } from '../../training/interfaces/extension.js';
import { formatCount } from '../../training/monitoring/progress.js';
import { shardPlugin } from './aggregates/shard-plugin.js';
import type { HistoryStatistics } from './aggregates/store.js';
import { suppliedBy } from './history-spec.js';
import { settings } from './settings.js';

declare module '../../training/run-contract.js' {
  interface Summary {
    history?: HistoryStatistics;
  }
}

function describeHistory({ keys, tooLate, evicted }: HistoryStatistics): string {
  const parts = [`${formatCount(keys)} keys`];
  if (tooLate > 0) parts.push(`${formatCount(tooLate)} records came too late to count`);
  if (evicted > 0) parts.push(`${formatCount(evicted)} keys evicted`);
  return `History: ${parts.join(', ')}`;
}

/** Adds columns that are computed from the earlier records with the same key. */
export const history: Extension & ShardComponent = {
  kind: 'extension',
  name: 'history',
  settings,
  shard: shardPlugin,
  // The shards may hold the history of earlier settings, so this does not depend on the section.
  isEnabled: () => true,
  suppliedColumns: suppliedBy,
  async supplyToTests(records, spec) {
    return spec.supplied?.history ? (await import('./samples.js')).withOwnHistory(records, spec) : records;
  },
  async wrapSource(openOwn, context) {
    const { withFormerFeatures } = await import('./former-features.js');
    const open: OpenSource = async (own) => withFormerFeatures(await openOwn(own), own);
    if (!context.config.history) return open(context);
    return (await import('./history-source.js')).openWithHistory(open, context);
  },
  openSupplier: async (origin) => (await import('./supplier.js')).openSupplier(origin),
  async start(run) {
    if (!run.config.history) return (await import('./removal.js')).dropRemovedHistory(run);
    return (await import('./monitoring.js')).startMonitoring(run);
  },
  describeSummary: (summary) => (summary.history ? [describeHistory(summary.history)] : []),
};
