import type { DefineMetric, MetricSeries } from '../../base/metrics.js';
import type { JoinFigures } from './figures.js';

const byResult = (counts: Record<string, number>): MetricSeries =>
  Object.entries(counts).map(([result, count]) => [{ result }, count]);

const byPartition = ({ stalls = [] }: JoinFigures, figure: 'overdueSeconds' | 'silentSeconds'): MetricSeries =>
  stalls.map((stall) => [{ partition: stall.partition }, stall[figure]]);

export function defineJoinMetrics(currentFigures: () => JoinFigures | undefined, defineMetric: DefineMetric): void {
  const define = (
    name: string,
    help: string,
    labelNames: string[],
    read: (figures: JoinFigures) => MetricSeries | number | undefined,
  ): void =>
    defineMetric(`join_${name}`, help, labelNames, () => {
      const figures = currentFigures();
      return figures && read(figures);
    });
  define('examples_total', 'Examples whose join window has closed, by result', ['result'], ({ examples }) =>
    byResult(examples),
  );
  define('outcomes_total', 'Outcomes read, by result', ['result'], ({ outcomes }) => byResult(outcomes));
  define('early_records_total', 'Records released with an early label', [], ({ early }) => early);
  define('held_outcomes', 'Outcomes held in memory for matching', [], ({ heldOutcomes }) => heldOutcomes);
  define('outcome_bytes', 'Estimated memory used by held outcomes', [], ({ outcomeBytes }) => outcomeBytes);
  define(
    'waiting_examples',
    'Examples buffered until their join window closes',
    [],
    ({ waiting }) => waiting?.examples,
  );
  define('waiting_bytes', 'Bytes used by buffered examples', ['place'], ({ waiting }) => [
    [{ place: 'memory' }, waiting?.memoryBytes],
    [{ place: 'disk' }, waiting?.diskBytes],
  ]);
  define(
    'overdue_seconds',
    'Event time by which the newest example is past the window of the oldest waiting example',
    ['partition'],
    (figures) => byPartition(figures, 'overdueSeconds'),
  );
  define(
    'silent_seconds',
    'Time for which the outcome watermark has not advanced while examples wait',
    ['partition'],
    (figures) => byPartition(figures, 'silentSeconds'),
  );
  define('outcome_lag_records', 'Outcome offsets not yet read', ['topic', 'partition'], ({ lag = [] }) =>
    lag.map(({ records, ...labels }) => [labels, records]),
  );
}
