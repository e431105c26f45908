import { expect, test } from 'vitest';
import { scratch, train, weightsOf } from '../../support/cli.js';
import { clicks, set } from '../recovery/support.js';
import { distance, learn, weightsIn } from './support.js';

const WORLD = { fields: 4, cardinality: 50 };
const SGD = { type: 'sgd', learningRate: 0.01 };

function onClicks(rows) {
  const files = scratch()('clicks.jsonl', clicks(0, rows, WORLD));
  return (training, { optimizer = SGD, shards = 1 } = {}) =>
    learn({ source: { files }, shards, model: { optimizer }, training: { slowStart: false, ...training } });
}

test('sync with k workers matches one worker on the k-fold batch, for any shards, and with a short last round', async () => {
  const run = onClicks(487);
  for (const [workers, shards, partition] of [
    [2, 1, 'stream'],
    [3, 3, 'stream'],
    [4, 2, 'round-robin'],
  ]) {
    const alone = await run({ workers: 1, batchSize: 10 * workers, epochs: 2, localPass: false });
    const together = await run({ workers, partition, batchSize: 10, epochs: 2, consistency: 'sync' }, { shards });
    expect(distance(weightsIn(together), weightsIn(alone))).toBeLessThan(1e-6);
    expect(together.keys.map(({ count }) => count)).toEqual(alone.keys.map(({ count }) => count));
    const small = await run({ workers: 1, batchSize: 10, epochs: 2, localPass: false });
    expect(distance(weightsIn(small), weightsIn(alone))).toBeGreaterThan(1e-4);
  }
});

test('sync matches one worker on real threads too, where the optimiser takes one step a round, and a run repeats bit for bit', async () => {
  const folder = scratch();
  const data = folder('clicks.jsonl', clicks(0, 1000, WORLD));
  const run = async (name, ...args) => {
    const common = set('training.slowStart=false', 'training.consistency=sync');
    const summary = await train([data, '--out', folder(name), ...common, ...args]);
    const weights = [...(await weightsOf(folder(name)))].sort().map(([, { weight }]) => weight);
    return { summary, weights };
  };
  const three = ['--workers', 3, '--shards', 2, ...set('training.batchSize=20')];
  const [alone, together, again] = await Promise.all([
    run('alone', '--workers', 1, ...set('training.batchSize=60')),
    run('together', ...three),
    run('again', ...three),
  ]);
  expect(distance(together.weights, alone.weights)).toBeLessThan(1e-5);
  expect(again.weights).toEqual(together.weights);
  const { time, seconds } = together.summary;
  expect(Object.keys(time)).toEqual(['reading', 'gradients', 'localUpdates', 'pull', 'push', 'waiting']);
  expect(time.localUpdates).toBe(0);
  for (const phase of ['reading', 'pull', 'push', 'waiting']) expect(time[phase], phase).toBeGreaterThan(0);
  expect(Object.values(time).reduce((sum, part) => sum + part)).toBeLessThan(3 * seconds);
});

test.each(['sgd', 'adagrad', 'ftrl'])(
  'one worker ends at the same weights however seldom it pushes: %s',
  async (type) => {
    const run = onClicks(205);
    const optimizer = type === 'sgd' ? SGD : { type, learningRate: 0.3 };
    const each = await run({ workers: 1, batchSize: 10, epochs: 2 }, { optimizer });
    // 21 batches an epoch, and no push spans two epochs.
    for (const [push, pushes] of [
      [4, 12],
      ['epoch', 2],
    ]) {
      const seldom = await run({ workers: 1, batchSize: 10, epochs: 2, push }, { optimizer, shards: 2 });
      expect(distance(weightsIn(seldom), weightsIn(each))).toBeLessThan(1e-5);
      expect(seldom.keys.map(({ count }) => count)).toEqual(each.keys.map(({ count }) => count));
      expect(seldom.outcomes.filter(({ pushSeconds }) => pushSeconds !== undefined)).toHaveLength(pushes);
      expect(seldom.outcomes.reduce((sum, { examples }) => sum + examples, 0)).toBe(410);
    }
  },
);

/** Squared loss on one feature whose value is always 1, so that a step is w += rate × Σ(label − w). */
async function meanOf(labels, training) {
  const files = scratch()('labels.svm', labels.map((label) => `${label} 1:1\n`).join(''));
  const model = { loss: 'squared', bias: false, normalize: false, optimizer: { type: 'sgd', learningRate: 0.1 } };
  const settings = { workers: 2, batchSize: 2, slowStart: false, consistency: 'sync', ...training };
  const { keys } = await learn({ source: { files }, input: { format: 'libsvm' }, model, training: settings });
  return keys[0].weights[0];
}

const step = (weight, labels, rate = 0.1) => labels.reduce((sum, label) => sum + rate * (label - weight), weight);

test('averaging weighs each worker’s model by its examples', async () => {
  const first = step(step(0, [1, 2]), [5, 6]);
  const second = step(step(0, [3, 4]), [70]);
  const weight = await meanOf([1, 2, 3, 4, 5, 6, 70], { push: 'epoch', average: true });
  expect(weight).toBeCloseTo((4 * first + 3 * second) / 7, 5);
});

test('accumulated gradients add up, each taken after local steps for all workers', async () => {
  const sum = (first, second) =>
    [...first, ...second.map((label) => label - step(0, first, 0.2))].reduce((a, b) => a + b);
  const weight = await meanOf([1, 2, 3, 4, 5, 6, 70], { push: 2 });
  expect(weight).toBeCloseTo(0.1 * (sum([1, 2], [5, 6]) + sum([3, 4], [70])), 5);
});

test('workers that each reach the optimum in an epoch do not overshoot it together', async () => {
  const weight = await meanOf(Array(400).fill(3), { workers: 4, push: 'epoch' });
  expect(weight).toBeCloseTo(3, 4);
});

test('credit returns as batches are accumulated, so an epoch larger than the credit goes in one push a worker', async () => {
  const run = onClicks(600);
  const settings = { workers: 2, batchSize: 2, maxBytesInFlight: '1KB', push: 'epoch', partition: 'contiguous' };
  for (const consistency of ['async', 'sync', 'bounded', 'quorum']) {
    const { outcomes, credit, keys } = await run({ ...settings, consistency });
    expect(outcomes.filter(({ pushSeconds }) => pushSeconds !== undefined)).toHaveLength(2);
    expect(Math.max(...keys.map(({ count }) => count))).toBe(600);
    expect([credit.rows, credit.bytes]).toEqual([0, 0]);
  }
});

test('a push that would name too many ranges goes early', async () => {
  const { outcomes, keys } = await onClicks(4400)({ workers: 2, batchSize: 1, push: 'epoch', consistency: 'sync' });
  expect(outcomes.filter(({ pushSeconds }) => pushSeconds !== undefined)).toHaveLength(4);
  expect(Math.max(...keys.map(({ count }) => count))).toBe(4400);
});

test('slow start also steadies the plain local steps of an epoch', async () => {
  const run = onClicks(3000);
  const training = { workers: 2, consistency: 'sync', push: 'epoch', batchSize: 500 };
  const largest = async (slowStart) =>
    Math.max(...weightsIn(await run({ ...training, slowStart }, { optimizer: { type: 'ftrl' } })).map(Math.abs));
  expect(await largest(true)).toBeLessThan((await largest(false)) / 2);
});
