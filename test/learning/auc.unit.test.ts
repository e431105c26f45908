import { expect, test } from 'vitest';
import { Tally } from '../../src/learning/evaluation/tally.js';
import { RollingWindow } from '../../src/learning/evaluation/window.js';
import { exactAuc, seededRandom } from '../support/statistics.js';

function simulate(count, base, spread, round = (logit) => logit) {
  const random = seededRandom(7);
  const scores = new Float32Array(3 * count);
  for (let row = 0; row < count; row++) {
    const logit = base + spread * (random() + random() + random() - 1.5) * 2;
    scores.set([round(logit), Number(random() < 1 / (1 + Math.exp(-logit))), 1], 3 * row);
  }
  return scores;
}

const column = (scores, at) => scores.filter((_, index) => index % 3 === at);

function figuresOf(scores, loss = 'logistic') {
  const tally = new Tally(loss);
  tally.add(Float32Array.from(scores));
  return tally.figures();
}

test.each([
  ['balanced classes', simulate(200_000, 0, 1.5)],
  ['a 0.2% positive rate', simulate(500_000, -6.7, 1)],
  ['few distinct scores, so mostly ties', simulate(200_000, -1, 1.5, Math.round)],
  ['ties at a 0.2% positive rate', simulate(500_000, -6.7, 1, (logit) => Math.round(2 * logit) / 2)],
  ['a model that hardly separates the classes', simulate(200_000, -1.2, 0.03)],
  ['a far too confident model', simulate(200_000, 0, 1, (logit) => 30 * logit)],
])('the binned AUC is within 0.001 of the exact one: %s', (_, scores) => {
  expect(Math.abs(figuresOf(scores).auc - exactAuc(column(scores, 0), column(scores, 1)))).toBeLessThan(0.001);
});

test('the figures match a case worked by hand, with weights', () => {
  // Predictions 3/4, 1/2, 1/2 and 1/4; labels 1, 1, 0, 0; the last row weighs 2.
  const third = Math.log(3);
  const figures = figuresOf([third, 1, 1, 0, 1, 1, 0, 0, 1, -third, 0, 2]);
  const logloss = (3 * Math.log(4 / 3) + 2 * Math.log(2)) / 5;
  expect(figures.auc).toBeCloseTo(5.5 / 6, 9);
  expect(figures.logloss).toBeCloseTo(logloss, 6);
  expect(figures.normalizedEntropy).toBeCloseTo(logloss / -(0.4 * Math.log(0.4) + 0.6 * Math.log(0.6)), 6);
  expect(figures.calibration).toBeCloseTo(2.25 / 2, 6);
  expect(figuresOf([1, 2, 1, 5, 3, 3], 'squared').rmse).toBeCloseTo(Math.sqrt(13 / 4), 9);
});

test('a figure that is undefined is absent', () => {
  expect(figuresOf([0.3, 1, 1, 0.7, 1, 1])).not.toHaveProperty('auc');
  expect(figuresOf([0.3, 0, 1])).not.toHaveProperty('calibration');
  expect(figuresOf([])).toEqual({ examples: 0, positives: 0 });
});

test('the window holds the latest examples, and the cumulative figures hold all', () => {
  const scores = simulate(10_730, -1, 1.5);
  const window = new RollingWindow('logistic', 2000);
  for (let row = 0; row < 10_730; row += 370) window.add(scores.subarray(3 * row, 3 * (row + 370)));
  const { rolling, cumulative } = new RollingWindow(
    'logistic',
    2000,
    JSON.parse(JSON.stringify(window.save())),
  ).quality();
  expect(rolling.examples).toBe(1930);
  expect(rolling.auc).toBeCloseTo(figuresOf(scores.subarray(3 * (10_730 - 1930))).auc, 12);
  expect(cumulative.examples).toBe(10_730);
  expect(cumulative.auc).toBeCloseTo(figuresOf(scores).auc, 12);
});

test('the area under the ROC curve is the exact AUC, and the calibration curve is that of sorted tenths', () => {
  const random = seededRandom(1);
  const rate = (margin) => 1 / (1 + Math.exp(-margin));
  const margins = Array.from({ length: 20_000 }, () => 9 * random() - 6.5).sort((a, b) => a - b);
  const labels = margins.map((margin) => Number(random() < rate(margin / 2)));
  const tally = new Tally('logistic');
  tally.add(Float32Array.from(margins.flatMap((margin, at) => [margin, labels[at], 1])));
  const { roc, calibration } = tally.curves();
  const area = roc.slice(1).reduce((sum, [x, y], at) => sum + ((x - roc[at][0]) * (y + roc[at][1])) / 2, 0);
  expect(area).toBeCloseTo(exactAuc(margins, labels), 3);
  expect(calibration).toHaveLength(10);
  for (const [tenth, [predicted, observed]] of calibration.entries()) {
    const mean = (values) => values.slice(2000 * tenth, 2000 * (tenth + 1)).reduce((a, b) => a + b) / 2000;
    expect(predicted / mean(margins.map(rate))).toBeCloseTo(1, 1);
    expect(observed).toBeCloseTo(mean(labels), 2);
  }
});
