import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT, scratch } from '../../support/cli.js';
import { clicks } from '../recovery/support.js';
import { distance, learn, weightsIn } from './support.js';

const ROWS = 1200;
const MODELS = {
  fm: { type: 'fm', rank: 4 },
  perceptron: { module: join(ROOT, 'pipelines/perceptron.mjs'), options: { hidden: 8, rate: 0.08 } },
};
const MODES = [
  { consistency: 'async', push: 3 },
  { consistency: 'sync' },
  { consistency: 'sync', push: 'epoch', partition: 'random' },
  { consistency: 'sync', push: 5, average: true },
  { consistency: 'bounded', maxAhead: 1 },
  { consistency: 'quorum', push: 2 },
];

/** The label is whether two columns agree. Neither says anything alone, so only factors or a hidden layer can learn it. */
function agreements() {
  const rows = Array.from({ length: ROWS }, (_, row) => {
    const a = row % 2;
    const b = (row >> 1) % 2;
    return `${JSON.stringify({ click: Number(a === b), a: `v${a}`, b: `v${b}` })}\n`;
  });
  return scratch()('agreements.jsonl', rows.join(''));
}

function lastLoss({ outcomes }) {
  const last = Math.max(...outcomes.map(({ epoch }) => epoch));
  const scores = outcomes.filter(({ epoch }) => epoch === last).flatMap(({ scores }) => [...scores]);
  let sum = 0;
  for (let at = 0; at < scores.length; at += 3) sum += Math.log1p(Math.exp(scores[at + 1] ? -scores[at] : scores[at]));
  return sum / (scores.length / 3);
}

describe.each(Object.keys(MODELS))('%s', (name) => {
  test.each(MODES)('learns an interaction with %j', async (mode) => {
    const training = { workers: 3, batchSize: 20, slowStart: false, epochs: 2, ...mode };
    const run = await learn({ source: { files: agreements() }, model: MODELS[name], shards: 2, training });
    expect(lastLoss(run)).toBeLessThan(Math.LN2 / 2);
    expect(new Set(run.keys.map(({ count }) => count))).toEqual(new Set([ROWS, 2 * ROWS]));
  });
});

function onClicks(model) {
  const files = scratch()('clicks.jsonl', clicks(0, 300, { fields: 4, cardinality: 50 }));
  return (training) =>
    learn({ source: { files }, model, training: { slowStart: false, localPass: false, ...training } });
}

test('factors under sync match one worker on the k-fold batch', async () => {
  const run = onClicks({ ...MODELS.fm, optimizer: { type: 'sgd', learningRate: 0.02 } });
  const alone = await run({ workers: 1, batchSize: 30 });
  const together = await run({ workers: 3, batchSize: 10, consistency: 'sync' });
  expect(distance(weightsIn(together), weightsIn(alone))).toBeLessThan(1e-5);
});

test('a factor’s starting value is not shared out among the workers with its move', async () => {
  const run = onClicks({
    ...MODELS.fm,
    optimizer: { type: 'sgd', learningRate: 1e-9, factors: { learningRate: 1e-9 } },
  });
  const alone = weightsIn(await run({ workers: 1, batchSize: 10 }));
  expect(Math.max(...alone)).toBeGreaterThan(1e-3);
  for (const mode of [{ push: 2 }, { push: 2, consistency: 'sync', average: true }])
    expect(distance(weightsIn(await run({ workers: 3, batchSize: 10, ...mode })), alone)).toBeLessThan(1e-6);
});
