import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, succeed, train, weightsOf } from '../support/cli.js';
import { IS_SOAK } from '../support/soak.js';
import { seededRandom } from '../support/statistics.js';

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const soft = (x, by) => Math.sign(x) * Math.max(Math.abs(x) - by, 0);
const numbersIn = (text) => text.trim().split('\n').map(Number);
const settings = (values) => Object.entries(values).flatMap(([path, value]) => ['--set', `${path}=${value}`]);
const rate = 0.3;
const beta = 0.7;
const l1 = 0.02;
const l2 = 0.1;

/** The textbook rules, for one coordinate and one example. */
const RULES = {
  ftrl(key, g) {
    key.z += g - ((Math.sqrt(key.n + g * g) - Math.sqrt(key.n)) / rate) * key.w;
    key.n += g * g;
    key.w = -soft(key.z, l1) / ((beta + Math.sqrt(key.n)) / rate + l2);
  },
  adagrad(key, g) {
    key.n += g * g;
    const step = rate / (beta + Math.sqrt(key.n));
    key.w = soft(key.w - step * g, step * l1) / (1 + step * l2);
  },
  sgd(key, g) {
    key.w = soft(key.w - rate * g, rate * l1) / (1 + rate * l2);
  },
};

function examples(count, loss) {
  const random = seededRandom(3);
  return Array.from({ length: count }, () => {
    const features = Array.from({ length: 12 }, (_, name) => [name, Number((2 * random() - 1).toFixed(2))]).filter(
      ([, x]) => x && random() < 0.3,
    );
    const truth = features.reduce((sum, [name, x]) => sum + x * (name % 2 ? 2 : -1), 0.5);
    return {
      features,
      weight: [0.5, 1, 1.5][Math.floor(3 * random())],
      label: loss === 'squared' ? Number(truth.toFixed(3)) : Number(random() < sigmoid(truth)),
    };
  });
}

const asVw = (rows) =>
  rows
    .map(({ label, weight, features }) => `${label} ${weight} |x ${features.map((pair) => pair.join(':')).join(' ')}\n`)
    .join('');

const LOSSES = ['logistic', 'squared'];

// Each rule and each loss comes up in the short form, and a soak run takes every pair.
test.each(Object.keys(RULES).flatMap((type, at) => (IS_SOAK ? LOSSES : [LOSSES[at % 2]]).map((loss) => [type, loss])))(
  '%s with %s loss, a row at a time, scores each row first and then follows the textbook',
  async (type, loss) => {
    const folder = scratch();
    const rows = examples(300, loss);
    const optimizer = `{type: ${type}, learningRate: ${rate}, beta: ${beta}, l1: ${l1}, l2: ${l2}}`;
    const flags = settings({ 'model.optimizer': optimizer, 'model.normalize': false, 'training.batchSize': 1 });
    await train([
      folder('data.vw', asVw(rows)),
      '--loss',
      loss,
      '--workers',
      1,
      '--shards',
      2,
      '--predictions',
      folder('p'),
      '--out',
      folder('m'),
      ...flags,
    ]);
    const keys = Array.from({ length: 13 }, () => ({ w: 0, z: 0, n: 0, count: 0 }));
    const actual = numbersIn(readFileSync(folder('p'), 'utf8'));
    for (const [row, { features, label, weight }] of rows.entries()) {
      const all = [...features, [12, 1]];
      const score = all.reduce((sum, [name, x]) => sum + keys[name].w * x, 0);
      const prediction = loss === 'logistic' ? sigmoid(score) : score;
      expect(actual[row]).toBeCloseTo(prediction, 4);
      for (const [name, x] of all) {
        RULES[type](keys[name], weight * (prediction - label) * x);
        keys[name].count++;
      }
    }
    const saved = [...(await weightsOf(folder('m'))).values()].sort((a, b) => a.weight - b.weight);
    const expected = keys.sort((a, b) => a.w - b.w).map(({ w, count }) => ({ weight: expect.closeTo(w, 4), count }));
    expect(saved).toEqual(expected);
  },
);

test('a file’s batch is scored and learned row by row on a local copy', async () => {
  const folder = scratch();
  const flags = settings({
    'model.optimizer': '{type: sgd, learningRate: 1}',
    'model.bias': false,
    'training.slowStart': false,
  });
  await train([
    folder('data.vw', '1 |x a\n1 |x a\n'),
    '--workers',
    1,
    '--predictions',
    folder('p'),
    '--out',
    folder('m'),
    ...flags,
  ]);
  expect(numbersIn(readFileSync(folder('p'), 'utf8'))).toEqual([0.5, expect.closeTo(sigmoid(0.5), 6)]);
  expect([...(await weightsOf(folder('m'))).values()]).toEqual([
    { weight: expect.closeTo(0.5 + (1 - sigmoid(0.5)), 6), count: 2 },
  ]);
});

test('with default settings, regression finds the coefficients of features and labels of any size', async () => {
  const folder = scratch();
  const random = seededRandom(5);
  const line = () => {
    const small = 0.001 * (random() - 0.5);
    const large = 5000 * (random() - 0.5);
    return `${200_000 + 4e7 * small - 7 * large} 1:${small} 2:${large}\n`;
  };
  await train([
    folder('data.libsvm', Array.from({ length: 5000 }, line).join('')),
    '--loss',
    'squared',
    '--out',
    folder('m'),
  ]);
  const [large, bias, small] = [...(await weightsOf(folder('m'))).values()]
    .map(({ weight }) => weight)
    .sort((a, b) => a - b);
  for (const ratio of [large / -7, bias / 200_000, small / 4e7]) expect(ratio).toBeCloseTo(1, 2);
  expect(Number(await succeed(['predict', folder('m'), '-'], { input: '1:0.0002 2:-1000\n' })) / 215_000).toBeCloseTo(
    1,
    2,
  );
});

test('one huge value in a sparse feature leaves that feature useful', async () => {
  const folder = scratch();
  const rows = examples(6000, 'logistic');
  const test = folder('test.vw', asVw(rows.splice(5000)));
  const clean = await train([folder('clean.vw', asVw(rows)), '--workers', 1, '--test', test]);
  rows[2500].features = Array.from({ length: 12 }, (_, name) => [name, 1e19]);
  const spoiled = await train([folder('spoiled.vw', asVw(rows)), '--workers', 1, '--test', test]);
  expect(spoiled.test.logloss).toBeLessThan(1.01 * clean.test.logloss);
});
