import { Rejection } from './rejection.js';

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
  /** A blank record, or one that a filter or the user's module dropped. */
  dropped: 255,
} as const;

const PROBLEMS: Record<number, string> = {
  [ExternalLabel.noKey]: 'the record has no value for its key; send one, or correct outcomes.key',
  [ExternalLabel.manyKeys]: 'the record has several values for outcomes.key; send a record for each',
  [ExternalLabel.noTime]:
    'the record has no clear time; write an epoch number or ISO 8601, set input.dayFirst, or correct outcomes.time',
  [ExternalLabel.future]: 'its time is far in the future; correct the producer’s clock, or raise outcomes.maxFuture',
  [ExternalLabel.expired]:
    'its label is unknown, because the outcomes for its time have expired or did not match; if they expired, raise outcomes.keep or the retention of their topic',
};

export const externalLabelRejection = (code: number): Rejection => new Rejection('label', PROBLEMS[code]);
