import { describe, expect, test } from 'vitest';
import '../../../src/app/components.js';
import { HEAD_WIDTH, PINNED_SCALE, SCALE_PLACE } from '../../../src/learning/key-layout.js';
import { DENSE_KEYS, UNITS } from '../../../src/models/deep/network.js';
import { linesFor, modelInProcess, randomFrom, recordsOf } from '../support.js';

const LOSS_OF = {
  logistic: (margin, label) => Math.log1p(Math.exp(label ? -margin : margin)),
  squared: (margin, label, scale) => ((margin - label) / scale) ** 2 / 2,
};
const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (a, b) => sum(a.map((value, at) => value * b[at]));

describe.each([
  ['logistic', 6],
  ['squared', 4],
])('with %s loss at rank %i', (loss, rank) => {
  const records = recordsOf(linesFor(loss, 4, 99));

  /** Returns a model, and random weights for the keys of `records`. */
  async function randomModel() {
    const model = await modelInProcess({ type: 'deep', loss, rank }, recordsOf(linesFor(loss, 40)));
    for (const seed of [1, 2]) model.learn(recordsOf(linesFor(loss, 40, seed)));
    const { keys, pulled: point } = model.pull(records);
    const { width } = model.batch;
    const random = randomFrom(7);
    const starts = Array.from({ length: keys.length / 2 }, (_, key) => key * width);
    const startOf = (high, low) => starts.find((_, key) => keys[2 * key] === high && keys[2 * key + 1] === low);
    const dense = Array.from({ length: 3 * UNITS + 1 }, (_, key) =>
      startOf(DENSE_KEYS[2 * key], DENSE_KEYS[2 * key + 1]),
    );
    const sharePlace = dense.pop() + HEAD_WIDTH;
    const factorsAt = (start) => Array.from({ length: rank }, (_, factor) => start + HEAD_WIDTH + factor);
    const linearPlaces = starts.filter((start) => point[start + SCALE_PLACE] !== PINNED_SCALE);
    // The bias has no embedding.
    const embedded = linearPlaces.filter((start) => point[start + width - 1] > 0);
    const networkPlaces = [...embedded, ...dense].flatMap(factorsAt);
    for (const place of [...linearPlaces, ...networkPlaces]) point[place] = random() - 0.5;
    const scoreAt = (share, place = 0, move = 0) =>
      model.score(records, (values) => {
        values.set(point);
        values[sharePlace] = share;
        values[place] += move;
      });
    return { ...model, point, startOf, dense, factorsAt, linearPlaces, networkPlaces, scoreAt };
  }

  test('the score follows the formula', async () => {
    const { spec, batch, point, startOf, dense, factorsAt, scoreAt } = await randomModel();
    const scores = scoreAt(0.6);
    const { keys, values, starts } = batch.rows;
    const vectorAt = (start) => factorsAt(start).map((place) => point[place]);
    for (let row = 0; row < records.count; row++) {
      let linear = 0;
      const terms = [];
      for (let at = starts[row]; at < starts[row + 1]; at++) {
        const start = startOf(keys[2 * at], keys[2 * at + 1]);
        linear += values[at] * point[start];
        terms.push(vectorAt(start).map((factor) => values[at] * factor));
      }
      const pairs = terms.flatMap((term, at) => terms.slice(0, at).map((other) => [term, other]));
      const sums = terms[0].map((_, factor) => sum(terms.map((term) => term[factor])));
      const products = terms[0].map((_, factor) => sum(pairs.map(([a, b]) => a[factor] * b[factor])));
      let network = sum(products);
      for (let unit = 0; unit < UNITS; unit++) {
        const [onSums, onProducts, [bias, outputWeight]] = dense.slice(3 * unit, 3 * unit + 3).map(vectorAt);
        network += outputWeight * Math.max(0, bias + dot(onSums, sums) + dot(onProducts, products));
      }
      expect(scores[3 * row]).toBeCloseTo(spec.target.center + spec.target.scale * (linear + 0.6 * network), 4);
    }
  });

  test('each member pushes the numerical gradient of its own loss, with the local pass off', async () => {
    const { spec, optimizer, batch, pull, point, linearPlaces, networkPlaces, scoreAt } = await randomModel();
    pull(records, (values) => values.set(point));
    batch.run(optimizer, 1, false);
    const pushed = batch.viewGradients(0).values.slice();
    const lossAt = (...args) => {
      const scores = scoreAt(...args);
      return sum([0, 3, 6, 9].map((at) => LOSS_OF[loss](scores[at], scores[at + 1], spec.target.scale)));
    };
    for (const [share, places] of [
      [0, linearPlaces],
      [1, networkPlaces],
    ]) {
      expect(places.filter((place) => Math.abs(pushed[place]) > 0.01).length).toBeGreaterThan(places.length / 4);
      const here = lossAt(share);
      for (const place of places) {
        // Near a rectifier's corner, the gradient lies between the slopes on either side.
        const slopes = [2e-3, -2e-3].map((move) => (lossAt(share, place, move) - here) / move);
        expect(pushed[place]).toBeGreaterThan(Math.min(...slopes) - 3e-3);
        expect(pushed[place]).toBeLessThan(Math.max(...slopes) + 3e-3);
      }
    }
  });

  test('an explanation adds up to the score, and its baseline is the same for every row', async () => {
    const { batch, scoreAt } = await randomModel();
    scoreAt(0.6);
    const explanations = [0, 1, 2, 3].map((row) => batch.explain(row));
    for (const { margin, baseline, contributions } of explanations) {
      expect(baseline + sum([...contributions])).toBeCloseTo(margin, 4);
      expect(baseline).toBeCloseTo(explanations[0].baseline, 6);
    }
  });
});
