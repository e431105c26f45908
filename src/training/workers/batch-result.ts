import { type PortableError, toPortable } from '../../base/errors.js';
import type { Pushed } from '../../parameter-server/rpc/generated/shard.js';
import type { Rows } from '../../records/features/rows.js';
import type { Reason } from '../../records/rejection.js';
import type { Findings } from './data-profile.js';

export const PHASES = ['reading', 'gradients', 'localUpdates', 'pull', 'push', 'waiting'] as const;
/** Seconds, by what a worker did in them. */
export type Spent = Record<(typeof PHASES)[number], number>;

export const nothingSpent = (): Spent => ({ reading: 0, gradients: 0, localUpdates: 0, pull: 0, push: 0, waiting: 0 });

/** Books the time since it was started, or last read, to a phase. */
export class Stopwatch {
  private mark = performance.now();

  constructor(readonly spent: Spent = nothingSpent()) {}

  /** Without a phase, the time goes to none. */
  book(phase?: keyof Spent): void {
    const now = performance.now();
    if (phase) this.spent[phase] += (now - this.mark) / 1000;
    this.mark = now;
  }
}

/** What came of a batch, or of one part of a very wide one. */
export interface BatchResult {
  /**
   * - `new`: a shard took the rows, and none had them before.
   * - `replayed`: some shard had them.
   * - `lost`: no shard is known to have them; they will be read again.
   * - `folded`: they are in a push that is yet to be sent, and get another outcome then.
   */
  status: 'new' | 'replayed' | 'lost' | 'folded';
  epoch: number;
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Reason[];
  /** The champion's margin as pulled, label and weight, for each row. */
  scores: Float32Array;
  /** Those of every model, where several only score. */
  allScores?: Float32Array[];
  predictions?: string;
  /** A user's own figures, where rows are only scored. */
  custom?: Record<string, number>;
  newColumns: string[];
  findings?: Findings;
  spent?: Spent;
  pullSeconds?: number;
  pushSeconds?: number;
  staleness?: number;
  concurrency?: number;
  /** The records that every shard has taken, from all trainers. */
  clusterRecords?: number;
  /** Whether the push that it was folded into should take no more. */
  isFull?: boolean;
  /** Whether its push missed its round, and was sent again. */
  wasLate?: boolean;
  error?: PortableError;
}

export function emptyResult(fate: BatchResult['status'], epoch: number): BatchResult {
  const counts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0 };
  return { status: fate, epoch, ...counts, rejected: [], scores: new Float32Array(0), newColumns: [] };
}

export function countLabels({ labels, count }: Rows): Pick<BatchResult, 'examples' | 'positives' | 'unlabelled'> {
  let unlabelled = 0;
  let positives = 0;
  for (let row = 0; row < count; row++) {
    if (Number.isNaN(labels[row])) unlabelled++;
    else if (labels[row] === 1) positives++;
  }
  return { examples: count - unlabelled, positives, unlabelled };
}

/** Completes an outcome with every shard's answer to its push. */
export async function conclude(
  outcome: BatchResult,
  pushes: Promise<Pushed>[],
  isReplay: boolean,
): Promise<BatchResult> {
  const watch = new Stopwatch(outcome.spent);
  const results = await Promise.allSettled(pushes);
  watch.book('push');
  const answers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const failed = results.find((result) => result.status === 'rejected');
  if (answers.length === 0) outcome.status = 'lost';
  else if (isReplay || answers.some(({ repeat }) => repeat)) outcome.status = 'replayed';
  if (failed) return { ...outcome, error: toPortable(failed.reason) };
  return {
    ...outcome,
    pushSeconds: watch.spent.push,
    staleness: Math.max(...answers.map(({ staleness }) => staleness)),
    clusterRecords: Math.min(...answers.map(({ records }) => records)),
  };
}
