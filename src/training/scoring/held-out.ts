import { defer, finalize, mergeAll, mergeMap } from 'rxjs';
import { fromPortable } from '../../base/errors.js';
import { EvaluationTally } from '../../learning/evaluation/evaluation.js';
import { type Figures, Tally } from '../../learning/evaluation/tally.js';
import type { ModelSpec } from '../../records/spec.js';
import { Credit } from '../../records/stream/credit.js';
import type { FileSet } from '../../records/stream/file-set.js';
import { Rejections } from '../input/rejections/rejections.js';
import type { ThreadPool } from '../workers/pool.js';
import { batchesToScore, checkTestData } from './scoring.js';
import type { TestOptions, TestResult } from './test-figures.js';

export interface HeldOutResult extends TestResult {
  /** The figures of each model, in the order of the model set. The list is empty if there is only one model. */
  models: Figures[];
}

/** Scores held-out files on workers that have been told not to learn. */
export async function scoreHeldOut(
  source: FileSet,
  spec: ModelSpec,
  pool: ThreadPool,
  { plan, maxRejectedShare, log }: TestOptions,
): Promise<HeldOutResult> {
  const tally = new EvaluationTally(spec.loss, plan);
  const tallies: Tally[] = [];
  const rejections = new Rejections(log);
  const { signal } = new AbortController();
  let rejected = 0;
  const sums = new Map<string, number>();
  pool.onRejected = (records) => rejections.take(records);
  await defer(() => new Credit(32 << 20).admit(batchesToScore(source, spec, pool.size, signal), signal))
    .pipe(
      mergeMap(({ batch, release }) => defer(() => pool.process(batch)).pipe(finalize(release))),
      mergeAll(),
    )
    .forEach((result) => {
      if (result.error) throw fromPortable(result.error);
      tally.add(result.scores, result.annotations);
      for (const [model, scores] of result.allScores?.entries() ?? []) {
        tallies[model] ??= new Tally(spec.loss);
        tallies[model].add(scores);
      }
      for (const [name, mean] of Object.entries(result.custom ?? {}))
        sums.set(name, (sums.get(name) ?? 0) + mean * result.examples);
      rejected += result.rejected.length;
    });
  checkTestData(rejections, rejected, tally.examples, maxRejectedShare);
  const custom = Object.fromEntries([...sums].map(([name, sum]) => [name, sum / tally.examples]));
  const evaluation = tally.evaluation();
  if (sums.size > 0) evaluation.figures.custom = custom;
  return { evaluation, rejected, models: tallies.map((one) => one.figures()) };
}
