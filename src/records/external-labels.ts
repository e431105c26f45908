import { traitsOf } from './loss-table.js';
import { Rejection } from './rejection.js';
import type { Loss } from './spec.js';

/** A label that the source supplies beside a record, or the reason why the record has none. */
export const ExternalLabel = {
  negative: 0,
  positive: 1,
  heartbeat: 2,
  noKey: 3,
  noTime: 4,
  future: 5,
  expired: 6,
  manyKeys: 7,
  badValue: 8,
  /** A blank record, or one that a filter or the user's module dropped. */
  dropped: 255,
} as const;

/** The largest magnitude of an outcome's value, and of a sum of them. */
export const MAX_SUM = 1e30;

const PROBLEMS: Record<number, string> = {
  [ExternalLabel.noKey]: 'the record has no value for its key; send one, or correct outcomes.key',
  [ExternalLabel.manyKeys]: 'the record has several values for outcomes.key; send a record for each',
  [ExternalLabel.noTime]:
    'the record has no clear time; write an epoch number or ISO 8601, set input.dayFirst, or correct outcomes.time',
  [ExternalLabel.badValue]: 'its outcomes.value is not a clear number within ±1e30; send one, or derive one',
  [ExternalLabel.future]: 'its time is far in the future; correct the producer’s clock, or raise outcomes.maxFuture',
  [ExternalLabel.expired]:
    'its label is unknown, because the outcomes for its time have expired or did not match; if they expired, raise outcomes.keep or the retention of their topic',
};

/** Returns the label for a sum of outcomes. Refunds can make a sum negative, which not every loss can learn. */
export const labelOfSum = (sum: number, loss: Loss): number =>
  sum < 0 && traitsOf(loss).labels === 'nonNegative' ? 0 : Math.max(-MAX_SUM, Math.min(MAX_SUM, sum));

/** Returns the number that a record is learned with, or NaN if it has none. It is undefined without external labels. */
export function externalLabelOf(
  { labels, labelValues }: { labels?: Uint8Array; labelValues?: Float64Array },
  record: number,
  loss: Loss,
): number | undefined {
  if (!labels) return undefined;
  if (labels[record] > ExternalLabel.positive) return Number.NaN;
  return labelValues ? labelOfSum(labelValues[record], loss) : labels[record];
}

export const externalLabelRejection = (code: number): Rejection => new Rejection('label', PROBLEMS[code]);
