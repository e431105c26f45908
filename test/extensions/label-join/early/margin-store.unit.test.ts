import fc from 'fast-check';
import { expect, test } from 'vitest';
import { bytesOf } from '../../../../src/base/vectors.js';
import { MarginStore } from '../../../../src/extensions/label-join/early/margin-store.js';
import { EarlyState } from '../../../../src/extensions/label-join/early/shard-state.js';

const at = (offset, row = 0, partition = 't/0') => [
  { partition, offsets: Float64Array.of(offset), rows: Float64Array.of(row) },
];
const recall = (store, positions, model = 0) => store.recall(positions, [model]).margins[0][0];

function restored(state, shardIndex = 0) {
  const copy = new EarlyState(shardIndex);
  for (const frame of state.checkpointFrames()) copy.restore(frame);
  return copy;
}

test('each row keeps its first margin through a checkpoint, until its offset is dropped', () => {
  const place = fc.tuple(fc.nat(1200), fc.nat(2), fc.constantFrom('t/0', 't/1'), fc.nat(1));
  const property = fc.property(fc.array(place, { maxLength: 60 }), fc.nat(1200), fc.nat(1200), (places, low, high) => {
    const state = new EarlyState(0);
    for (const [margin, [offset, row, partition, model]] of places.entries())
      state.margins.hold(at(offset, row, partition), model, Float32Array.of(margin), 1);
    const { margins } = restored(state);
    margins.dropBefore('t/0', low);
    margins.dropFrom('t/1', high);
    for (const one of places) {
      const [offset, row, partition, model] = one;
      if (partition === 't/0' && offset < low) continue;
      const first = places.findIndex((other) => String(other) === String(one));
      const expected = partition === 't/1' && offset >= high ? Number.NaN : first;
      expect(recall(margins, at(offset, row, partition), model)).toBe(expected);
    }
    for (const partition of ['t/0', 't/1']) margins.dropBefore(partition, 2000);
    expect(margins.bytes).toBe(0);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a full store takes no more until it has been trimmed', () => {
  const store = new MarginStore(2000);
  for (const offset of [0, 1000]) store.hold(at(offset), 0, Float32Array.of(1), 5);
  expect([recall(store, at(0)), recall(store, at(1000))]).toEqual([1, Number.NaN]);
  expect([store.recall(at(0), [0]).scoredAt, store.recall(at(1000), [0]).scoredAt]).toEqual([5, 0]);
  store.dropBefore('t/0', 1000);
  store.hold(at(2000), 0, Float32Array.of(2), 6);
  expect(recall(store, at(2000))).toBe(2);
});

const NO_REQUEST = { positions: [], modelIds: [], margins: [], scoredAt: 0 };

test('evidence adds up, stays on shard 0, and starts again for other delays', () => {
  const add = (state, seed, positives) => state.answer({ ...NO_REQUEST, evidence: { seed, positives } }, new Map());
  const state = new EarlyState(0);
  add(state, -7, 30);
  expect(add(restored(state), -7, 5).positives).toBe(35);
  expect(add(restored(state), 8, 5).positives).toBe(5);
  expect(restored(state, 1).isEmpty).toBe(true);
});

test.each([
  ['an unknown partition', { partition: 'other' }, 1, /known partition/],
  ['a fractional offset', { offsets: bytesOf(Float64Array.of(0.5)) }, 1, /whole number/],
  ['too many margins', {}, 2, /a margin for each row/],
])('a shard refuses %s', (_, change, count, message) => {
  const zero = new Uint8Array(8);
  const positions = [{ partition: 't/0', offsets: zero, rows: zero, ...change }];
  const request = { ...NO_REQUEST, positions, modelIds: [0], margins: [new Uint8Array(4 * count)] };
  expect(() => new EarlyState(0).answer(request, new Map([['t/0', {}]]))).toThrow(message);
});
