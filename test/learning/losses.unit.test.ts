import { describe, expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { meanLoss, sumsOf } from '../../src/learning/evaluation/sums.js';
import { Tally } from '../../src/learning/evaluation/tally.js';
import { leafQuantiles } from '../../src/models/gbdt/solver/leaf-quantiles.js';
import { modelInProcess, randomFrom, recordsOf } from '../models/support.js';
import { LABELS, regressionRows } from './regression-data.js';

const vwRecords = (lines) => recordsOf(lines, { format: 'vw' });
const lineOf = ({ y, shop, x }) => `${y} |s ${shop} |n x:${x}`;

/** Learns the lines in order. Returns the model, and the figures of the second half. */
async function learnLines(settings, lines) {
  const model = await modelInProcess(settings, vwRecords(lines.slice(0, 1000)));
  const tally = new Tally(model.spec.loss);
  for (let first = 0; first < lines.length; first += 100) {
    const scores = model.learn(vwRecords(lines.slice(first, first + 100)));
    if (first >= lines.length / 2) tally.add(scores);
  }
  const predict = (line) => {
    model.score(vwRecords([line]));
    return model.batch.prediction(0);
  };
  return { ...model, predict, figures: tally.figures() };
}

test.each([
  // The rows predict 2 and 1, with labels of 4 and 0, and weights of 1 and 3.
  ['poisson', Math.log, { deviance: (2 * (4 * Math.LN2 - 2) + 3 * 2) / 4, calibration: 5 / 4 }],
  ['tweedie(1.5)', Math.log, { deviance: ((4 * (2 - Math.SQRT2) ** 2) / Math.SQRT2 + 3 * 4) / 4, calibration: 5 / 4 }],
  ['quantile(0.9)', Number, { pinball: (0.9 * 2 + 3 * 0.1) / 4, coverage: 3 / 4 }],
])('the figures of %s are as worked by hand, also after saving', (loss, link, expected) => {
  const scores = Float32Array.of(link(2), 4, 1, link(1), 0, 3);
  const tally = new Tally(loss);
  tally.add(scores);
  const figures = Tally.restore(loss, tally.save()).figures();
  for (const [name, value] of Object.entries(expected)) expect(figures[name], name).toBeCloseTo(value, 6);
  expect(meanLoss(sumsOf(loss, scores))).toBeCloseTo(expected.deviance ?? expected.pinball, 6);
});

describe.each(['poisson', 'tweedie', 'quantile'])('%s', (loss) => {
  test('the label’s unit changes only the unit of the predictions', async () => {
    const rows = regressionRows(LABELS.bids, 2000, 1);
    const predictions = [];
    for (const unit of [2 ** -30, 1, 2 ** 40]) {
      const lines = rows.map((row) => lineOf({ ...row, y: row.y * unit }));
      predictions.push((await learnLines({ loss }, lines)).predict('|s s1 |n x:1') / unit);
    }
    expect(predictions[0] / predictions[1]).toBeCloseTo(1, 2);
    expect(predictions[2] / predictions[1]).toBeCloseTo(1, 2);
  });

  test.each(['linear', 'fm', 'ffm', 'deep'])('%s is not thrown by wild labels', async (type) => {
    const rows = regressionRows(LABELS.bids, 6000, 1);
    const clean = (await learnLines({ loss, type }, rows.map(lineOf))).figures;
    for (const at of [0, 1500]) rows[at].y = 1e30;
    const wild = (await learnLines({ loss, type }, rows.map(lineOf))).figures;
    expect((wild.deviance ?? wild.pinball) / (clean.deviance ?? clean.pinball)).toBeLessThan(1.15);
  });

  test('weights decide between two labels', async () => {
    const lines = Array.from({ length: 6000 }, (_, at) => (at % 2 ? '10 3 |s a' : '2 1 |s a'));
    const prediction = (await learnLines({ loss }, lines)).predict('|s a');
    expect(Math.abs(prediction - (loss === 'quantile' ? 10 : 8))).toBeLessThan(0.3);
  });

  test('solvers and modules without this loss refuse it by name', () => {
    for (const model of [{ type: 'darlin' }, { type: 'nomad' }, { module: 'own.mjs' }])
      expect(() => parsePipeline({ source: { files: ['a'] }, model: { ...model, loss } }, 'a test')).toThrow(loss);
  });
});

test('rare counts are calibrated', async () => {
  const { figures } = await learnLines({ loss: 'poisson' }, regressionRows(LABELS.rareCounts, 40_000, 1).map(lineOf));
  expect(Math.abs(figures.calibration - 1)).toBeLessThan(0.15);
});

test('an initial score is the log of the exposure', async () => {
  const random = randomFrom(1);
  const lines = Array.from({ length: 4000 }, () => {
    const exposure = Math.exp(8 + 3 * random());
    return `${LABELS.counts(random, exposure / 30_000)} 1 ${Math.log(exposure)} |s a`;
  });
  const { predict } = await learnLines({ loss: 'poisson' }, lines);
  expect(predict(`0 1 ${Math.log(1e6)} |s a`) / 100).toBeCloseTo(1, 1);
});

test.each([
  ['poisson', 1],
  ['tweedie', 1],
  ['quantile', 0],
])('%s rejects %i of one negative label', async (loss, count) => {
  const { parser } = await modelInProcess({ loss }, vwRecords(['1 |s a']));
  const { rejected } = parser.parse(vwRecords(['-2 |s a']));
  expect(rejected.map(({ message }) => message)).toEqual(Array(count).fill(expect.stringMatching(/is negative/)));
});

test('a parameter of another loss is refused', () => {
  const pipeline = { source: { files: ['a'] }, model: { loss: 'poisson', quantile: 0.9 } };
  expect(() => parsePipeline(pipeline, 'a test')).toThrow(/model.quantile: is for quantile loss/);
});

test('a leaf’s step is the weighted quantile that sorting finds', () => {
  const random = randomFrom(5);
  const labels = Float64Array.from({ length: 300 }, () => Math.fround((random() - 0.5) * 10 ** (6 * random())));
  const weights = Float32Array.from(labels, () => Math.floor(4 * random()));
  const order = Int32Array.from(labels, (_, at) => (7 * at) % 300);
  const leaves = [0, 100, 200].map((start) => ({ range: { start, unsampled: start + 90 }, sums: { rows: 90 } }));
  for (const quantile of [0.1, 0.5, 0.75]) {
    const expected = leaves.map(({ range }) => {
      const rows = [...order.subarray(range.start, range.unsampled)];
      const repeated = rows.flatMap((row) => Array(weights[row]).fill(labels[row])).sort((a, b) => a - b);
      return repeated[Math.ceil(quantile * repeated.length) - 1];
    });
    const rows = { order, labels, weights, scores: new Float64Array(300) };
    expect(leafQuantiles(rows, leaves, quantile, 1, (sums) => sums)).toEqual(expected);
  }
});
