import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mix } from '../../src/records/features/hash.js';
import { Rows } from '../../src/records/features/rows.js';

/** Many of these keys share a low half, so that they collide in the table. */
const keyOf = (id) => [id, mix(id >> 3) || 1];

test('keys are numbered in order of first appearance, and a row’s repeats are summed into the first', () => {
  const rows = new Rows();
  const ids = rows.kernel.view(Int32Array, 'ids');
  const row = fc.array(fc.oneof(fc.nat(9), fc.nat(3000)), { maxLength: 90, size: 'max' });
  // One kernel serves every run, since each batch starts from the size of the last.
  const property = fc.property(fc.array(row, { maxLength: 40, size: 'max' }), (batch) => {
    const features = batch.flat();
    rows.keys.set(features.flatMap(keyOf));
    rows.values.fill(1, 0, features.length);
    for (const [at, { length }] of batch.entries()) rows.starts[at + 1] = rows.starts[at] + length;
    const numbers = new Map([...new Set(features)].map((id, at) => [id, at + 1]));
    const expected = batch.flatMap((own) =>
      own.map((id, at) =>
        own.indexOf(id) < at ? '0:0' : `${numbers.get(id)}:${own.filter((other) => other === id).length}`,
      ),
    );
    expect(rows.kernel.call.indexKeys(batch.length)).toBe(numbers.size);
    expect(features.map((_, at) => `${ids[at]}:${rows.values[at]}`).join()).toBe(expected.join());
    expect(rows.kernel.results[0]).toBe(Number(!expected.includes('0:0')));
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
