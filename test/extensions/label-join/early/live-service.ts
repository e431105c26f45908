// One worker and one shard in this thread, which get each click's releases at the times that a live join would.
import '../../../../src/app/components.js';
import { earlyScores } from '../../../../src/extensions/label-join/early/requests.js';
import { hasLanes } from '../../../../src/learning/optimizers/optimizer-type.js';
import { Stage } from '../../../../src/records/early-labels.js';
import { EarlyLearner } from '../../../../src/training/workers/early/early-learner.js';
import { Passes } from '../../../../src/training/workers/passes.js';
import { BatchWorkspace } from '../../../../src/training/workers/workspace.js';
import { modelInProcess, recordsOf } from '../../../models/support.js';
import { convertsWithin, LEARN_AFTER, MINUTE, WAIT } from './delays.js';

const STEP = 5 * MINUTE;
const POSITIVES_TO_START = 100;

/**
 * Returns two maps from a click to a prediction: the one `served` when it happened, and the one `reported` for it. With
 * `learnAfter: null` the service waits. With `hasValues` a label is the amount, and not yes or no.
 */
export async function runLive(clicks, { model = {}, learnAfter = LEARN_AFTER, wait = WAIT, hasValues = false } = {}) {
  const labelOf = (click, limit) => convertsWithin(click, limit) * (hasValues ? click.amount : 1);
  const columns = Object.keys(clicks[0].record).filter((name) => name !== 'id' && name !== 'ts');
  const layout = { format: 'csv', delimiter: ',', columns: ['label', ...columns] };
  const lineOf = (click, label = 0) => [label, ...columns.map((name) => click.record[name])].join();
  const sample = clicks.slice(0, 2000).map((click) => lineOf(click, labelOf(click, wait)));
  const settings = { optimizer: { type: 'auto' }, ...model };
  const { spec, optimizer, store, score, batch } = await modelInProcess(settings, recordsOf(sample, layout));
  const workspace = new BatchWorkspace([spec], {});
  workspace.useLanes([hasLanes(optimizer)]);
  const task = { spec, optimizer, passes: new Passes([{ spec, optimizer, localPass: !spec.module }], undefined) };
  const learner = new EarlyLearner(earlyScores(undefined));
  const served = new Map();
  const reported = new Map();

  async function release(first, end, stage) {
    const some = clicks.slice(first, end);
    if (some.length === 0) return;
    const earlyLabels = Float64Array.from(some, (click) => labelOf(click, learnAfter));
    const lines = some.map((click) => lineOf(click, labelOf(click, stage === Stage.early ? learnAfter : wait)));
    const records = {
      ...recordsOf(lines, layout),
      early: { seed: 1, stages: new Uint8Array(some.length).fill(stage), labels: earlyLabels },
      ranges: [{ partition: 'clicks', firstRecord: 0 }],
      offsets: Float64Array.from(some, (_, index) => first + index),
      places: new Float64Array(some.length),
      epoch: 0,
    };
    const parsed = workspace.read(records, 0, 1, undefined, true);
    const steps = await learner.begin(task, workspace, records);
    const weights = [[store.pullForLearning(steps.keys[0][0])]];
    const passed = steps.run(workspace, { weights, blends: [store.blend], concurrency: 1, champion: 0 }, records);
    await steps.report(passed, parsed, 0);
    const [[{ keys, values, counts }]] = passed.updates;
    const [own] = workspace.batches;
    store.push(keys, values, counts);
    if (store.blend) store.pushBlend(own.blend);
    for (let row = 0; row < own.rows.count; row++) reported.set(some[row], own.prediction(row));
  }

  const endAt = (from, time) => {
    let end = from;
    while (end < clicks.length && clicks[end].ts < time) end++;
    return end;
  };
  let arrived = 0;
  let learned = 0;
  let completed = 0;
  let positives = 0;
  for (let now = clicks[0].ts + STEP; arrived < clicks.length; now += STEP) {
    const fresh = clicks.slice(arrived, endAt(arrived, now));
    if (fresh.length > 0)
      score(
        recordsOf(
          fresh.map((click) => lineOf(click)),
          layout,
        ),
      );
    for (const [row, click] of fresh.entries()) served.set(click, batch.prediction(row));
    arrived += fresh.length;

    const closed = endAt(completed, now - wait);
    await release(completed, Math.min(closed, learned), Stage.followUp);
    await release(learned, closed, Stage.complete);
    positives += clicks.slice(completed, closed).filter((click) => convertsWithin(click, wait)).length;
    completed = closed;
    learned = Math.max(learned, closed);
    if (learnAfter === null || positives < POSITIVES_TO_START) continue;
    for (const ripe = endAt(learned, now - learnAfter); learned < ripe; learned = Math.min(ripe, learned + 200))
      await release(learned, Math.min(ripe, learned + 200), Stage.early);
  }
  return { served, reported };
}

export async function servedBy(clicks, options?) {
  const { served } = await runLive(clicks, options);
  return (click) => served.get(click);
}
