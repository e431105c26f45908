import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import { expect, test } from 'vitest';
import { decompress } from '../../src/records/formats/decompress.js';

const DATA = Buffer.from(Array.from({ length: 1_000_000 }, (_, row) => `${row % 1000},click\n`).join(''));

test.for([
  ['Snappy', 2, compressSync],
  ['LZ4', 3, compressFrameSync],
])('a %s batch is decompressed, unless it exceeds the limit', ([, codec, compress]) => {
  const compressed = compress(DATA);
  expect(decompress(codec, compressed, DATA.length).equals(DATA)).toBe(true);
  expect(() => decompress(codec, compressed, 1000)).toThrow(/input\.limits\.batchBytes/);
});
