import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { floatsOf, wordsOf } from '../../src/base/vectors.js';
import { History } from '../../src/extensions/status-page/history.js';
import { Dictionary } from '../../src/parameter-server/table/dictionary.js';
import { KeyStore } from '../../src/parameter-server/table/key-store.js';
import { hashText } from '../../src/records/features/hash.js';
import { ALL_NAMES, NameList, NameWriter } from '../../src/records/features/names.js';

const namesIn = (block) => {
  const list = new NameList(block);
  return Array.from({ length: list.count }, (_, at) => list.nameAt(at));
};

function listOf(names) {
  const writer = new NameWriter();
  for (const name of names) writer.add(hashText(name).high, hashText(name).low, name);
  return new NameList(writer.block);
}

/** A store in which the key named N has the weight N. */
function storeOf(weights) {
  const store = KeyStore.forScoring();
  for (const weight of weights) {
    const { high, low } = hashText(String(weight));
    const entry = Int32Array.of(high, low, 1, 0, 0, 0);
    floatsOf(entry).set([1, weight, 1], 3);
    store.load(entry);
  }
  return store;
}

test('a block returns every name, shortens long ones between characters, and detects truncation', () => {
  const texts = fc.array(fc.string({ unit: 'binary', maxLength: 120, size: 'max' }), { minLength: 1 });
  fc.assert(
    fc.property(texts, (names) => {
      const list = listOf(names);
      for (const [at, name] of names.entries()) {
        const kept = list.nameAt(at);
        expect([list.keys[2 * at], list.keys[2 * at + 1]]).toEqual([hashText(name).high, hashText(name).low]);
        if (Buffer.byteLength(name) <= 160) expect(kept).toBe(name);
        else
          expect([kept.at(-1), name.startsWith(kept.slice(0, -1)), Buffer.byteLength(kept) <= 160]).toEqual([
            '…',
            true,
            true,
          ]);
      }
      expect([list.isWhole, new NameList(list.bytes.subarray(0, -1)).isWhole]).toEqual([true, false]);
    }),
    { seed: 1 },
  );
});

test('a dictionary stays within its size, keeps the strongest, and names no key that is missing from the store', () => {
  const weights = fc.uniqueArray(fc.integer({ min: -999, max: 999 }), {
    minLength: 1,
    maxLength: 80,
    selector: Math.abs,
    size: 'max',
  });
  fc.assert(
    fc.property(weights, fc.integer({ min: 0, max: 40 }), (all, size) => {
      const dictionary = new Dictionary(storeOf(all));
      dictionary.resize(size);
      for (let at = 0; at < all.length; at += 7) {
        dictionary.add(listOf([...all.slice(Math.max(0, at - 2), at + 7).map(String), 'never learned']));
        expect(namesIn(dictionary.block).length).toBeLessThanOrEqual(size);
      }
      const kept = namesIn(dictionary.block).map(Number);
      const strongest = all.toSorted((a, b) => Math.abs(b) - Math.abs(a)).slice(0, Math.ceil(0.75 * size));
      expect(kept).toEqual(expect.arrayContaining(strongest));
      expect(all).toEqual(expect.arrayContaining(kept));
      expect(new Set(kept).size).toBe(kept.length);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test('a dictionary asks for the strongest keys that it has no name for', () => {
  const store = storeOf([1, -9, 5, 7]);
  const dictionary = new Dictionary(store);
  dictionary.resize(10);
  dictionary.add(listOf(['7']));
  const { keys } = listOf(['1', '-9', '5', '7']);
  const asked = (most) => [...wordsOf(dictionary.unnamed(keys, store.pull(keys), most))];
  expect(asked(4)).toEqual([...listOf(['-9', '5', '1']).keys]);
  expect(asked(2)).toEqual([...listOf(['-9']).keys]);
  expect(asked(ALL_NAMES)).toHaveLength(6);
});

test('history is bounded, and a minute has the mean of its rates', () => {
  const history = new History();
  for (let second = 1; second <= 100_000; second++)
    history.add({ time: second, examplesPerSecond: second % 60 === 0 ? 600 : 0 });
  expect(history.after(0, 'second')).toHaveLength(900);
  expect(history.after(99_998, 'second').map(({ time }) => time)).toEqual([99_999, 100_000]);
  expect(history.after(0, 'minute').map(({ examplesPerSecond }) => examplesPerSecond)).toEqual(Array(1440).fill(10));
});

test('a large dictionary yields to other work while it is ranked', async () => {
  const weights = Array.from({ length: 10_000 }, (_, at) => 1 + ((at * 7919) % 10_000));
  const dictionary = new Dictionary(storeOf(weights));
  dictionary.resize(weights.length);
  dictionary.add(listOf(weights.map(String)));
  let hasWaited = false;
  setImmediate(() => {
    hasWaited = true;
  });
  expect(namesIn(await dictionary.strongestAsync(3)).sort()).toEqual(['10000', '9998', '9999']);
  expect(hasWaited).toBe(true);
  expect(namesIn(await dictionary.strongestAsync(ALL_NAMES))).toEqual(weights.map(String));
});

test('a large dictionary that is full drops weak names a piece at a time, and leaves earlier blocks as they were', () => {
  const names = Array.from({ length: 12_000 }, (_, at) => String(1 + ((at * 7919) % 12_000)));
  const dictionary = new Dictionary(storeOf(names.map(Number)));
  dictionary.resize(8000);
  dictionary.add(listOf(names.slice(0, 8000)));
  const full = dictionary.block;
  for (let first = 8000; first < names.length; first += 500) dictionary.add(listOf(names.slice(first, first + 500)));
  const kept = namesIn(dictionary.block).map(Number);
  expect(kept).toHaveLength(12_000 - 4 * 1024);
  expect(new Set(kept.filter((weight) => weight > 6000)).size).toBe(6000);
  expect(namesIn(full)).toEqual(names.slice(0, 8000));
});
