import { expect, test } from 'vitest';
import { Evidence } from '../../../src/parameter-server/settling/evidence.js';
import { drawsOf } from '../../training/late-columns/support.js';

const logit = (chance) => Math.log(chance / (1 - chance));

/** Feeds rows of [score, label] until the wait may end, and returns the progress at that point. */
function run(loss, earlierExamples, rowAt) {
  let evidence = new Evidence(loss, earlierExamples);
  for (let seen = 0; ; seen += 500) {
    const progress = evidence.progress();
    if (progress.awaiting === 'nothing' || progress.isOverdue) return progress;
    const scores = new Float32Array(1500).fill(1);
    for (let row = 0; row < 500; row++) scores.set(rowAt(seen + row), 3 * row);
    evidence.add(scores, 500);
    evidence = new Evidence(loss, earlierExamples, JSON.parse(JSON.stringify(evidence.save())));
  }
}

test.each([
  [0.25, 20_000],
  [0.02, 150_000],
])(
  'at a rate of %s, the wait lasts until an error that decays over %s examples has nearly gone',
  (rate, timeConstant) => {
    const errorAt = (seen) => 0.2 * Math.exp(-seen / timeConstant);
    for (const seed of [1, 2, 3]) {
      const { flip } = drawsOf(seed);
      const progress = run('logistic', 1e9, (seen) => [logit(rate * (1 + errorAt(seen))), flip(rate)]);
      expect(progress.awaiting).toBe('nothing');
      expect(errorAt(progress.examples)).toBeLessThan(0.06);
      expect(progress.examples).toBeLessThan(6 * timeConstant);
    }
  },
);

test.each([1000, 0, -50])('a regression around %s is judged against the spread of its labels', (mean) => {
  const { normal } = drawsOf(1);
  const biasAt = (seen) => 5 * Math.exp(-seen / 10_000);
  const progress = run('squared', 1e9, (seen) => [mean + biasAt(seen), mean + 10 * normal()]);
  expect(progress.awaiting).toBe('nothing');
  expect(biasAt(progress.examples)).toBeLessThan(0.6);
});

test('a model whose mean is right waits while its loss falls', () => {
  const { normal } = drawsOf(1);
  const progress = run('squared', 1e9, (seen) => [Math.max(0, 4 - seen / 10_000) * normal(), normal()]);
  expect(progress.awaiting).toBe('nothing');
  expect(progress.examples).toBeGreaterThan(35_000);
});

test('softmax is judged by its loss alone', () => {
  const { uniform } = drawsOf(1);
  const progress = run('softmax', 1e9, (seen) => [Math.max(1, 3 - seen / 5000) * 2 * uniform(), 2]);
  expect(progress).toMatchObject({ awaiting: 'nothing', calibration: undefined });
  expect(progress.examples).toBeGreaterThan(10_000);
});

test('without a positive label, the wait ends after as many examples as the former model had', () => {
  expect(run('logistic', 30_000, () => [-7, 0])).toMatchObject({ examples: 30_000, awaiting: 'examples' });
});

test('a trickle of examples ends the wait after a day, and an idle week does not', () => {
  const evidence = new Evidence('logistic', 1e9);
  const add = (time) => evidence.add(Float32Array.of(-7, 0, 1), 1, time);
  const week = 7 * 86_400_000;
  add(0);
  for (let minute = 0; minute < 1439; minute++) add(week + 60_000 * minute);
  expect(evidence.progress().isOverdue).toBe(false);
  add(week + 60_000 * 1439);
  expect(evidence.progress().isOverdue).toBe(true);
});
