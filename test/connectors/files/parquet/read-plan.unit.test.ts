import { expect, test } from 'vitest';
import { planReads } from '../../../../src/connectors/files/parquet/read-plan.js';

const MB = 1 << 20;

/** Takes the given number of slices from each column, and returns the reads that this made. */
async function readsOf(rowGroups, slices) {
  const reads = [];
  const read = async (start, length) => {
    reads.push({ start, length });
    return Buffer.allocUnsafe(length);
  };
  const chunks = rowGroups.map((group) => group.map(([start, end]) => ({ start, end })));
  for (const column of planReads({ read }, chunks)) for (let slice = 0; slice < slices; slice++) await column.next();
  return reads;
}

test('small neighbouring chunks share one read, across row groups', async () => {
  const rowGroups = Array.from({ length: 100 }, (_, group) =>
    [0, 1, 2].map((column) => [3000 * group + 1000 * column, 3000 * group + 1000 * column + 900]),
  );
  expect(await readsOf(rowGroups, 100)).toEqual([{ start: 0, length: 299_900 }]);
});

test('a large column between two wanted ones is not read', async () => {
  const wanted = [0, 5 * MB].map((start) => [start, start + 1000]);
  expect(await readsOf([wanted], 1)).toEqual(wanted.map(([start]) => ({ start, length: 1000 })));
});

test('the reads of a huge row group do not grow with it', async () => {
  for (const size of [100 * MB, 10_000 * MB]) {
    const columns = [0, size].map((start) => [start, start + size]);
    expect((await readsOf([columns], 1)).map(({ length }) => length)).toEqual([4 * MB, 4 * MB]);
  }
});
