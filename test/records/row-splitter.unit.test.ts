import { expect, test } from 'vitest';
import { estimateRowsIn } from '../../src/records/stream/row-splitter.js';

test.each([
  ['1 |a x', 1],
  ['1,a\r\n0,b\r\n\r\n1,c\n', 3],
  ['{"a":1}\r\n{"a":2}\r\n', 2],
  ['{\n  "a": 1,\n  "b": 2\n}', 1],
  ['\n{\n  "a": 1,\n  "b": 2\n}', 1],
  ['[\n{"a":1},\n{"a":2}\n]', 1],
])('a sample of %j counts as %i', (value, rows) => {
  expect(estimateRowsIn(Buffer.from(value))).toBe(rows);
});
