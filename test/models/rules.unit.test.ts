import { expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { classScore } from '../../src/learning/classes.js';
import { Tally } from '../../src/learning/evaluation/tally.js';
import { capacityOf } from '../../src/learning/model-type.js';
import { scratch } from '../support/cli.js';
import { linesFor, modelInProcess, PERCEPTRON, randomFrom, recordsOf } from './support.js';

const SAMPLE = recordsOf(linesFor('logistic', 40));
const sum = (list) => list.reduce((total, value) => total + value, 0);
const pairsOf = (features) => features.flatMap((a, at) => features.slice(at + 1).map((b) => [a, b]));
const dot = (a, b) => sum(a.map((value, at) => value * b[at]));

/** Each model's interactions, as its paper writes them. A feature is { field, x, groups }. */
const INTERACTIONS = {
  fm: (features) => sum(pairsOf(features).map(([a, b]) => dot(a.groups[0], b.groups[0]) * a.x * b.x)),
  ffm: (features) => sum(pairsOf(features).map(([a, b]) => dot(a.groups[b.field], b.groups[a.field]) * a.x * b.x)),
  mvm: (features) =>
    sum(
      features[0].groups[0].map((_, factor) => {
        const sums = [1, 2, 3, 4].map((field) =>
          sum(features.filter((one) => one.field === field).map(({ x, groups }) => x * groups[0][factor])),
        );
        return sums.reduce((product, one) => product * (1 + one), 1) - 1 - sum(sums);
      }),
    ),
};

test.each(Object.keys(INTERACTIONS))('%s scores a row by its formula, values included', async (type) => {
  const { batch, parser, learn, pull } = await modelInProcess(
    { type, optimizer: { factors: { after: 1 } }, rank: 5, normalize: false, bias: false },
    SAMPLE,
  );
  learn(SAMPLE);
  const random = randomFrom(3);
  const { keys, pulled } = pull(recordsOf(['1 3:0:1 0:1:2 1:2:-1 2:0:0.5 3:2:1.5']), (values) => {
    for (let at = 0; at < values.length; at++) values[at] = (at % batch.width) % 6 === 2 ? 1 : random() - 0.5;
  });
  const { rows } = parser.encoder;
  const features = [4, 1, 2, 3, 4].map((field, at) => {
    const floats = [...pulled.subarray((batch.width * keys.indexOf(rows.keys[2 * at])) / 2)];
    const groups = [0, 1, 2, 3, 4].map((group) => floats.slice(3 + 6 * group, 8 + 6 * group));
    return { field, x: rows.values[at], weight: floats[0], groups };
  });
  const expected = sum(features.map(({ x, weight }) => x * weight)) + INTERACTIONS[type](features);
  expect(batch.run()[0]).toBeCloseTo(expected, 4);
});

test('a key gets factors after enough examples, and their starting values depend only on the key and the seed', async () => {
  const settings = { type: 'fm', rank: 4, optimizer: { factors: { after: 3, spread: 0.5 } } };
  const factorsAfter = async (...batches) => {
    const { learn, pull } = await modelInProcess({ ...settings, bias: false }, SAMPLE);
    for (const lines of batches) learn(recordsOf(lines));
    return [...pull(recordsOf(['1 0:7:1'])).pulled.subarray(3, 7)];
  };
  expect(await factorsAfter(['1 0:7:1 1:1:1'], ['0 0:7:1'])).toEqual([0, 0, 0, 0]);
  const started = await factorsAfter(['1 0:7:1 1:1:1'], ['0 0:7:1', '0 0:7:1']);
  expect(Math.hypot(...started)).toBeGreaterThan(0.2);
  expect(await factorsAfter(['0 2:2:1', '1 0:7:1', '1 0:7:1', '1 0:7:1'])).toEqual(started);
});

test('FTRL’s first push keeps a module’s random starting values', async () => {
  const source = `export { tensors, predict } from ${JSON.stringify(PERCEPTRON)};
    export const name = 'still'; export function gradient() {}`;
  const module = scratch()('still.mjs', source);
  const afterPush = async (optimizer) => {
    const { learn, pull } = await modelInProcess({ module, optimizer, options: { hidden: 4 } }, SAMPLE);
    learn(SAMPLE);
    return [...pull(SAMPLE).pulled];
  };
  const started = await afterPush({ type: 'sgd' });
  expect(started.filter((value) => value < 0).length).toBeGreaterThan(20);
  expect(await afterPush({ type: 'ftrl', l1: 0.5, l2: 2 })).toEqual(started.map((value) => expect.closeTo(value, 5)));
});

test('dense tensors never expire, and need no admission', async () => {
  const { store, learn } = await modelInProcess({ module: PERCEPTRON, options: { hidden: 4 } }, SAMPLE);
  const pieces = store.table.size;
  store.retention.setPolicy({ admitAfter: 2, sketchBytes: 4096, expireAfterSeconds: 10, maxBytes: 0 });
  learn(SAMPLE);
  expect(store.table.size).toBeGreaterThan(pieces + 10);
  store.retention.advance(100);
  expect(store.table.size).toBe(pieces + 1);
});

test('an update rule that throws names its line, and leaves the shard as it was', async () => {
  const source = `export { tensors, predict, gradient } from ${JSON.stringify(PERCEPTRON)};
    export const name = 'faulty'; let calls = 0;
    export function update(weights) { weights.fill(9); if (++calls === 5) throw new Error('enough'); }`;
  const { learn, pull } = await modelInProcess({ module: scratch()('faulty.mjs', source) }, SAMPLE);
  const before = pull(SAMPLE).pulled;
  expect(() => learn(SAMPLE)).toThrow(/update threw at \S*faulty\.mjs:\d+:\d+: enough/);
  expect(pull(SAMPLE).pulled).toEqual(before);
});

test('a batch too wide for one pull is read in parts, and no row is lost', async () => {
  const { spec, parser } = await modelInProcess({ type: 'ffm', rank: 256 }, SAMPLE);
  const lines = linesFor('logistic', 2500);
  lines[1500] = 'bad';
  const records = recordsOf(lines);
  const seen = [];
  let parts = 0;
  for (let first = 0; first < records.count; parts++) {
    const { next, rejected } = parser.parse(records, first);
    const { rows } = parser.encoder;
    expect(rows.size).toBeLessThanOrEqual(capacityOf(spec));
    seen.push(...rows.records.subarray(0, rows.count), ...rejected.map(({ record }) => record));
    first = next;
  }
  expect(parts).toBe(3);
  expect(seen.sort((a, b) => a - b)).toEqual([...lines.keys()]);
});

test.each(['fm', 'mvm', 'ffm', 'deep'])('%s stays finite under huge values and a huge rate', async (type) => {
  const optimizer = { type: 'sgd', learningRate: 1000 };
  const { learn, store, pull } = await modelInProcess({ type, loss: 'squared', normalize: false, optimizer }, SAMPLE);
  const wild = recordsOf(linesFor('squared', 20).map((line) => line.replaceAll(':1 ', ':1e30 ')));
  for (let round = 0; round < 5; round++) expect([...learn(wild)].every(Number.isFinite)).toBe(true);
  expect(store.pull(pull(wild).keys).every(Number.isFinite)).toBe(true);
});

test('the figures of softmax and of the hinges match those worked by hand', () => {
  const classes = new Tally('softmax');
  classes.add(Float32Array.from([...classScore([0, Math.log(3)], 1, 3), ...classScore([0, Math.log(3)], 0, 1)]));
  const logloss = expect.closeTo((3 * Math.log(4 / 3) + Math.log(4)) / 4, 6);
  expect(classes.figures()).toEqual({ examples: 2, accuracy: 0.75, logloss });
  const hinge = new Tally('hinge');
  hinge.add(Float32Array.of(2, 1, 1, 0.5, 0, 1, -0.5, 1, 1, -3, 0, 1));
  // The positives rank first and third.
  const averagePrecision = expect.closeTo((1 / 1 + 2 / 3) / 2, 6);
  expect(hinge.figures()).toEqual({
    averagePrecision,
    examples: 4,
    positives: 2,
    accuracy: 0.5,
    auc: 0.75,
    hinge: 0.75,
  });
});

test.each([
  [{ rank: 4 }, 'model.rank: is for model.type fm, mvm, ffm, deep or nomad, and this model is linear'],
  [{ optimizer: { factors: { l2: 1 } } }, 'model.optimizer.factors: a linear'],
  [{ type: 'fm', loss: 'softmax' }, 'fm has one output'],
  [{ type: 'deep', loss: 'softmax' }, 'deep has one output'],
  [{ type: 'deep', rank: 1 }, 'model.rank: deep needs at least 2'],
  [{ loss: 'hinge', classes: ['a', 'b'] }, 'model.classes: hinge loss has none'],
  [{ classes: ['1', '1.0'] }, 'listed twice'],
  [{ type: 'module' }, 'model.module: is required'],
  [{ type: 'fm', module: 'a.mjs' }, 'model.module: is for model.type module'],
  [{ options: { a: 1 } }, 'model.options'],
  [{ loss: 'squared', keepNegatives: 0.5 }, 'no negative examples'],
])('%j is refused', (model, message) => {
  expect(() => parsePipeline({ source: { simulate: {} }, model }, 'the test')).toThrow(message);
});
