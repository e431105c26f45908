import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mix } from '../../src/features/hash.js';
import { KeyStore } from '../../src/shards/key-store.js';
import { SEGMENTS } from '../../src/shards/table.js';
import { Entry } from '../../src/storage/model-file.js';
import { floatsOf } from '../../src/vectors.js';

/** At this rate a weight is minus the sum of its gradients, exactly. */
const SUMMING = { type: 'sgd', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 };
/** Few segments, so that they grow; and keys that share a low half, so that probes collide. */
const keyOf = (id) => [(id << 8) | [0, 1, 255][id % 3], mix(id >> 2) || 1];
const idOf = (high) => high >> 8;

function push(store, ids, gradient) {
  const values = Float32Array.from(ids.flatMap(() => [gradient, 1, 1]));
  store.push(Int32Array.from(ids.flatMap(keyOf)), values, new Int32Array(ids.length).fill(1));
}

function contentsOf(store) {
  const contents = new Map();
  for (let segment = 0; segment < SEGMENTS; segment++) {
    const entries = store.entriesOf(segment);
    for (let at = 0; at < entries.length; at += Entry.words)
      contents.set(idOf(entries[at]), `${floatsOf(entries)[at + Entry.weight]} after ${entries[at + Entry.count]}`);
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

test('a store holds what a Map does, and its snapshot what the Map held then', () => {
  const property = fc.property(fc.array(step), fc.array(step), (before, during) => {
    const [store, restored] = [new KeyStore(SUMMING), new KeyStore(SUMMING)];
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
});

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
