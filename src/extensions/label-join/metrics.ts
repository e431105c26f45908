import type { DefineMetric, Series } from '../../base/metrics.js';
import type { JoinFigures } from './figures.js';

const byResult = (counts: Record<string, number>): Series =>
  Object.entries(counts).map(([result, count]) => [{ result }, count]);

const byPartition = ({ stalls = [] }: JoinFigures, figure: 'overdueSeconds' | 'silentSeconds'): Series =>
  stalls.map((stall) => [{ partition: stall.partition }, stall[figure]]);

export function defineJoinMetrics(currentFigures: () => JoinFigures | undefined, defineMetric: DefineMetric): void {
  const define = (
    name: string,
    help: string,
    labelNames: string[],
    read: (figures: JoinFigures) => Series | number | undefined,
  ): void =>
    defineMetric(`join_${name}`, help, labelNames, () => {
      const figures = currentFigures();
      return figures && read(figures);
    });
  define('examples_total', 'Examples whose window has ended', ['result'], ({ examples }) => byResult(examples));
  define('outcomes_total', 'Outcomes, by what became of them', ['result'], ({ outcomes }) => byResult(outcomes));
  define('held_outcomes', 'Outcomes that are held for examples', [], ({ heldOutcomes }) => heldOutcomes);
  define('outcome_bytes', 'The memory reckoned for them', [], ({ outcomeBytes }) => outcomeBytes);
  define('waiting_examples', 'Examples that are read and not yet released', [], ({ waiting }) => waiting?.examples);
  define('waiting_bytes', 'The room that they take', ['place'], ({ waiting }) => [
    [{ place: 'memory' }, waiting?.memoryBytes],
    [{ place: 'disk' }, waiting?.diskBytes],
  ]);
  define('overdue_seconds', 'How far the newest example is past the window of the oldest', ['partition'], (figures) =>
    byPartition(figures, 'overdueSeconds'),
  );
  define(
    'silent_seconds',
    'How long the outcomes’ time has stood still while examples wait',
    ['partition'],
    (figures) => byPartition(figures, 'silentSeconds'),
  );
  define(
    'outcome_lag_records',
    'Offsets of the outcomes that are not read yet',
    ['topic', 'partition'],
    ({ lag = [] }) => lag.map(({ records, ...labels }) => [labels, records]),
  );
}
