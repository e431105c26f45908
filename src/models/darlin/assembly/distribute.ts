// Distributes the entries of rows to the blocks of columns. sweeps.ts defines an entry.

// A block's cursor holds the address of its next entry, the address of its next value (0 if it stores none), and its
// count of entries in the current row.
const VALUE: usize = 4;
const IN_ROW: usize = 8;

/**
 * `places` has two words for each key's number: the address of its block's cursor, or 0 if the key was dropped, and its
 * column in that block, shifted as in an entry. `values` is 0 where all are 1.
 */
export function distribute(
  firstRow: usize,
  rowCount: usize,
  starts: usize,
  numbers: usize,
  values: usize,
  places: usize,
): void {
  for (let row: usize = 0; row < rowCount; row++) {
    const first = load<usize>(starts + (row << 2)) << 2;
    const end = load<usize>(starts + (row << 2), 4) << 2;
    const stamp = ((firstRow + row + 1) as u64) << 32;
    for (let at = first; at < end; at += 4) {
      const cursor = load<usize>(places + (load<usize>(numbers + at) << 3));
      // The upper half holds the row's number, so the count never has to be cleared.
      if (cursor) store<u64>(cursor, max<u64>(load<u64>(cursor, IN_ROW), stamp) + 1, IN_ROW);
    }
    for (let at = first; at < end; at += 4) {
      const place = places + (load<usize>(numbers + at) << 3);
      const cursor = load<usize>(place);
      if (!cursor) continue;
      const entry = load<usize>(cursor);
      store<usize>(entry, (firstRow + row) << 3);
      store<u32>(entry, load<u32>(place, 4) | min<u32>(255, load<u32>(cursor, IN_ROW)), 4);
      store<usize>(cursor, entry + 8);
      const value = load<usize>(cursor, VALUE);
      if (!value) continue;
      store<f32>(value, values ? load<f32>(values + at) : 1);
      store<usize>(cursor, value + 4, VALUE);
    }
  }
}
