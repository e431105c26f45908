import { expect, test } from 'vitest';
import '../../../../src/app/components.js';
import { parsePipeline } from '../../../../src/app/settings/parse.js';
import { Sampler } from '../../../../src/extensions/data-health/training/sampler.js';
import { ShadowEvaluation } from '../../../../src/extensions/guard/shadow-evaluation.js';
import { OpenWindows } from '../../../../src/extensions/label-join/early/file-stages.js';
import { earlyScores } from '../../../../src/extensions/label-join/early/requests.js';
import { JoinSection } from '../../../../src/extensions/label-join/early/section.js';
import { SilenceWatch } from '../../../../src/extensions/label-join/early/silence.js';
import { Stage } from '../../../../src/records/early-labels.js';
import { EarlyExamples } from '../../../../src/training/solvers/window/early-examples.js';
import { RecordWindow } from '../../../../src/training/solvers/window/record-window.js';
import { WindowFolder } from '../../../../src/training/solvers/window/window-folder.js';
import { scoresOfEarlyRows } from '../../../../src/training/workers/early/early-scores.js';
import { HeldScores } from '../../../../src/training/workers/early/held-scores.js';
import { modelInProcess, recordsOf } from '../../../models/support.js';
import { scratch } from '../../../support/cli.js';

test.each([
  [{ learnAfter: '1d' }, {}, /learnAfter: must be shorter than outcomes.wait/],
  [{}, { loss: 'hinge' }, /learnAfter: needs a loss that predicts a mean/],
  [{ value: 'amount' }, { loss: 'quantile' }, /learnAfter: needs a loss that predicts a mean/],
  [{}, { type: 'darlin' }, /learnAfter: darlin takes only complete labels/],
])('%j with the model %j is refused', (more, model, message) => {
  const outcomes = { source: { files: ['b'] }, key: 'id', time: 'ts', wait: '1d', learnAfter: '15m', ...more };
  expect(() => parsePipeline({ source: { files: ['a'] }, outcomes, model }, 'the test')).toThrow(message);
});

test('a shard lets an example be learned early or at the end of its window, and not both', () => {
  const section = new JoinSection(0);
  const early = 'early labels of t/0';
  const conflictsOf = (partition, start, end, isFollowUp?) =>
    section.answer({ commits: [{ partition, start, end, isFollowUp, outcomeEnds: [0] }], durable: [] }).length;
  expect(conflictsOf('t/0', 0, 10, false)).toBe(0);
  expect(conflictsOf(early, 5, 20)).toBe(1);
  expect(conflictsOf(early, 10, 20)).toBe(0);
  expect(conflictsOf('t/0', 10, 15, false)).toBe(1);
  expect(conflictsOf('t/0', 10, 15, true)).toBe(0);
  // This is a replay.
  expect(conflictsOf(early, 10, 20)).toBe(0);
  section.onPartitionPlaced('t/0');
  expect(section.of(early)).toEqual([]);
});

test.each([
  ['outcomes that match nothing', 1, { first: 299, count: 702 }],
  ['no outcomes', 0, { first: -1, count: 0 }],
])('a long run of early negatives with %s', (_, outcomesPerMs, expected) => {
  const watch = new SilenceWatch(
    { timesBetween: (from, until) => new Float64Array(outcomesPerMs * (until - from)) },
    1000,
  );
  const screen = (labels) => {
    const early = Float64Array.from(labels);
    watch.screen(labels, (record) => record, early);
    return [...early].map(Number.isNaN);
  };
  const usual = Uint8Array.from({ length: 200 }, (_, record) => Number(record % 10 === 9));
  expect(screen(usual)).not.toContain(true);
  // 30 positives are missing after 300 examples, and complete labels take over after the window of 1000 ms.
  const dropped = screen(new Uint8Array(1500));
  expect({ first: dropped.indexOf(true), count: dropped.filter(Boolean).length }).toEqual(expected);
  expect(screen(usual)).not.toContain(true);
});

test('open windows in files are learned as they stand, with a warning, while nothing is known of the delays', async () => {
  const windows = new OpenWindows({ seed: 1 }, undefined);
  const early = { stages: Uint8Array.of(Stage.complete, Stage.open) };
  await windows.decide({ labels: Uint8Array.of(1, 0), early, epoch: 0 });
  expect([...early.stages]).toEqual([Stage.complete, Stage.takenAsComplete]);
  const warnings = [];
  windows.report({ warn: (_, fields) => warnings.push(fields) });
  expect(warnings).toEqual([{ examples: 1 }]);
});

test('a follow-up gets the early label that was learned, even if an earlier outcome has arrived since', async () => {
  const held = new HeldScores(earlyScores(undefined), [0]);
  const batchWith = (stage, labels) => ({
    ranges: [{ partition: 't/0', firstRecord: 0 }],
    offsets: Float64Array.of(7, 8),
    places: new Float64Array(2),
    early: { stages: Uint8Array.of(stage, stage), labels: Float64Array.from(labels) },
  });
  await held.hold(batchWith(Stage.early, [0, 0]), [0], [Float32Array.of(-2)]);
  const followUps = batchWith(Stage.followUp, [1, 1]);
  expect([...(await held.recall(followUps, [0, 1])).margins[0]]).toEqual([-2, Number.NaN]);
  expect([...followUps.early.labels]).toEqual([0, 1]);
});

test.each([
  ['before', 1, undefined],
  ['after', Number.MAX_SAFE_INTEGER, 1],
])('a follow-up that was scored %s the hold began', async (_, scoredAt, weight) => {
  const records = recordsOf(['1 0:1:1', '0 0:2:1']);
  const { spec, store } = await modelInProcess({}, records);
  const shadow = new ShadowEvaluation(spec, { pull: async ([keys]) => [store.pull(keys)] }, {}, 10);
  const batch = { ...records, epoch: 0, early: { stages: Uint8Array.of(Stage.followUp, Stage.early) } };
  await shadow.take(batch)([{ scores: Float32Array.of(0, 1, 1), scoredAt }]);
  // The early row never counts, since its label is not complete.
  expect(shadow.latest()?.snapshot.weight).toBe(weight);
});

const COUNT = 400;
const LAYOUT = { format: 'json' };

test('a refit window takes each example once, with a weighted label whose mean is that of the whole window', async () => {
  const { spec } = await modelInProcess({}, recordsOf(['{"label":1,"ad":"a"}', '{"label":0,"ad":"b"}'], LAYOUT));
  const examples = new EarlyExamples(spec, {});
  const window = new RecordWindow(10_000, 1 << 20);
  /** Two examples in five convert, and half of those convert early. */
  async function release(stage, firstOffset, margin) {
    const kept = [...Array(COUNT).keys()];
    const early = {
      seed: 1,
      stages: new Uint8Array(COUNT).fill(stage),
      labels: Float64Array.from(kept, (at) => Number(at % 5 < 1)),
    };
    const labels = Uint8Array.from(kept, (at) => Number(at % 5 < (stage === Stage.early ? 1 : 2)));
    const batch = {
      ...recordsOf(
        kept.map(() => '{"ad":"a"}'),
        LAYOUT,
      ),
      labels,
      early,
      ranges: [{ partition: 't/0', firstRecord: 0 }],
      offsets: Float64Array.from(kept, (at) => firstOffset + at),
      places: new Float64Array(COUNT),
    };
    const scores = Float32Array.from(kept.flatMap((at) => [margin, labels[at], 1]));
    const taken = await examples.take(batch, { counts: {}, kept, parts: [{ scores }] });
    window.add(taken.records, taken.kept);
    const [reported, label] = taken.parts[0].scores;
    const first = Number.isNaN(label) ? undefined : reported;
    return [taken.counts.examples, taken.counts.positives, taken.kept.length, first];
  }
  expect(await release(Stage.complete, 0, -1)).toEqual([COUNT, 160, COUNT, -1]);
  expect(await release(Stage.early, COUNT, -2)).toEqual([0, 0, COUNT, undefined]);
  expect(await release(Stage.followUp, COUNT, -3)).toEqual([COUNT, 160, 0, -2]);

  const folder = new WindowFolder(scratch()('window'));
  await folder.save({}, window.chunks);
  const [{ labelValues, labelWeights }] = new RecordWindow(10_000, 1 << 20, (await folder.load()).chunks).snapshot();
  const weights = labelWeights.subarray(COUNT);
  const weighted = weights.reduce((sum, weight, at) => sum + weight * labelValues[COUNT + at], 0);
  expect(weighted / weights.reduce((sum, weight) => sum + weight)).toBeCloseTo(0.4, 1);
});

test.each([
  ['logistic', (margin) => 1 / (1 + Math.exp(-margin))],
  ['poisson', Math.exp],
  ['squared', (margin) => margin],
])('under %s loss, an early label is scored against its share of the prediction', (loss, predictionOf) => {
  const margins = Float32Array.of(-20, -1, 0, 3, 20, 1);
  const staged = {
    labels: [0, 1, 0, 1, 0, 0],
    weights: [1, 1, 2, 1, 1, 1],
    shareOf: () => 0.3,
    hasEarlyLabel: (row) => row < 5,
  };
  const scores = scoresOfEarlyRows(staged, [0, 1, 2, 3, 4, 5], margins, loss);
  expect(scores.length).toBe(15);
  for (const row of [0, 1, 2, 3, 4]) {
    const [margin, ...rest] = scores.subarray(3 * row, 3 * row + 3);
    expect(predictionOf(margin)).toSatisfy(
      (value) => Math.abs(value - 0.3 * predictionOf(margins[row])) <= 1e-5 * Math.abs(value),
    );
    expect(rest).toEqual([staged.labels[row], staged.weights[row]]);
  }
});

test('data health samples an example at its first release only', () => {
  const sampler = new Sampler({ expectedRecords: undefined, isStream: false, log: {}, onPart() {} });
  const early = { stages: Uint8Array.of(Stage.complete, Stage.followUp, Stage.early) };
  const { records } = sampler.draw({ ...recordsOf(['a', 'b', 'c']), early });
  expect(Buffer.from(records.bytes).toString().split('\n', 2)).toEqual(['a', 'c']);
  expect(records.count).toBe(2);
});
