import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CountMinSketch } from '../../src/parameter-server/table/sketch.js';
import { mix } from '../../src/records/features/hash.js';

const add = (sketch, id, count) => sketch.add(mix(id), mix(id + 0x5bd1e995), count);

test('until it ages, the sketch never counts too few', () => {
  const sighting = fc.tuple(fc.nat(70), fc.integer({ min: 1, max: 200 }));
  const property = fc.property(fc.array(sighting, { size: 'medium' }), (sightings) => {
    const sketch = new CountMinSketch(new Uint8Array(1024));
    const truth = new Map();
    for (const [id, count] of sightings) {
      truth.set(id, Math.min(255, (truth.get(id) ?? 0) + count));
      expect(add(sketch, id, count)).toBeGreaterThanOrEqual(truth.get(id));
    }
    expect(sketch.agings).toBe(0);
  });
  fc.assert(property, { seed: 1 });
});

test('after an endless stream of new keys, under 1% of them are mistaken for seen, and a frequent one is still known', () => {
  const sketch = new CountMinSketch(new Uint8Array(1 << 14));
  let mistaken = 0;
  let frequent = 0;
  for (let id = 1; id <= 500_000; id++) {
    if (add(sketch, id, 1) > 1 && id > 400_000) mistaken++;
    if (id % 100 === 0) frequent = add(sketch, 0, 1);
  }
  expect(sketch.agings).toBeGreaterThan(100);
  expect(mistaken).toBeLessThan(1000);
  expect(frequent).toBeGreaterThan(5);
});
