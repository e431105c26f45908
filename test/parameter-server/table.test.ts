import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { registerComponents } from '../../src/base/components.js';
import { floatsOf } from '../../src/base/vectors.js';
import { SEGMENTS } from '../../src/learning/key-layout.js';
import { countKeys, KeyEntry } from '../../src/learning/model-file.js';
import { createOptimizer } from '../../src/learning/optimizers/create.js';
import { hasLanes, optimizerTypeNames } from '../../src/learning/optimizers/optimizer-type.js';
import { ProximalDescent } from '../../src/learning/optimizers/proximal-descent.js';
import { KeyStore } from '../../src/parameter-server/table/key-store.js';
import { mix } from '../../src/records/features/hash.js';

/** At this rate a weight is minus the sum of its gradients, exactly. */
const SUMMING = { type: 'sgd', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 };
/** Few segments, so that they grow; and keys that share a low half, so that probes collide. */
const keyOf = (id) => [(id << 8) | [0, 1, 255][id % 3], mix(id >> 2) || 1];
const idOf = (high) => high >> 8;

/** SGD without a WebAssembly rule, as a new optimiser might start out. */
class PlainSgd extends ProximalDescent {
  rateAt() {
    return this.settings.learningRate;
  }
}
registerComponents([
  {
    kind: 'optimizer',
    name: 'plain',
    isAdaptive: false,
    defaultRate: () => 1,
    create: (settings) => new PlainSgd(settings),
  },
]);

function push(store, ids, gradient) {
  const values = Float32Array.from(ids.flatMap(() => [gradient, 1, 1]));
  store.push(Int32Array.from(ids.flatMap(keyOf)), values, new Int32Array(ids.length).fill(1));
}

function contentsOf(store) {
  const contents = new Map();
  for (let segment = 0; segment < SEGMENTS; segment++) {
    const entries = store.entriesOf(segment);
    for (let at = 0; at < entries.length; at += KeyEntry.words)
      contents.set(
        idOf(entries[at]),
        `${floatsOf(entries)[at + KeyEntry.weight]} after ${entries[at + KeyEntry.count]}`,
      );
  }
  return contents;
}

const pushing = fc.record({
  first: fc.nat(600),
  count: fc.oneof(fc.nat(5), fc.nat(300)),
  gradient: fc.integer({ min: 1, max: 9 }),
});
const step = fc.oneof(
  { weight: 5, arbitrary: pushing },
  fc.record({ dropEvery: fc.integer({ min: 1, max: 5 }) }),
  fc.record({ blocksToRead: fc.constantFrom(1, 2, 200) }),
);

test.each(['sgd', 'plain'])(
  'a store with %s holds what a Map does, and its snapshot what the Map held then',
  (type) => {
    const property = fc.property(fc.array(step), fc.array(step), (before, during) => {
      const store = new KeyStore({ ...SUMMING, type });
      const restored = new KeyStore(SUMMING);
      const naive = new Map();
      const listed = () => new Map([...naive].map(([id, [weight, count]]) => [id, `${weight} after ${count}`]));
      let blocks: Iterator<Int32Array> | undefined;
      const take = ({ first = 0, count = 0, gradient, dropEvery, blocksToRead = 0 }) => {
        const ids = Array.from({ length: count }, (_, at) => first + at);
        push(store, ids, gradient);
        for (const id of ids) naive.set(id, [(naive.get(id)?.[0] ?? 0) - gradient, (naive.get(id)?.[1] ?? 0) + 1]);
        for (const segment of dropEvery ? store.table.segments : [])
          store.table.retain(segment, (at) => idOf(segment.words[at]) % dropEvery !== 0);
        for (const id of naive.keys()) if (id % dropEvery === 0) naive.delete(id);
        for (let read = 0; read < blocksToRead; read++) restored.table.addBlock(blocks?.next().value ?? []);
      };
      before.forEach(take);
      const then = listed();
      blocks = store.table.snapshot().blocks()[Symbol.iterator]();
      [...during, { blocksToRead: SEGMENTS }].forEach(take);
      const sorted = (map) => [...map].sort(([a], [b]) => a - b).join();
      expect(sorted(contentsOf(restored))).toBe(sorted(then));
      expect(sorted(contentsOf(store))).toBe(sorted(listed()));

      const ids = Array.from({ length: 1000 }, (_, id) => id);
      const pulled = store.pull(Int32Array.from(ids.flatMap(keyOf)));
      expect(ids.map((id) => pulled[3 * id]).join()).toBe(ids.map((id) => naive.get(id)?.[0] ?? 0).join());
      expect(store.table.size).toBe(naive.size);
    });
    fc.assert(property, { seed: 1, numRuns: 150 });
  },
);

test('a cap that is lowered drops the least useful keys first', () => {
  const store = new KeyStore(SUMMING);
  const ids = Array.from({ length: 3000 }, (_, id) => id);
  const useful = ids.filter((id) => id % 20 === 0);
  push(store, ids, 1);
  push(store, useful, 1);
  store.retention.setPolicy({ admitAfter: 1, sketchBytes: 0, expireAfterSeconds: 0, maxBytes: 1 << 20 });
  const contents = contentsOf(store);
  expect(store.retention.evicted).toBeGreaterThan(2000);
  expect(contents.size + store.retention.evicted).toBe(ids.length);
  expect(useful.map((id) => contents.get(id))).toEqual(useful.map(() => '-2 after 2'));
});

test('an optimiser without a WebAssembly rule leaves the same slots as the same optimiser with one', () => {
  const settings = { ...SUMMING, learningRate: 0.3, l1: 0.01, l2: 0.1, halfLife: 1 };
  expect(createOptimizer(settings).kernel).toBeDefined();
  expect(createOptimizer({ ...settings, type: 'plain' }).kernel).toBeUndefined();
  const [withKernel, plain] = ['sgd', 'plain'].map((type) => {
    const store = new KeyStore({ ...settings, type });
    const ids = Array.from({ length: 5000 }, (_, id) => id);
    const keys = Int32Array.from(ids.flatMap(keyOf));
    for (let round = 1; round <= 3; round++) {
      const values = Float32Array.from(ids.flatMap((id) => [Math.sin(id * round), 1 + id, round]));
      store.retention.advance(10);
      store.push(
        keys,
        values,
        Int32Array.from(ids, (id) => (id + round) % 4),
      );
    }
    return [store.pull(keys).join(), ...store.table.segments.map(({ words }) => words.join())];
  });
  expect(plain).toEqual(withKernel);
});

test.each(optimizerTypeNames().filter((type) => !hasLanes({ type })))(
  'the table updates and reads a weight to the same bits as %s does in TypeScript',
  (type) => {
    const positive = fc.float({ min: Math.fround(0.01), max: 10, noNaN: true });
    const orNone = fc.oneof(fc.constant(0), positive);
    const settings = fc.record({
      type: fc.constant(type),
      learningRate: positive,
      beta: positive,
      l1: orNone,
      l2: orNone,
      halfLife: fc.constantFrom(0, 1),
    });
    const gradient = fc.oneof(fc.float({ min: -5, max: 5, noNaN: true }), fc.constantFrom(-(2 ** 40), 2 ** 40));
    const pushes = fc.array(fc.tuple(gradient, positive, fc.integer({ min: 1, max: 9 })), { minLength: 1 });
    // Enough keys that a pull goes through the kernel too.
    const keys = Int32Array.from(Array.from({ length: 20 }, (_, id) => keyOf(3 * id)).flat());
    const property = fc.property(settings, pushes, (chosen, list) => {
      const store = new KeyStore(chosen);
      const optimizer = createOptimizer(chosen);
      const state = new Float32Array(2);
      for (const [sum, squares, count] of list) {
        store.push(keys, Float32Array.from(Array(20).fill([sum, squares, 1]).flat()), new Int32Array(20).fill(count));
        optimizer.update(state, 0, sum, state[1] * (chosen.halfLife ? 2 ** -count : 1) + squares, count);
        const expected = [Math.fround(optimizer.weight(state, 0)), state[1], 1];
        expect([...store.pull(keys)]).toEqual(Array(20).fill(expected).flat());
        expect([...store.pull(keys.subarray(0, 2))]).toEqual(expected);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  },
);

test.each([
  ['grouped by segment', (ids) => ids.toSorted((a, b) => (a % 3) - (b % 3))],
  ['in no order', (ids) => ids],
])('segments that move to larger memory and back keep their keys, pushed %s', (_, order) => {
  const store = new KeyStore(SUMMING);
  const restored = new KeyStore(SUMMING);
  const idsUpTo = (end) => order(Array.from({ length: end }, (_, id) => id));
  const weights = (from, ids) => from.pull(Int32Array.from(ids.flatMap(keyOf))).filter((_, at) => at % 3 === 0);
  const reservationOf = (index) => store.table.segments[index].slab.segmentBytes;
  push(store, idsUpTo(3000), 1);
  const snapshot = store.table.snapshot();
  const firstReservation = reservationOf(0);
  const all = idsUpTo(120_000);
  push(store, all, 2);
  expect(reservationOf(0)).toBeGreaterThan(firstReservation);
  expect(weights(store, all).join()).toBe(all.map((id) => (id < 3000 ? -3 : -2)).join());
  for (const block of snapshot.blocks()) restored.table.addBlock(block);
  expect(weights(restored, all).join()).toBe(all.map((id) => (id < 3000 ? -1 : 0)).join());

  const largestReservation = reservationOf(0);
  for (const segment of store.table.segments) store.table.retain(segment, (at) => idOf(segment.words[at]) < 100);
  expect(reservationOf(0)).toBeLessThan(largestReservation);
  expect(weights(store, all).join()).toBe(all.map((id) => (id < 100 ? -3 : 0)).join());
});

test('a push finds its keys whatever places it is given as hints', () => {
  const place = fc.oneof(fc.integer(), fc.nat(3000));
  const ids = Array.from({ length: 300 }, (_, id) => id);
  const property = fc.property(fc.int32Array({ minLength: 300, maxLength: 300 }), place, (wild, near) => {
    const store = new KeyStore(SUMMING);
    push(store, ids.slice(100), 1);
    const keys = Int32Array.from(ids.flatMap(keyOf));
    const values = Float32Array.from(ids.flatMap(() => [2, 1, 1]));
    store.push(
      keys,
      values,
      new Int32Array(300).fill(1),
      wild.map((word, at) => (at % 2 ? word : near + at)),
    );
    expect(contentsOf(store)).toEqual(new Map(ids.map((id) => [id, id < 100 ? '-2 after 1' : '-3 after 2'])));
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test('a store counts its keys as its model file would', async () => {
  const store = new KeyStore(SUMMING);
  push(store, [1, 2, 3, 4, 5], 1);
  push(store, [2, 4], -1);
  const blocks = Array.from({ length: SEGMENTS }, (_, segment) => store.entriesOf(segment));
  expect(store.count()).toEqual({ keys: 5, nonzero: 3 });
  expect(await countKeys({ blocks, spec: { type: 'linear' } })).toEqual(store.count());
});
