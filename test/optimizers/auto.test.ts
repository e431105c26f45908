import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { sumsOf } from '../../src/learning/evaluation/sums.js';
import { createBatch } from '../../src/learning/model-type.js';
import { ShardState } from '../../src/parameter-server/shard/state.js';
import { optimizerFor } from '../../src/training/settings/optimizer-choice.js';
import { linesFor, modelInProcess, randomFrom, recordsOf } from '../models/support.js';
import { fixture, scratch, succeed, train, weightsOf } from '../support/cli.js';
import { learn, openShards } from '../training/synchronisation/support.js';

const AUTO = { type: 'auto' };

/** A model with lanes in this thread. `step` learns one batch, and `score` uses the blended weights. */
async function laneModel(loss) {
  const sample = recordsOf(linesFor(loss, 100));
  const model = await modelInProcess({ loss, normalize: false, optimizer: AUTO }, sample);
  const { spec, optimizer, parser, store } = model;
  const batch = createBatch(spec, parser.encoder.rows, true);
  function step(lines, options = {}) {
    parser.parse(recordsOf(lines));
    batch.begin(1);
    const keys = batch.viewKeys(0).slice();
    batch.receive(0, store.pullForLearning(keys));
    batch.blend.set(store.blend);
    const scores = batch.run(optimizer, 1, true, options);
    const { values, counts } = batch.viewGradients(0);
    store.push(keys, values, counts);
    store.pushBlend(batch.blend);
    return { scores, keys };
  }
  return { ...model, step };
}

test('each lane follows the worked formula, and callers get their blend', async () => {
  const { step, store, optimizer } = await laneModel('logistic');
  const labels = [1, 1, 0, 1, 0, 0, 1, 1, 1, 1, 0, 1];
  const lines = labels.map((label) => `${label} 0:7:1`);
  step(lines.slice(0, 5));
  const sharesByBatch = [[0.25, 0.25, 0.25, 0.25], [...store.blend.subarray(0, 4)]];
  const { keys } = step(lines.slice(5));
  const expected = [0, 1, 2, 3].map(() => [0, 0]);
  for (const [row, label] of labels.entries()) {
    const blendOf = (values) =>
      values.reduce((sum, value, lane) => sum + sharesByBatch[row < 5 ? 0 : 1][lane] * value, 0);
    // The feature and the bias are in every row, so they have the same weight.
    const errorAt = (weight) => 1 / (1 + Math.exp(-2 * weight)) - label;
    const weights = expected.map(([weight]) => weight);
    const shift = errorAt(blendOf(weights)) - blendOf(weights.map(errorAt));
    for (const [lane, factor] of [1, 0.4, 4, 1.5].entries()) {
      const gradient = errorAt(weights[lane]) + shift;
      const past = (lane === 3 ? 0.98 : 1) * expected[lane][1];
      const damping = past + Math.max(gradient ** 2, lane === 3 ? 1 : 0);
      const move = (factor * optimizer.learningRate * gradient) / (1 + Math.sqrt(damping));
      expected[lane] = [weights[lane] - move, past + gradient ** 2];
    }
  }
  const lanes = [...store.pullForLearning(keys.subarray(0, 2))].filter((_, at) => at !== 2);
  expect(lanes).toEqual(expected.flat().map((value) => expect.closeTo(value, 5)));
  const shares = [...store.blend.subarray(0, 4)];
  expect(shares.reduce((sum, share) => sum + share)).toBeCloseTo(1, 5);
  expect(shares).not.toEqual([0.25, 0.25, 0.25, 0.25]);
  const blended = expected.reduce((sum, [weight], lane) => sum + shares[lane] * weight, 0);
  expect(store.pull(keys)[0]).toBeCloseTo(blended, 5);
});

test.each(['logistic', 'squared', 'hinge', 'squaredHinge', 'softmax'])(
  'under %s loss it learns, and a stream’s scores are those of the served weights',
  async (loss) => {
    const { step, score } = await laneModel(loss);
    const later = linesFor(loss, 200, 99);
    const before = sumsOf(loss, score(recordsOf(later))).loss;
    for (let batch = 0; batch < 30; batch++) step(linesFor(loss, 50, batch));
    const served = score(recordsOf(later));
    expect(sumsOf(loss, served).loss).toBeLessThan(0.8 * before);
    expect([...step(later).scores]).toEqual([...served].map((value) => expect.closeTo(value, 4)));
  },
);

test('on a stream that drifts, a rare label is predicted at its true rate', async () => {
  const { step } = await laneModel('logistic');
  const random = randomFrom(3);
  const sizes = [5, 10, 20, 50, 300];
  const phases = sizes.map((size) => Array.from({ length: size }, () => 2 * Math.PI * random()));
  let [predicted, positives] = [0, 0];
  for (let batch = 0; batch < 500; batch++) {
    const lines = Array.from({ length: 200 }, () => {
      const values = sizes.map((size) => Math.floor(size ** random()));
      const logit = values.reduce((sum, value, field) => sum + 0.7 * Math.sin(phases[field][value] + batch / 50), -5);
      const label = Number(random() < 1 / (1 + Math.exp(-logit)));
      return `${label} ${values.map((value, field) => `${field}:${value}:1`).join(' ')}`;
    });
    const { scores } = step(lines);
    // A new model starts at a probability of a half.
    if (batch < 50) continue;
    positives += lines.filter((line) => line.startsWith('1')).length;
    for (let at = 0; at < scores.length; at += 3) predicted += 1 / (1 + Math.exp(-scores[at]));
  }
  expect(Math.abs(predicted / positives - 1)).toBeLessThan(0.04);
});

test('huge values and labels leave every lane and the blend finite', async () => {
  const { step, store } = await laneModel('squared');
  for (let batch = 0; batch < 5; batch++) {
    const { keys, scores } = step(Array.from({ length: 50 }, (_, row) => `${(-1) ** row}e12 0:1:1e12 1:${row}:-1e9`));
    expect(scores.length).toBe(150);
    expect([...store.pullForLearning(keys), ...store.blend, ...scores].every(Number.isFinite)).toBe(true);
  }
});

test('a backtest serves no forgetting lane, and later epochs leave the blend alone', async () => {
  const { step, store } = await laneModel('logistic');
  step(linesFor('logistic', 200), { isBacktest: true, scoresLocally: true });
  const blend = store.blend.slice();
  expect(blend[3]).toBe(0);
  step(linesFor('logistic', 200), { isBacktest: true, isLaterEpoch: true });
  expect(store.blend).toEqual(blend);
});

test.each([
  [{}, undefined, 'auto'],
  [{}, 'ftrl', 'ftrl'],
  [{}, 'sgd', 'sgd'],
  [{ model: { optimizer: AUTO } }, 'ftrl', 'auto'],
  [{ model: { optimizer: { learningRate: 0.1 } } }, undefined, 'ftrl'],
  [{ model: { optimizer: { l1: 1 } } }, 'auto', 'ftrl'],
  [{ model: { optimizer: { l2: 1 } } }, undefined, 'ftrl'],
  [{ model: { optimizer: { beta: 2 } } }, undefined, 'ftrl'],
  [{ model: { optimizer: { halfLife: 100 } } }, undefined, 'ftrl'],
  [{ model: { type: 'fm', optimizer: AUTO } }, undefined, 'ftrl'],
  [{ training: { consistency: 'sync' } }, 'auto', 'ftrl'],
  [{ training: { consistency: 'sync', localPass: true } }, undefined, 'auto'],
  [{ training: { consistency: 'bounded' } }, undefined, 'auto'],
  [{ training: { push: 4 } }, undefined, 'ftrl'],
])('the settings %j, on a model stored with %s, choose %s', (settings, stored, expected) => {
  const config = parsePipeline({ source: { simulate: {} }, ...settings }, 'the test');
  const spec = { type: config.model.type, loss: 'logistic', rowNorm: 10 };
  expect(optimizerFor(config, spec, stored && { type: stored }).type).toBe(expected);
});

test.each([
  [{ model: { optimizer: { ...AUTO, l1: 1 } } }, 'model.optimizer.l1: auto tunes itself'],
  [{ model: { optimizer: AUTO }, training: { consistency: 'sync' } }, 'auto needs training.localPass'],
])('%j is refused', (settings, message) => {
  expect(() => parsePipeline({ source: { simulate: {} }, ...settings }, 'the test')).toThrow(message);
});

test('on a stream that drifts, the served loss is lower than under ftrl', async () => {
  const lossUnder = async (type) => {
    const { outcomes } = await learn({
      source: { simulate: { examples: 30_000, driftEvery: 5000, fields: 6, cardinality: 200 } },
      model: { optimizer: { type } },
      training: { workers: 2, batchSize: 50 },
    });
    return outcomes.reduce((sum, { scores }) => sum + sumsOf('logistic', scores).loss, 0);
  };
  expect(await lossUnder('auto')).toBeLessThan(0.995 * (await lossUnder('ftrl')));
});

test('a trainer follows another that changes the optimiser, and each example still counts once', async () => {
  const shards = await openShards(2);
  const pipeline = (type, source) => ({
    source,
    model: { optimizer: { type } },
    training: { workers: 1, batchSize: 20 },
  });
  const folder = scratch();
  const files = [folder('later.csv', `click,f1\n${'1,a\n0,b\n'.repeat(100)}`)];
  let second: Promise<unknown> | undefined;
  const onOutcome = () => {
    second ??= learn(pipeline('auto', { files }), { shards });
  };
  await learn(pipeline('ftrl', { simulate: { examples: 20_000, fields: 3, cardinality: 20 } }), { shards, onOutcome });
  await second;
  for (const shard of shards) {
    const { status } = await shard.connect().respond({ status: { full: true, watermarksOf: [] } });
    expect([status.settings.optimizer.type, status.examples]).toEqual(['auto', 20_200]);
  }
});

test('a checkpoint keeps the lanes and the blend of every model in a set, and a warm start copies them', async () => {
  const { step, store, spec, optimizer } = await laneModel('softmax');
  const { keys } = step(linesFor('softmax', 200));
  const entry = (id, more) => ({ id, name: `m${id}`, spec: JSON.stringify(spec), optimizer, before: [], ...more });
  const settings = { loss: 'softmax', windowExamples: 10, admitAfter: 1, maxBytes: 0, expireAfterSeconds: 0 };
  const state = new ShardState(0, 1, 0, { ...settings, lineup: { entrants: [entry(0)] } });
  state.keys.copy(store);
  const plain = entry(2, { copyOf: 0, optimizer: { ...optimizer, type: 'ftrl' } });
  state.configure({ ...settings, lineup: { entrants: [entry(0), entry(1, { copyOf: 0 }), plain] } });
  const { models } = (await ShardState.read(state.snapshot().frames())).state;
  for (const { keys: restored } of models.slice(0, 2)) {
    expect(restored.pullForLearning(keys)).toEqual(store.pullForLearning(keys));
    expect(restored.pull(keys)).toEqual(store.pull(keys));
  }
  expect([...models[2].keys.pull(keys)]).toEqual([...store.pull(keys)].map((value) => expect.closeTo(value, 4)));
});

test('one worker repeats bit for bit on any number of shards, and resharding keeps the blended weights', async () => {
  const folder = scratch();
  const run = async (shards, ...flags) => {
    const predictions = folder(`predictions-${shards}`);
    const common = [fixture('clicks.csv'), '--label', 'click', '--workers', 1, '--predictions', predictions];
    await train([...common, '--shards', shards, ...flags]);
    return readFileSync(predictions, 'utf8');
  };
  expect(await run(1, '--out', folder('model'))).toBe(await run(3, '--state', folder('state')));
  await succeed(['reshard', folder('state'), '--shards', 2, '--out', folder('resharded')]);
  expect(await weightsOf(folder('resharded'))).toEqual(await weightsOf(folder('model')));
});
