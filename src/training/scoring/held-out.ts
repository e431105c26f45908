import { defer, finalize, mergeMap } from 'rxjs';
import { failure, fromPortable } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { type Figures, Tally } from '../../learning/evaluation/tally.js';
import type { ModelSpec } from '../../records/spec.js';
import { Credit } from '../../records/stream/credit.js';
import type { FileSet } from '../../records/stream/file-set.js';
import { Rejections } from '../rejections/rejections.js';
import type { ThreadPool } from '../workers/pool.js';
import { batchesToScore } from './scoring.js';

export interface Tested {
  champion: Figures & { rejected: number };
  /** In the order of the lineup, where there are several. */
  models: Figures[];
}

/** Scores held-out files on workers that have been told not to learn. */
export async function scoreHeldOut(
  source: FileSet,
  spec: ModelSpec,
  pool: ThreadPool,
  maxRejectedShare: number | undefined,
  log: Log,
): Promise<Tested> {
  const tally = new Tally(spec.loss);
  const tallies: Tally[] = [];
  const rejections = new Rejections(log);
  const { signal } = new AbortController();
  let rejected = 0;
  const sums = new Map<string, number>();
  pool.onRejected = (records) => rejections.take(records);
  await defer(() => new Credit(32 << 20).admit(batchesToScore(source, spec, pool.size, signal), signal))
    .pipe(
      mergeMap(({ batch, release }) => defer(() => pool.process(batch)).pipe(finalize(release))),
      mergeMap((outcomes) => outcomes),
    )
    .forEach((outcome) => {
      if (outcome.error) throw fromPortable(outcome.error);
      tally.add(outcome.scores);
      for (const [model, scores] of outcome.allScores?.entries() ?? []) {
        tallies[model] ??= new Tally(spec.loss);
        tallies[model].add(scores);
      }
      for (const [name, mean] of Object.entries(outcome.custom ?? {}))
        sums.set(name, (sums.get(name) ?? 0) + mean * outcome.examples);
      rejected += outcome.rejected.length;
    });
  rejections.judge(rejected, rejected + tally.examples, maxRejectedShare);
  if (tally.examples === 0)
    throw failure('The test data has no labelled row. Give a file with labels, or use "freshet predict".');
  const custom = Object.fromEntries([...sums].map(([name, sum]) => [name, sum / tally.examples]));
  const champion = { ...tally.figures(), ...(sums.size > 0 && { custom }), rejected };
  return { champion, models: tallies.map((one) => one.figures()) };
}
