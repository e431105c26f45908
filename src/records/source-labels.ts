import { Rejection } from './rejection.js';

/** What a label join says of a record: its label, or why it has none. */
export const Joined = {
  negative: 0,
  positive: 1,
  heartbeat: 2,
  noKey: 3,
  noTime: 4,
  future: 5,
  expired: 6,
  manyKeys: 7,
} as const;

const PROBLEMS: Record<number, string> = {
  [Joined.noKey]: 'the record has no value for its key; send one, or correct outcomes.key',
  [Joined.manyKeys]: 'the record has several values for outcomes.key; send a record for each',
  [Joined.noTime]:
    'the record has no clear time; write an epoch number or ISO 8601, set input.dayFirst, or correct outcomes.time',
  [Joined.future]: 'its time is far in the future; correct the producer’s clock, or raise outcomes.maxFuture',
  [Joined.expired]:
    'the outcomes of its time are gone or did not match, so its label is unknown; for the former, raise outcomes.keep or the retention of their topic',
};

export const unjoinable = (verdict: number): Rejection => new Rejection('label', PROBLEMS[verdict]);
