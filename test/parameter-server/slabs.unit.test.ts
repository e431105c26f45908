import { afterEach, expect, test, vi } from 'vitest';
import '../../src/app/components.js';
import { plainVector } from '../../src/learning/optimizers/create.js';
import { KeyStore } from '../../src/parameter-server/table/key-store.js';
import { mix } from '../../src/records/features/hash.js';
import { LocalModel } from '../../src/training/workers/local-model.js';

/* A WebAssembly memory is slow to create, takes 10 GB of address space, and is freed only by garbage collection. */

const LINEAR = { type: 'adagrad', learningRate: 0.1, beta: 1, l1: 0, l2: 0, halfLife: 0 };
const vector = { ...plainVector({ groups: 1, size: 2 }), learningRate: 0.1, spread: 0.1, after: 1 };
const FACTORS = { ...LINEAR, vector };

function updateOf(first, count, width) {
  const keys = Int32Array.from({ length: 2 * count }, (_, at) => mix(2 * first + at + 1) || 1);
  return { keys, values: new Float32Array(width * count).fill(1), counts: new Int32Array(count).fill(1) };
}

function countMemories() {
  const { Memory } = WebAssembly;
  return vi.spyOn(WebAssembly, 'Memory').mockImplementation(
    class {
      constructor(pages) {
        // biome-ignore lint/correctness/noConstructorReturn: an instance accepts only a real memory
        return new Memory(pages);
      }
    },
  );
}

afterEach(() => vi.restoreAllMocks());

test('a local model starts each push from scratch, and reuses its memory', () => {
  const movesOf = (local, round) => {
    const update = updateOf(100 * round, 300, 6);
    local.restart(1 + (round % 3));
    return local.learn(update, local.pull(update.keys));
  };
  const rounds = [1, 2, 3, 4, 5, 6];
  const expected = rounds.map((round) => movesOf(new LocalModel({ ...FACTORS }), round));
  const local = new LocalModel(FACTORS);
  movesOf(local, 0);
  const memories = countMemories();
  expect(rounds.map((round) => movesOf(local, round))).toEqual(expected);
  expect(memories).not.toHaveBeenCalled();
});

test('a cleared table releases the memory that its last keys did not need', () => {
  const store = new KeyStore(LINEAR);
  const bytes = [100_000, 5000].map((count) => {
    const { keys, values, counts } = updateOf(0, count, 3);
    store.push(keys, values, counts);
    store.table.clear();
    expect([store.table.size, store.pull(keys).some(Boolean)]).toEqual([0, false]);
    return store.table.bytes;
  });
  expect(bytes[1]).toBeLessThan(bytes[0] / 4);
});

test('unsorted keys are learned correctly in a table of many slabs, without a bulk copy for each key', () => {
  const store = new KeyStore(LINEAR);
  const all = updateOf(0, 300_000, 3);
  store.push(all.keys, all.values, all.counts);
  expect(new Set(store.table.segments.map(({ slab }) => slab)).size).toBe(16);
  const { keys, values, counts } = updateOf(0, 2000, 3);
  const copies = vi.spyOn(Buffer.prototype, 'fill');
  store.push(keys, values, counts);
  expect(copies.mock.calls.length).toBeLessThan(20);
  const accumulators = store.pull(all.keys).filter((_, at) => at % 3 === 1);
  expect(accumulators.every((sum, key) => sum === (key < 2000 ? 2 : 1))).toBe(true);
});
