import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { breachOf, isDataHealthy } from '../../../src/extensions/guard/bounds.js';
import { DriftDetector } from '../../../src/extensions/guard/drift.js';
import {
  addSums,
  emptySums,
  lossVariance,
  meanLoss,
  SumsWindow,
  sumsOf,
} from '../../../src/learning/evaluation/sums.js';
import { Tally } from '../../../src/learning/evaluation/tally.js';
import { keptName, keptTimes, timesToRetain } from '../../../src/parameter-server/checkpoints/history-policy.js';
import { seededRandom } from '../../support/statistics.js';

const HOUR = 3_600_000;

/** Scores of a calibrated model around a logit, whose labels `spoil` may change. */
function scored(random, count, logit, corrupt = (label) => label) {
  const scores = new Float32Array(3 * count);
  for (let at = 0; at < scores.length; at += 3) {
    scores[at] = logit + 3 * (random() - 0.5);
    scores[at + 1] = corrupt(Number(random() < 1 / (1 + Math.exp(-scores[at]))));
    scores[at + 2] = 1;
  }
  return sumsOf('logistic', scores);
}

test('the guard’s loss is the one that the metrics report, and its variance matches a worked example', () => {
  const scores = Float32Array.of(2, 1, 1, 0.5, 0, 3, 7, Number.NaN, 1, 0.25, 1, 2);
  for (const loss of ['logistic', 'squared', 'hinge', 'squaredHinge', 'softmax']) {
    const tally = new Tally(loss);
    tally.add(scores);
    const { logloss, hinge, rmse } = tally.figures();
    expect(meanLoss(sumsOf(loss, scores)), loss).toBeCloseTo(logloss ?? hinge ?? rmse ** 2, 9);
  }
  // Squared errors of 1 and 9, with weights 3 and 1, have a mean of 3.
  expect(lossVariance(sumsOf('squared', Float32Array.of(1, 0, 3, 3, 0, 1)))).toBeCloseTo((9 * 4 + 36) / 16, 9);
});

test.for([-1.5, -7])('around a logit of %d, chance breaks no tight bound and is no drift; a flip is both', (logit) => {
  const random = seededRandom(3);
  const window = new SumsWindow(10_000);
  const detector = new DriftDetector('logistic', 15);
  const bounds = { maxLossRise: 0.05, maxCalibration: 1.1, maxRateChange: 1.1, usual: scored(random, 100_000, logit) };
  const alarms = (rows, corrupt?) => {
    const found = new Set();
    for (let row = 0; row < rows; row += 500) {
      const sums = scored(random, 500, logit, corrupt);
      window.add(sums);
      if (detector.add(sums)) found.add('drift');
      if (window.isFull && breachOf(window.total(), bounds)) found.add('breach');
    }
    return [...found].sort();
  };
  expect(alarms(200_000)).toEqual([]);
  expect(alarms(5000, (label) => 1 - label)).toEqual(['breach', 'drift']);
});

test('each bound breaks on its own side, even with no positive at all', () => {
  const random = seededRandom(4);
  const [usual, none, all] = [undefined, () => 0, () => 1].map((corrupt) => scored(random, 5000, -1.5, corrupt));
  const broken = (sums) =>
    Object.entries({ maxLoss: 0.6, maxLossRise: 0.2, maxCalibration: 1.5, maxRateChange: 1.5 })
      .filter(([name, bound]) => breachOf(sums, { [name]: bound, usual })?.endsWith(`guard.${name}`))
      .map(([name]) => name);
  expect(broken(usual)).toEqual([]);
  expect(broken(none)).toEqual(['maxCalibration', 'maxRateChange']);
  expect(broken(all)).toEqual(['maxLoss', 'maxLossRise', 'maxCalibration', 'maxRateChange']);
});

test('balanced labels that are flipped, shuffled or constant do not pass for drift, and noisier ones do', () => {
  const random = seededRandom(5);
  const bounds = { maxLossRise: 0.05, usual: scored(random, 5000, 0) };
  const coin = () => Number(random() < 0.5);
  const corruptions = [(label) => 1 - label, coin, () => 1, (label) => (random() < 0.4 ? coin() : label)];
  const verdicts = corruptions.map((corrupt) => isDataHealthy(scored(random, 5000, 0, corrupt), bounds, 'logistic'));
  expect(verdicts).toEqual([false, false, false, true]);
});

test('a window keeps its latest examples and returns the rest', () => {
  const property = fc.property(fc.array(fc.integer({ min: 0, max: 3000 }), { maxLength: 60 }), (counts) => {
    const window = new SumsWindow(1000);
    const retired = emptySums();
    for (const examples of counts) for (const left of window.add({ ...emptySums(), examples })) addSums(retired, left);
    const all = counts.reduce((sum, count) => sum + count, 0);
    const held = window.total().examples;
    expect(held + retired.examples).toBe(all);
    expect(held).toBeGreaterThanOrEqual(Math.min(all, 1000));
    expect(held).toBeLessThan(1050 + Math.max(0, ...counts));
  });
  fc.assert(property, { seed: 1 });
});

test('ten days of checkpoints, thinned as they come, leave the latest, the hours’ first and the days’ first', () => {
  const start = Date.parse('2026-03-01T00:10:00Z');
  let names = ['notes.txt', '2026-13-01T00-00-00.000Z.bin'];
  for (let time = start; time < start + 240 * HOUR; time += HOUR / 3) {
    const times = keptTimes([keptName(time), ...names]);
    names = [...timesToRetain(times, { latest: 2, hourly: 3, daily: 2 })].map(keptName);
  }
  expect(names.sort().map((name) => name.slice(8, 16))).toEqual([
    '09T00-10',
    '10T00-10',
    '10T21-10',
    '10T22-10',
    '10T23-10',
    '10T23-30',
    '10T23-50',
  ]);
  expect(timesToRetain([start], { latest: 0, hourly: 0, daily: 0 }).size).toBe(0);
});

test.for([
  [{ guard: {}, model: { type: 'gbdt' } }, /guard: is for models that learn online/],
  [{ guard: { maxCalibration: 2 }, model: { loss: 'hinge' } }, /maxCalibration: needs/],
  [{ guard: { maxRateChange: 2 }, model: { classes: ['a', 'b'] } }, /maxRateChange: classes/],
  [{ guard: { maxCalibration: 0.9 } }, /guard.maxCalibration/],
  [{ state: { history: {} } }, /state.history: needs state.dir/],
])('%j is refused', ([settings, message]) => {
  expect(() => parsePipeline({ source: { simulate: {} }, ...settings }, 'a test')).toThrow(message);
});
