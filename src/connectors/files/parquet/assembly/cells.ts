// A cell is a piece of JSON text, in 16 bytes. Most texts are short enough to lie in the cell itself, so that one vector
// moves them. The last byte is then their length. Any other cell starts with the address and the length of its text.

export const CELL_SHIFT = 4;
export const SHORT_LENGTH: usize = 15;
export const IS_LONG: u8 = 255;
export const LONG_LENGTH: usize = 4;

export const NULL_CELL = memory.data<u8>([110, 117, 108, 108, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4], 16);

/** Fills a cell, and returns how many bytes of the text it still refers to. */
export function fillCell(cell: usize, text: usize, length: usize): usize {
  if (length <= SHORT_LENGTH) {
    v128.store(cell, i8x16.replace_lane(v128.load(text), 15, length as i8));
    return 0;
  }
  store<usize>(cell, text);
  store<usize>(cell, length, LONG_LENGTH);
  store<u8>(cell, IS_LONG, SHORT_LENGTH);
  return length;
}

export function firstByteOf(cell: usize): u8 {
  return load<u8>(load<u8>(cell, SHORT_LENGTH) === IS_LONG ? load<usize>(cell) : cell);
}

/** Copies the dictionary's cell for each index. It returns false if an index lies outside the dictionary. */
export function lookUp(indices: usize, count: u32, dictionary: usize, size: u32, cells: usize): bool {
  const end = indices + (count << 2);
  for (let at = indices, cell = cells; at < end; at += 4, cell += 16) {
    const index = load<u32>(at);
    if (index >= size) return false;
    v128.store(cell, v128.load(dictionary + (index << CELL_SHIFT)));
  }
  return true;
}

/** Moves the first `present` cells to the places whose definition level is `level`, and fills the others with `nullCell`. */
export function spreadOverNulls(
  cells: usize,
  present: u32,
  levels: usize,
  count: u32,
  level: i32,
  nullCell: usize,
): void {
  let unplaced = present;
  for (let at = count; at > unplaced; ) {
    at--;
    const isPresent = load<i32>(levels + (at << 2)) === level;
    unplaced -= u32(isPresent);
    const source = select<usize>(cells + (unplaced << CELL_SHIFT), nullCell, isPresent);
    v128.store(cells + (at << CELL_SHIFT), v128.load(source));
  }
}
