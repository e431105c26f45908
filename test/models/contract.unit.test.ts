import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import '../../src/app/components.js';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { componentsOf } from '../../src/base/components.js';
import { SEGMENTS, weightPlaces } from '../../src/learning/key-layout.js';
import { readModel, writeModel } from '../../src/learning/model-file.js';
import { ShardState } from '../../src/parameter-server/shard/state.js';
import { Predictors } from '../../src/serving/predictors.js';
import { scratch } from '../support/cli.js';
import { linesFor, MODELS, modelInProcess, randomFrom, recordsOf } from './support.js';

/* What every online model must do, tested in one thread. pipeline.test.ts tests models in separate processes. */

const LOSS_OF = {
  logistic: (margin, label) => Math.log1p(Math.exp(label ? -margin : margin)),
  squared: (margin, label, scale) => ((margin - label) / scale) ** 2 / 2,
  hinge: (margin, label) => Math.max(0, 1 - (label ? margin : -margin)),
  squaredHinge: (margin, label) => Math.max(0, 1 - (label ? margin : -margin)) ** 2 / 2,
  softmax: (loss) => loss,
};

function lossOf({ loss, target }, scores) {
  let sum = 0;
  for (let at = 0; at < scores.length; at += 3) sum += LOSS_OF[loss](scores[at], scores[at + 1], target.scale);
  return sum;
}

test('every online model type has a case in MODELS, in support.ts', () => {
  const online = componentsOf('model')
    .filter(({ keyed }) => keyed)
    .map(({ name }) => name);
  const covered = MODELS.map(([, model]) => parsePipeline({ source: { simulate: {} }, model }, 'the test').model.type);
  expect(new Set(covered)).toEqual(new Set(online));
});

describe.each(MODELS)('%s', (name, settings) => {
  const batchAt = (seed, count = 40) => recordsOf(linesFor(settings.loss, count, seed));
  async function trained(batches = 6) {
    const model = await modelInProcess(settings, batchAt(0));
    for (let seed = 1; seed <= batches; seed++) model.learn(batchAt(seed));
    return model;
  }
  const entriesOf = (store) => Array.from({ length: SEGMENTS }, (_, segment) => store.entriesOf(segment));

  // The members of a blend each learn from their own loss, so deep/network.unit.test.ts checks their gradients.
  if (settings.type !== 'deep')
    test('pushes the numerical gradient of its loss, with the local pass off', async () => {
      const { spec, optimizer, batch, pull, score } = await trained(1);
      const records = batchAt(99, 4);
      const { keys, pulled } = pull(records);
      const random = randomFrom(7);
      const places = Array.from({ length: keys.length / 2 }, (_, key) => {
        const all = [...weightPlaces(optimizer.vector)].map((place) => key * batch.width + place);
        // The bias has no factors.
        return spec.rank && keys[2 * key] === 0 ? all.slice(0, 1) : all;
      }).flat();
      const point = pulled.slice();
      for (const place of places) point[place] = 0.8 * (random() - 0.5);
      pull(records, (values) => values.set(point));
      batch.run(optimizer, 1, false);
      const pushed = batch.viewGradients(0).values.slice();
      const lossAt = (place, move) =>
        lossOf(
          spec,
          score(records, (values) => {
            values.set(point);
            values[place] += move;
          }),
        );
      expect(places.filter((place) => Math.abs(pushed[place]) > 0.01).length).toBeGreaterThan(4);
      const here = lossAt(0, 0);
      for (const place of places) {
        // Hinges and rectifiers have corners, near which the gradient lies between the slopes on either side.
        const slopes = [2e-3, -2e-3].map((move) => (lossAt(place, move) - here) / move);
        expect(pushed[place]).toBeGreaterThan(Math.min(...slopes) - 3e-3);
        expect(pushed[place]).toBeLessThan(Math.max(...slopes) + 3e-3);
      }
    });

  test('scores rows as pulled, and lowers its loss with the local pass and without', async () => {
    for (const localPass of [true, false]) {
      const { spec, learn, score } = await trained(0);
      const before = lossOf(spec, score(batchAt(99, 200)));
      for (let seed = 1; seed <= 30; seed++) {
        const asPulled = score(batchAt(seed, 20));
        expect(learn(batchAt(seed, 20), localPass)).toEqual(asPulled);
      }
      expect(lossOf(spec, score(batchAt(99, 200)))).toBeLessThan(0.95 * before);
    }
  });

  test('predicts and explains from its file as it does from its shard', async () => {
    const { spec, store, batch, score } = await trained();
    const path = scratch()('model');
    await writeModel(path, { name, examples: 240, spec, blocks: entriesOf(store) });
    expect(readFileSync(path).readUInt32LE(8)).toBe(5);
    const predictor = await new Predictors().load(await readModel(path));
    const records = batchAt(99, 10);
    score(records);
    const expected = Array.from({ length: 10 }, (_, row) => batch.prediction(row));
    expect(new Set(expected.map((one) => JSON.stringify(one))).size).toBeGreaterThan(5);
    expect((await predictor.predict(records)).results).toEqual(expected);
    for (const [row, explanation] of (await predictor.explain(records)).results.entries()) {
      const { prediction, margin, baseline, contributions } = explanation;
      expect(prediction).toEqual(expected[row]);
      expect(contributions.reduce((sum, { contribution }) => sum + contribution, baseline)).toBeCloseTo(margin, 3);
      if (!spec.module) expect(contributions).toHaveLength(6);
    }
  });

  test('resumes from a checkpoint exactly as if it had not stopped', async () => {
    const unbroken = await trained(6);
    const resumed = await trained(3);
    const { spec, optimizer } = resumed;
    const stored = {
      spec: JSON.stringify(spec),
      loss: spec.loss,
      optimizer,
      windowExamples: 1,
      admitAfter: 1,
      maxBytes: 0,
    };
    const state = new ShardState(0, 1, 0, stored);
    for (const slots of resumed.store.table.snapshot().blocks()) state.keys.addSlots(slots, 0);
    const { keys: store } = (await ShardState.read(state.snapshot().frames())).state;
    for (let seed = 4; seed <= 6; seed++) {
      const { keys } = resumed.pull(batchAt(seed));
      resumed.batch.receive(0, store.pull(keys));
      resumed.batch.run(optimizer, 1, !spec.module);
      const { values, counts } = resumed.batch.viewGradients(0);
      store.push(keys, values, counts);
    }
    expect(entriesOf(store).flatMap((block) => [...block])).toEqual(
      entriesOf(unbroken.store).flatMap((block) => [...block]),
    );
  });

  test('ignores unseen features, creates no key to score them, and accepts empty rows and batches', async () => {
    const { store, batch, learn, score } = await trained();
    const [line] = linesFor(settings.loss, 1, 99);
    const [label] = line.split(' ');
    const { size } = store.table;
    score(recordsOf([line, `${line} 0:new:1 9:other:2`, label, `${label} 1:new:1`]));
    expect(batch.prediction(1)).toEqual(batch.prediction(0));
    expect(batch.prediction(3)).toEqual(batch.prediction(2));
    expect(store.table.size).toBe(size);
    expect(learn(recordsOf([]))).toHaveLength(0);
    expect([...learn(recordsOf([label, `${line} 9:other:2`]))].every(Number.isFinite)).toBe(true);
    expect(store.table.size).toBe(size + 1);
  });
});
