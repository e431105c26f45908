import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Coverage, END_OF_PARTITION, position, RangeSet, toRange } from '../../src/records/stream/ranges.js';

const SIZE = 40;
const span = fc.tuple(fc.nat(SIZE - 10), fc.nat(8)).map(([start, length]) => [start, start + length]);
const range = (start, end) => Array.from({ length: end - start }, (_, at) => start + at);

test('a RangeSet answers as a plain set of positions does', () => {
  const property = fc.property(fc.array(span), span, (spans, [from, to]) => {
    const set = new RangeSet();
    for (const [start, end] of spans) set.add(BigInt(start), BigInt(end));
    const naive = new Set(spans.flatMap(([start, end]) => range(start, end)));
    const all = range(0, SIZE);
    expect(all.filter((at) => set.has(BigInt(at)))).toEqual(all.filter((at) => naive.has(at)));
    expect(set.bounds.map(Number)).toEqual(all.filter((at) => naive.has(at) !== naive.has(at - 1)));
    expect(Number(set.watermark)).toBe(all.find((at) => !naive.has(at)));
    const held = range(from, to + 1).filter((at) => naive.has(at)).length;
    const extent = held > to - from ? 'all' : 'some';
    expect(set.holds(BigInt(from), BigInt(to + 1))).toBe(held === 0 ? 'none' : extent);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('equal coverages list equal ranges, in whatever order they were filled', () => {
  const ranges = fc.array(
    fc
      .tuple(fc.constantFrom('a', 'b'), span)
      .map(([name, [start, end]]) => toRange(name, position(start >> 2, start & 3), position(end >> 2, end & 3))),
  );
  const property = fc.property(ranges, (list) => {
    const listed = new Coverage(list).toRanges();
    expect(new Coverage(list.toReversed()).toRanges()).toEqual(listed);
    expect(new Coverage(listed).toRanges()).toEqual(listed);
  });
  fc.assert(property, { seed: 1 });
});

test('a push is held only in part if one of its partitions is not held', () => {
  const coverage = new Coverage([toRange('a', 0n, END_OF_PARTITION)]);
  const [a, b] = ['a', 'b'].map((name) => toRange(name, position(2 ** 52, 7), position(2 ** 52, 8)));
  expect([[a], [b], [a, b]].map((ranges) => coverage.holds(ranges))).toEqual(['all', 'none', 'some']);
});
