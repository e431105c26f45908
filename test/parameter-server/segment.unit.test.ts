import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadLimit, nextCapacity } from '../../src/parameter-server/table/segment.js';

test('a segment keeps an empty slot to end each search, and holds more keys after it grows', () => {
  const property = fc.property(fc.integer({ min: 2, max: 100_000 }), (capacity) => {
    expect(loadLimit(capacity)).toBeLessThan(capacity);
    expect(loadLimit(capacity + 1)).toBeGreaterThanOrEqual(loadLimit(capacity));
    expect(loadLimit(Math.floor(nextCapacity(capacity)))).toBeGreaterThan(loadLimit(capacity));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a large segment is over three quarters full even just after it grows', () => {
  for (const capacity of [20_000, 1_000_000])
    expect(loadLimit(capacity) / nextCapacity(capacity)).toBeGreaterThan(0.75);
});
