import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { edgesOf } from '../../../src/models/gbdt/solver/bins.js';
import { sampleFeatures } from '../../../src/models/gbdt/solver/booster.js';
import { indexerArrays, NodeIndexer } from '../../../src/models/gbdt/solver/node-indexer.js';
import { addValue, createSketches, heightOf, SketchMerger } from '../../../src/models/gbdt/solver/sketch.js';
import { KeyNumbers } from '../../../src/records/features/key-numbers.js';
import { createArena } from '../../../src/runtime/wasm-memory.js';
import { seededRandom } from '../../support/statistics.js';

const upTo = (count) => Array.from({ length: count }, (_, at) => at);

function createIndexer(rows) {
  const memory = createArena('gbdt', (allocate) => ({
    ...indexerArrays(allocate, rows),
    sides: allocate(Uint8Array, rows),
  }));
  return { ...memory, indexer: new NodeIndexer(memory) };
}

/** Splits a node that has another node's row on each side. Returns the indexer's result and a naive filter's result. */
function splitBothWays({ order, sides, indexer }, isRight, sampled) {
  const count = isRight.length;
  const rows = upTo(count + 2).map((at) => 1000 - at);
  order.set(rows);
  sides.fill(255);
  for (const [at, side] of isRight.entries()) if (!side) sides[at >> 3] &= ~(1 << (at & 7));
  const children = indexer.split({ start: 1, unsampled: 1 + sampled, end: 1 + count }, sides.byteOffset);
  const listed = (from, to) => [...order.subarray(from, to)];
  const found = children.flatMap(({ start, unsampled, end }) => [listed(start, unsampled), listed(unsampled, end)]);
  const naive = [false, true].flatMap((side) =>
    [true, false].map((isSampled) =>
      rows.slice(1, -1).filter((_, at) => isRight[at] === side && at < sampled === isSampled),
    ),
  );
  return [
    JSON.stringify([found, listed(0, count + 2)]),
    JSON.stringify([naive, [rows[0], ...naive.flat(), rows[count + 1]]]),
  ];
}

test('the indexer agrees with a naive partition on every pattern of up to 10 rows, however many are sampled', () => {
  const memory = createIndexer(12);
  const wrong = [];
  let cases = 0;
  for (let count = 0; count <= 10; count++) {
    for (let pattern = 0; pattern < 2 ** count; pattern++) {
      const isRight = upTo(count).map((at) => ((pattern >> at) & 1) === 1);
      for (let sampled = 0; sampled <= count; sampled++, cases++) {
        const [found, naive] = splitBothWays(memory, isRight, sampled);
        if (found !== naive) wrong.push({ isRight, sampled, found });
      }
    }
  }
  expect(wrong.slice(0, 3)).toEqual([]);
  expect(cases).toBe(20_481);
});

test('the indexer agrees with a naive partition on patterns that span several words of bits', () => {
  const memory = createIndexer(202);
  const agrees = (isRight, share) => {
    const [found, naive] = splitBothWays(memory, isRight, share % (isRight.length + 1));
    expect(found).toBe(naive);
  };
  fc.assert(fc.property(fc.array(fc.boolean(), { maxLength: 200, size: 'max' }), fc.nat(), agrees), { seed: 9 });
});

test('sampling depends only on the seed and the row index, and never takes a validation row', () => {
  const sampleOf = (rows, trainingRows, firstRow, seed) => {
    const { order, indexer } = createIndexer(rows);
    const { unsampled } = indexer.root(trainingRows, firstRow, 0.3, seed);
    expect([...order].sort((a, b) => a - b)).toEqual(upTo(rows));
    return [...order.subarray(0, unsampled)].map((row) => firstRow + row);
  };
  const whole = sampleOf(5100, 5000, 0, 7);
  expect(whole.length / 5000).toBeCloseTo(0.3, 1);
  expect([...sampleOf(1234, 1234, 0, 7), ...sampleOf(3800, 3766, 1234, 7)]).toEqual(whole);
  const other = new Set(sampleOf(5000, 5000, 0, 8));
  expect(whole.filter((row) => other.has(row)).length / whole.length).toBeCloseTo(0.3, 1);
});

test('features are sampled without replacement, each as often as any other', () => {
  const times = upTo(10).fill(0);
  for (let seed = 0; seed < 2000; seed++) {
    const chosen = new Set(sampleFeatures(10, 0.4, seed * 7919));
    expect(chosen.size).toBe(4);
    for (const feature of chosen) times[feature]++;
  }
  for (const count of times) expect(Math.abs(count - 800)).toBeLessThan(80);
  expect([...sampleFeatures(3, 1, 5)]).toEqual([0, 1, 2]);
  expect(sampleFeatures(3, 0.01, 5)).toHaveLength(1);
});

function quantilesOf(values, partOf, parts, capacity) {
  const sketches = upTo(parts).map(() => createSketches([values.length], capacity));
  for (const [row, value] of values.entries()) addValue(sketches[partOf(row)], 0, value, heightOf(row, 1));
  return [...new SketchMerger(sketches, capacity).quantiles(0)];
}

test('merged sketches equal the sketch of the whole, and are exact until they are full', () => {
  const merges = (rows) => {
    const values = rows.map(([value]) => value);
    const whole = quantilesOf(values, () => 0, 1, 32);
    expect(quantilesOf(values, (row) => rows[row][1], 4, 32)).toEqual(whole);
    if (values.length <= 32) expect(whole).toEqual(values.toSorted((a, b) => a - b));
    else expect(whole.length).toBeLessThanOrEqual(32);
  };
  const rows = fc.array(fc.tuple(fc.integer({ min: -50, max: 50 }), fc.nat(3)), { maxLength: 200, size: 'max' });
  fc.assert(fc.property(rows, merges), { seed: 9 });
});

test('the ranks of a full sketch are within 1%, even of sorted values', () => {
  const count = 300_000;
  const quantiles = quantilesOf(upTo(count), (row) => Math.floor((3 * row) / count), 3, undefined);
  expect(quantiles.length).toBeLessThan(count / 4);
  const errors = quantiles.map((value, rank) => Math.abs(value / count - rank / quantiles.length));
  expect(errors.reduce((a, b) => Math.max(a, b))).toBeLessThan(0.01);
});

test('bin edges ascend, respect the limit, and separate all distinct values when there are enough bins', () => {
  const cuts = (values, most) => {
    const sorted = Float32Array.from(values).sort();
    const edges = edgesOf(sorted, most);
    const binOf = (value) => edges.findIndex((edge) => value <= edge);
    const distinct = new Set(sorted).size;
    expect(edges.length).toBeLessThanOrEqual(most);
    expect(new Set([...sorted].map(binOf)).size).toBe(edges.length);
    if (distinct <= most) expect(edges.length).toBe(distinct);
    else expect(edges.length).toBeGreaterThan(1);
  };
  const value = fc.oneof(
    fc.constantFrom(0, -0, 1, 1 + 2 ** -23),
    fc.float({ min: -(2 ** 99), max: 2 ** 99, noNaN: true }),
  );
  const values = fc.array(value, { minLength: 1, maxLength: 80, size: 'max' });
  fc.assert(fc.property(values, fc.integer({ min: 2, max: 40 }), cuts), { seed: 9, numRuns: 500 });
});

test('a value that most rows hold takes one bin, and the rest share the others evenly', () => {
  const random = seededRandom(3);
  const sorted = Float32Array.from({ length: 10_000 }, (_, at) => (at < 9000 ? 0 : random() - 0.3)).sort();
  const edges = edgesOf(sorted, 21);
  const counts = edges.map((edge, at) => sorted.filter((value) => value <= edge && !(value <= edges[at - 1])).length);
  expect(counts).toHaveLength(21);
  expect(counts.filter((count) => count > 60)).toEqual([9000]);
});

test('keys are numbered as a Map numbers them', () => {
  const agrees = (keys) => {
    const numbers = new KeyNumbers();
    const known = new Map();
    for (const key of keys) {
      expect(numbers.find(...key)).toBe(known.get(String(key)) ?? -1);
      if (!known.has(String(key))) known.set(String(key), known.size);
      expect(numbers.add(...key)).toBe(known.get(String(key)));
    }
  };
  const half = fc.integer({ min: -8, max: 8 });
  fc.assert(fc.property(fc.array(fc.tuple(half, half), { maxLength: 200, size: 'max' }), agrees), {
    seed: 9,
    numRuns: 20,
  });
});
