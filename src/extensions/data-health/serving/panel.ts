import type { PanelCard, PanelText } from '../../../training/monitoring/panel.js';
import { type Difference, MIN_RECORDS } from './differences.js';
import { nameOf } from './outputs.js';
import type { ColumnFigures, ColumnReport, DataReport } from './report.js';

const COLUMNS_SHOWN = 15;
const FINDINGS: Record<Difference['reason'], string> = {
  absent: 'absent from requests',
  missing: 'often missing from requests',
  filled: 'often missing from training',
  unseen: 'other values in requests',
  zero: 'zero in requests',
  range: 'other numbers in requests',
};

/** A sample supports no finer figure than a tenth of a percent. */
const share = (value: number | undefined): PanelText => ({
  format: 'percent',
  value: value === undefined ? undefined : Math.round(1000 * value) / 1000,
});

const distanceText = ({ distance }: ColumnFigures): PanelText => distance?.toFixed(2) ?? share(undefined);

/** Columns that differ come first, then those that have moved, and then those with gaps. */
function interestOf({ difference, training, requests }: ColumnReport): number {
  const missingGap = Math.abs((requests.missing ?? training.missing ?? 0) - (training.missing ?? 0));
  const movement = Math.max(missingGap, requests.distance ?? 0, training.distance ?? 0);
  // Rounding keeps the rows from changing places with the noise of each sample.
  return (difference ? 100 : 0) + Math.floor(5 * movement) + Math.ceil(10 * (training.missing ?? 0)) / 20;
}

function rowOf(report: ColumnReport): PanelText[] {
  const { training, requests, difference, isUnseenUpperBound } = report;
  const unseenText = ({ unseen }: ColumnFigures): PanelText => [
    isUnseenUpperBound && unseen ? '≤ ' : '',
    share(unseen),
  ];
  return [
    difference ? `⚠ ${nameOf(report)}: ${FINDINGS[difference.reason]}` : nameOf(report),
    share(training.missing),
    share(requests.missing),
    unseenText(training),
    unseenText(requests),
    distanceText(training),
    distanceText(requests),
  ];
}

function conclusionOf({ sampled, isTrainerBehind, columns }: DataReport): string {
  const differing = columns.filter(({ difference }) => difference).length;
  if (differing > 0)
    return `Requests differ from training in ${differing === 1 ? 'one column' : `${differing} columns`}.`;
  if (sampled.training === undefined) return 'The model has no profile of its training data to compare requests with.';
  if (isTrainerBehind) return 'Requests are not judged while the trainer works through a backlog.';
  if (Math.min(sampled.training, sampled.requests) < MIN_RECORDS)
    return `Requests are judged once ${MIN_RECORDS} of their records, and as many training records, have been sampled.`;
  return 'Requests do not differ from training.';
}

export function dataCard(report: DataReport): PanelCard | undefined {
  const { columns, sampled } = report;
  if (columns.length === 0) return undefined;
  const shown = columns.toSorted((a, b) => interestOf(b) - interestOf(a)).slice(0, COLUMNS_SHOWN);
  return {
    id: 'data-health',
    title: 'Data health',
    note: [
      shown.length < columns.length ? `${shown.length} of ${columns.length} columns, from ` : 'From ',
      'a sample of ',
      { format: 'count', value: sampled.training ?? 0, noun: 'training record' },
      ' and ',
      { format: 'count', value: sampled.requests, noun: 'requested record' },
      '. Recent training is compared with earlier training, and requests with training. A distance is from 0 to 1',
    ],
    headings: [
      'Column',
      'Missing in training',
      'Missing in requests',
      'Unseen in training',
      'Unseen in requests',
      'Distance in training',
      'Distance of requests',
    ],
    rows: shown.map(rowOf),
    conclusion: conclusionOf(report),
  };
}
