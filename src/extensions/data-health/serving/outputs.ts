import type { DefineMetric, MetricSeries } from '../../../base/metrics.js';
import type { ColumnReport, DataReport } from './report.js';

/* A report as metrics and as a part of `/v1/status`. */

/** The label of late columns, for readers who may not see their names. */
const HIDDEN_NAME = '(new column)';

export const nameOf = ({ column }: ColumnReport): string => column.name || '(unnamed)';

/** The name of a late column may be a key of a map, and so a value from the data. */
function visibleColumns({ columns }: DataReport, showsValues: boolean): ColumnReport[] {
  return columns.filter(({ column }) => showsValues || !column.isLate);
}

const FIGURES = [
  ['column_missing_ratio', 'training', 'missing', 'Share of the training records without a value in the column'],
  [
    'column_unseen_ratio',
    'training',
    'unseen',
    'Share of the recent training values that earlier ones did not include',
  ],
  ['column_distance', 'training', 'distance', 'Distance of the recent training values from the earlier ones, 0 to 1'],
  ['request_column_missing_ratio', 'requests', 'missing', 'Share of the latest requests without a value in the column'],
  [
    'request_column_unseen_ratio',
    'requests',
    'unseen',
    'Share of the latest requests’ values that training did not have',
  ],
  ['request_column_distance', 'requests', 'distance', 'Distance of the latest requests’ values from training, 0 to 1'],
] as const;

function differing({ columns }: DataReport, showsValues: boolean): MetricSeries {
  const labelSets = columns.flatMap((report) => {
    const column = showsValues || !report.column.isLate ? nameOf(report) : HIDDEN_NAME;
    return report.difference ? { column, reason: report.difference.reason } : [];
  });
  const distinct = new Map(labelSets.map((labels) => [JSON.stringify(labels), labels]));
  return [...distinct.values()].map((labels) => [labels, 1]);
}

export function defineDataMetrics(report: () => DataReport, define: DefineMetric, showsValues: boolean): void {
  for (const [name, side, figure, help] of FIGURES) {
    define(name, help, ['column'], () =>
      visibleColumns(report(), showsValues).map((column) => [{ column: nameOf(column) }, column[side][figure]]),
    );
  }
  define(
    'request_column_differs',
    '1 for each column in which requests differ from training',
    ['column', 'reason'],
    () => differing(report(), showsValues),
  );
  define('profiled_records', 'Sampled records that the figures of the columns rest on', ['of'], () =>
    Object.entries(report().sampled).map(([of, count]) => [{ of }, count]),
  );
}

export function dataStatus(report: DataReport, showsValues: boolean): object {
  const columns = visibleColumns(report, showsValues).map((column) => ({
    name: nameOf(column),
    training: column.training,
    requests: column.requests,
    unseenIsUpperBound: column.isUnseenUpperBound,
    differs: column.difference?.reason,
  }));
  return { sampled: report.sampled, trainerIsBehind: report.isTrainerBehind, columns };
}
