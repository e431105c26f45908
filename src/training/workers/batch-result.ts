import { type PortableError, toPortable } from '../../base/errors.js';
import type { Annotations } from '../../learning/evaluation/breakdown.js';
import type { Pushed } from '../../parameter-server/rpc/generated/shard.js';
import type { Rows } from '../../records/features/rows.js';
import type { Reason } from '../../records/rejection.js';
import type { Findings } from './data-profile.js';

export const PHASES = ['reading', 'gradients', 'localUpdates', 'pull', 'push', 'waiting'] as const;
/** The seconds that a worker spent in each phase. */
export type PhaseSeconds = Record<(typeof PHASES)[number], number>;

export const zeroPhaseSeconds = (): PhaseSeconds => ({
  reading: 0,
  gradients: 0,
  localUpdates: 0,
  pull: 0,
  push: 0,
  waiting: 0,
});

/** Splits a worker's time into phases. */
export class Stopwatch {
  private mark = performance.now();

  constructor(readonly spent: PhaseSeconds = zeroPhaseSeconds()) {}

  /** Adds the time since the previous lap to a phase. Without a phase, that time is discarded. */
  lap(phase?: keyof PhaseSeconds): void {
    const now = performance.now();
    if (phase) this.spent[phase] += (now - this.mark) / 1000;
    this.mark = now;
  }
}

/** The result of one batch, or of one part of a batch that was too wide to learn at once. */
export interface BatchResult {
  /**
   * - `new`: a shard applied the rows, and no shard had them before.
   * - `replayed`: some shard already had the rows.
   * - `lost`: no shard is known to have the rows, so they will be read again.
   * - `pending`: the rows are in a push that has not been sent yet, and get another result then.
   */
  status: 'new' | 'replayed' | 'lost' | 'pending';
  epoch: number;
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Reason[];
  /** For each row: the champion's margin before learning, the label and the weight. */
  scores: Float32Array;
  /** The same by the weights as pulled, if `scores` are a backtest's local ones and the served weights are judged. */
  pulledScores?: Float32Array;
  /** In a backtest, the share by which the weights as pulled have lately raised the loss. */
  lagShare?: number;
  /** The scores of every model, if there are several and the rows are only scored. */
  allScores?: Float32Array[];
  /** The rows that were learned from an early label. They count as examples once their labels are complete. */
  earlyRows?: number;
  /** The scores of those rows against their early labels. `seed` stands for the delays that define such a label. */
  early?: { seed: number; scores: Float32Array };
  /** If some scores were made at an early release, a time before all of those, in epoch milliseconds. */
  scoredAt?: number;
  /** Under softmax, each row's class, which `scores` do not hold. */
  classes?: Float64Array;
  predictions?: string;
  /** The figures of a user's own model, if the rows are only scored. */
  custom?: Record<string, number>;
  /** Set with a baseline or segments, unless the rows have been scored before. */
  annotations?: Annotations;
  newColumns: string[];
  findings?: Findings;
  spent?: PhaseSeconds;
  pullSeconds?: number;
  pushSeconds?: number;
  staleness?: number;
  concurrency?: number;
  /** The records that every shard has applied, from all trainers. */
  clusterRecords?: number;
  /** Whether the pending push that holds this batch should take no more. */
  isFull?: boolean;
  /** Whether the push missed its round, and was sent again. */
  wasLate?: boolean;
  error?: PortableError;
}

export function emptyResult(status: BatchResult['status'], epoch: number): BatchResult {
  const counts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0 };
  return { status, epoch, ...counts, rejected: [], scores: new Float32Array(0), newColumns: [] };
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

/** Completes a result with every shard's answer to its push. */
export async function completeWithPushes(
  result: BatchResult,
  pushes: Promise<Pushed>[],
  isReplay: boolean,
): Promise<BatchResult> {
  const stopwatch = new Stopwatch(result.spent);
  const settled = await Promise.allSettled(pushes);
  stopwatch.lap('push');
  const answers = settled.flatMap((push) => (push.status === 'fulfilled' ? [push.value] : []));
  const failed = settled.find((push) => push.status === 'rejected');
  if (answers.length === 0) result.status = 'lost';
  else if (isReplay || answers.some(({ repeat }) => repeat)) result.status = 'replayed';
  if (failed) return { ...result, error: toPortable(failed.reason) };
  return {
    ...result,
    pushSeconds: stopwatch.spent.push,
    staleness: Math.max(...answers.map(({ staleness }) => staleness)),
    clusterRecords: Math.min(...answers.map(({ records }) => records)),
  };
}
