import { exhaustMap, interval } from 'rxjs';
import type { DefineMetric } from '../../base/metrics.js';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import type { Panel } from '../../training/monitoring/panel.js';
import type { HistoryStatistics } from './aggregates/store.js';
import type { HistorySource } from './history-source.js';

const POLL_MS = 2000;

function defineHistoryMetrics(current: () => HistoryStatistics | undefined, define: DefineMetric): void {
  define('history_keys', 'Keys with history, once for each feature', [], () => current()?.keys);
  define('history_bytes', 'Memory used by history', [], () => current()?.bytes);
  define('history_keys_evicted_total', 'History keys dropped at the memory cap', [], () => current()?.evicted);
  define('history_records_total', 'Records added to the history', [], () => current()?.added);
  define(
    'history_replayed_records_total',
    'Records that were read again, and not added again',
    [],
    () => current()?.replayed,
  );
  define(
    'history_late_records_total',
    'Records that came after their windows had passed',
    [],
    () => current()?.tooLate,
  );
  define('history_event_timestamp_seconds', 'The event time that the history has reached', [], () => {
    const clock = current()?.clock;
    return clock && clock / 1000;
  });
}

function panelOf({ keys, clock }: HistoryStatistics): Panel {
  const note = clock === undefined ? 'keys' : ['keys, up to ', { format: 'time' as const, value: clock }];
  return { tiles: [{ about: 'model', label: 'History', figure: { format: 'compact', value: keys }, note }] };
}

/** Shows the history's figures. Those of the shards are for all trainers together. */
export function startMonitoring({ view, onClose, log }: RunContext): RunningExtension {
  let latest: HistoryStatistics | undefined;
  const update = async (): Promise<void> => {
    const before = latest;
    // The source opens later. The loss of a shard is reported elsewhere, and the last figures stand meanwhile.
    latest = await (view.source as HistorySource | undefined)?.historyStatistics().catch(() => latest);
    if (latest?.evicted && !before?.evicted)
      log.warn('History has reached its memory limit, and forgets the keys that were idle longest. Raise memory.max.');
  };
  const polling = interval(POLL_MS).pipe(exhaustMap(update)).subscribe();
  onClose(() => polling.unsubscribe());
  return {
    defineMetrics: (define) => defineHistoryMetrics(() => latest, define),
    status: () => ({ history: latest }),
    panel: () => latest && panelOf(latest),
    async conclude() {
      await update();
      return { history: latest };
    },
  };
}
