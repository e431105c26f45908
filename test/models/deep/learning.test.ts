import { expect, test } from 'vitest';
import { sumsOf } from '../../../src/learning/evaluation/sums.js';
import { scratch } from '../../support/cli.js';
import { learn } from '../../training/synchronisation/support.js';
import { randomFrom } from '../support.js';

const DEEP = { type: 'deep', rank: 8 };
const ONE_WORKER = { workers: 1, batchSize: 100, slowStart: false };

/** Writes rows of three columns with four values each. `chanceOf` gives the probability of a click. */
function clicksWith(rows, chanceOf) {
  const random = randomFrom(3);
  const lines = Array.from({ length: rows }, () => {
    const values = [0, 1, 2].map(() => Math.floor(4 * random()));
    return [Number(random() < chanceOf(...values)), ...values.map((value) => `v${value}`)].join();
  });
  return scratch()('clicks.csv', ['click,a,b,c', ...lines, ''].join('\n'));
}

/** No column says anything alone, so a linear model's loss stays at ln 2. */
const agreements = (rows) => clicksWith(rows, (a, b) => (a % 2 === b % 2 ? 0.95 : 0.05));

function lossOf(outcomes) {
  const { loss, weight } = sumsOf('logistic', Float32Array.from(outcomes.flatMap(({ scores }) => [...scores])));
  return loss / weight;
}
const finalLoss = ({ outcomes }) => lossOf(outcomes.slice(-Math.ceil(outcomes.length / 4)));

test.each([
  [{}, {}],
  [{}, { keepNegatives: 0.5 }],
  [{}, { loss: 'logistic', optimizer: { type: 'adagrad' } }],
  [{ consistency: 'bounded', maxAhead: 1 }, {}],
  [{ consistency: 'sync' }, {}],
  [{ consistency: 'sync', push: 5, average: true }, {}],
  [{ consistency: 'quorum', push: 2 }, {}],
])('learns an interaction with %j and %j', async (mode, model) => {
  const training = { workers: 3, batchSize: 20, slowStart: false, ...mode };
  const run = await learn({ source: { files: agreements(4000) }, model: { ...DEEP, ...model }, shards: 2, training });
  expect(finalLoss(run)).toBeLessThan(Math.LN2 / 2);
});

test('its linear weights are those of the linear model, and a useless network costs next to nothing', async () => {
  const files = clicksWith(6000, (a, b) => 1 / (1 + Math.exp(0.5 * b - 0.7 * a)));
  const linear = await learn({ source: { files }, training: ONE_WORKER });
  const deep = await learn({ source: { files }, model: DEEP, training: ONE_WORKER });
  const deepWeights = new Map(deep.keys.map(({ key, weights }) => [key, weights[0]]));
  expect(linear.keys.map(({ key }) => deepWeights.get(key))).toEqual(linear.keys.map(({ weights }) => weights[0]));
  expect(lossOf(deep.outcomes) / lossOf(linear.outcomes)).toBeLessThan(1.002);
});

test('a network that diverges loses its share', async () => {
  const files = clicksWith(6000, (a) => 0.1 + 0.2 * a);
  const model = { ...DEEP, optimizer: { factors: { learningRate: 100 } } };
  const linear = await learn({ source: { files }, training: ONE_WORKER });
  const deep = await learn({ source: { files }, model, training: ONE_WORKER });
  expect(finalLoss(deep) / finalLoss(linear)).toBeLessThan(1.02);
});

test('the dense weights are kept although no other key is admitted', async () => {
  const memory = { admitAfter: 200 };
  const { keys } = await learn({ source: { files: agreements(100) }, model: DEEP, memory, training: ONE_WORKER });
  expect(keys).toHaveLength(49);
});
