import { exponentialBuckets, Histogram, type Registry } from 'prom-client';
import { createRegistry, defineMetric, type MetricReader, type MetricSeries } from '../../base/metrics.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import { readMeter } from '../../parameter-server/rpc/traffic-meter.js';
import type { BatchResult } from '../workers/batch-result.js';
import { QualityMetrics } from './quality-metrics.js';
import { figureDefinitions } from './solver-figures.js';
import { isPaused, type PipelineView } from './view.js';

const SHARD_FIGURES: [name: string, field: keyof Status, help: string][] = [
  ['shard_keys', 'keys', 'Keys that the shard holds'],
  ['shard_bytes', 'bytes', 'Bytes of the shard’s table, its admission sketch and what extensions keep there'],
  ['shard_examples', 'examples', 'Examples in the shard’s state, from all trainers'],
  ['shard_keys_expired_total', 'keysExpired', 'Keys dropped for being idle'],
  ['shard_keys_evicted_total', 'keysEvicted', 'Keys dropped at the memory cap'],
  ['shard_keys_not_admitted_total', 'keysNotAdmitted', 'Times that a key was too rare to get a weight'],
  ['shard_sketch_agings_total', 'sketchAgings', 'Times that the admission sketch was halved'],
  ['shard_pushes_refused_total', 'pushesRefused', 'Pushes that the shard refused'],
  ['checkpoints_total', 'checkpoints', 'Checkpoints that the shard wrote'],
  ['checkpoint_failures_total', 'checkpointFailures', 'Checkpoints that the shard could not write'],
  ['checkpoints_damaged_total', 'checkpointsDamaged', 'Damaged checkpoints that the shard skipped when it started'],
];

/** A trainer's Prometheus metrics. Most are read from the view when they are scraped. */
export class Metrics {
  private readonly registry: Registry;
  private readonly pulls: Histogram;
  private readonly pushes: Histogram;
  private readonly staleness: Histogram;
  private readonly quality: QualityMetrics;
  private concurrency: number | undefined;

  constructor(
    private readonly view: PipelineView,
    private readonly shards: readonly { isUp: boolean }[] = [],
  ) {
    const registry = createRegistry(view.name, true);
    this.registry = registry;
    const histogram = (name: string, help: string, buckets: number[]): Histogram =>
      new Histogram({ name: `freshet_${name}`, help, buckets, registers: [registry] });
    const latencies = exponentialBuckets(0.00025, 2, 16);
    this.pulls = histogram('pull_duration_seconds', 'Time until every shard has answered a pull', latencies);
    this.pushes = histogram('push_duration_seconds', 'Time until every shard has acknowledged a push', latencies);
    this.staleness = histogram(
      'staleness_pushes',
      'Other pushes applied between a batch’s pull and its push',
      [0, 1, 2, 4, 8, 16, 32, 64],
    );
    this.defineFlow();
    this.quality = new QualityMetrics(view, this.define.bind(this));
    this.defineData();
    this.defineShards();
    this.defineSolver();
    for (const extension of view.extensions) extension.defineMetrics?.(this.define.bind(this));
  }

  observe({ pullSeconds, pushSeconds, staleness, concurrency }: BatchResult): void {
    if (pullSeconds !== undefined) this.pulls.observe(pullSeconds);
    if (pushSeconds !== undefined) this.pushes.observe(pushSeconds);
    if (staleness !== undefined) this.staleness.observe(staleness);
    this.concurrency = concurrency ?? this.concurrency;
  }

  /** `showsValues` says whether the reader may see values from the data. */
  render(showsValues: boolean): Promise<string> {
    this.quality.refresh(showsValues);
    return this.registry.metrics();
  }

  private define(name: string, help: string, labelNames: string[], read: MetricReader): void {
    defineMetric(this.registry, name, help, labelNames, read);
  }

  private defineFlow(): void {
    const { view } = this;
    const { totals } = view;
    this.define('paused', 'Whether an operator has paused learning', [], () => Number(isPaused(view)));
    this.define('examples_total', 'Examples that this process has learned', [], () => totals.examples);
    this.define('examples_per_second', 'Examples learned per second, over the last five seconds', [], () =>
      totals.examplesPerSecond(),
    );
    this.define(
      'replayed_examples_total',
      'Examples sent again to a shard that was missing them',
      [],
      () => totals.replayed,
    );
    this.define('rejected_records_total', 'Records that were rejected as unreadable', ['reason'], () =>
      Object.entries(totals.rejected).map(([reason, count]) => [{ reason }, count]),
    );
    this.define(
      'filtered_records_total',
      'Records that input.filter or the user’s module dropped',
      [],
      () => totals.filtered,
    );
    this.define(
      'unlabelled_records_total',
      'VW lines without a label, scored but not learned',
      [],
      () => totals.unlabelled,
    );
    this.define(
      'skipped_offsets_total',
      'Offsets that retention removed before they were read',
      [],
      () => view.source?.skipped ?? 0,
    );
    this.define(
      'interruptions_total',
      'Times that learning was interrupted, and resumed from the stored positions',
      [],
      () => totals.interruptions,
    );
    this.define('late_pushes_total', 'Pushes that missed their round and were sent again', [], () => totals.latePushes);
    this.define('worker_phase_seconds_total', 'Time that all workers together spent in each phase', ['phase'], () =>
      Object.entries(totals.spent).map(([phase, seconds]) => [{ phase }, seconds]),
    );
    this.define(
      'new_columns',
      'Columns seen that were neither inferred nor declared, up to 100',
      [],
      () => totals.newColumns.size,
    );
    this.define('withheld_columns', 'Late columns that give no features', ['reason'], () => {
      const { leaking = [], waiting = [] } = view.withheldColumns() ?? {};
      return [
        [{ reason: 'leak' }, leaking.length],
        [{ reason: 'waiting' }, waiting.length],
      ];
    });
    this.define('rows_in_flight', 'Rows admitted and not yet acknowledged', [], () => view.credit.rows);
    this.define('in_flight_bytes', 'Bytes of the rows admitted and not yet acknowledged', [], () => view.credit.bytes);
    this.define('concurrent_batches', 'Batches between pull and push across the cluster', [], () => this.concurrency);
    this.define('consumer_lag_records', 'Offsets that not every shard has applied', ['topic', 'partition'], () =>
      (view.source?.lag?.() ?? []).map(({ records, ...labels }) => [labels, records]),
    );
    this.define('worker_busy_seconds_total', 'Time that a worker thread has been busy', ['worker'], () =>
      view.workerActivity().map(({ active }, worker) => [{ worker }, Math.max(0, active) / 1000]),
    );
    let before = view.workerActivity();
    this.define(
      'worker_utilization_ratio',
      'Share of the time since the last scrape that a worker thread was busy',
      ['worker'],
      () => {
        const earlier = before;
        const now = view.workerActivity();
        before = now;
        return now.map(({ active, idle }, worker) => {
          const busy = active - (earlier[worker]?.active ?? 0);
          return [{ worker }, Math.max(0, Math.min(1, busy / (busy + idle - (earlier[worker]?.idle ?? 0))))];
        });
      },
    );
  }

  private defineData(): void {
    const { view } = this;
    this.define('event_time_lag_seconds', 'How old the latest events were when they were learned', [], () =>
      view.data?.eventLag(),
    );
    this.define('event_timestamp_seconds', 'The time of the newest event learned', [], () => view.data?.newestEvent);
  }

  private defineSolver(): void {
    const { view } = this;
    if (!view.solver) return;
    for (const [figure, { metric, help }] of figureDefinitions())
      this.define(metric, help, ['model'], () => [[{ model: view.name }, view.solver?.[figure]]]);
    this.define('refits_total', 'Fits of the window that produced a model', [], () => view.refit?.fits);
    this.define('refit_failures_total', 'Fits of the window that failed', [], () => view.refit?.failures);
    this.define(
      'refit_duration_seconds',
      'Duration of the last successful fit of the window',
      [],
      () => view.refit?.seconds,
    );
    this.define('refit_window_examples', 'Examples in the window', [], () => view.refit?.windowExamples);
    this.define('refit_window_bytes', 'Bytes of the records in the window', [], () => view.refit?.windowBytes);
  }

  private defineShards(): void {
    this.define(
      'wire_bytes_total',
      'Bytes of messages, before and after the wire filters',
      ['direction', 'stage'],
      () =>
        Object.entries(readMeter(this.view.meter) ?? {}).flatMap(([direction, stages]) =>
          Object.entries(stages).map(([stage, bytes]): MetricSeries[0] => [{ direction, stage }, bytes]),
        ),
    );
    this.define('shard_up', 'Whether the trainer’s last call reached the shard', ['shard'], () =>
      this.shards.map(({ isUp }, shard) => [{ shard }, Number(isUp)]),
    );
    const each = (read: (status: Status) => unknown) => (): MetricSeries =>
      this.view.shardStatuses().map((status) => [{ shard: status.index }, read(status) as number]);
    for (const [name, field, help] of SHARD_FIGURES)
      this.define(
        name,
        help,
        ['shard'],
        each((status) => status[field]),
      );
    this.define(
      'checkpoint_timestamp_seconds',
      'When the shard’s newest checkpoint was taken',
      ['shard'],
      each((status) => status.checkpointTime || undefined),
    );
  }
}
