// `order` is one permutation of the rows. Sides are one bit for each position of a node, 1 meaning right. No loop here
// branches on a row, since such a branch would be mispredicted half of the time.

function mix(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/**
 * Puts the sampled rows first and returns how many they are. A row's lot depends on the seed and on its number in the
 * whole data set. Rows from `learned` on are never sampled.
 */
export function sampleRows(
  order: usize,
  spare: usize,
  rows: usize,
  learned: usize,
  firstRow: u32,
  seed: u32,
  highestLot: u32,
): usize {
  let taken: usize = 0;
  let left: usize = 0;
  if (highestLot === u32.MAX_VALUE) for (; taken < learned; taken++) store<usize>(order + (taken << 2), taken);
  for (let row = taken; row < learned; row++) {
    const isTaken = (inline.always(mix(inline.always(mix(firstRow + (row as u32))) + seed)) <= highestLot) as usize;
    store<usize>(order + (taken << 2), row);
    store<usize>(spare + (left << 2), row);
    taken += isTaken;
    left += isTaken ^ 1;
  }
  memory.copy(order + (taken << 2), spare, left << 2);
  for (let row = learned; row < rows; row++) store<usize>(order + (row << 2), row);
  return taken;
}

/** `sideOfBin` has a byte for each bin. */
export function markSides(sides: usize, order: usize, count: usize, column: usize, sideOfBin: usize): void {
  for (let first: usize = 0; first < count; first += 32) {
    let word: u32 = 0;
    const start = order + (first << 2);
    for (let at = start + (min<usize>(32, count - first) << 2); at > start; ) {
      at -= 4;
      word = (word << 1) | (load<u8>(sideOfBin + load<u8>(column + load<usize>(at))) as u32);
    }
    store<u32>(sides + (first >> 3), word);
  }
}

/**
 * Reorders a node's rows as left sampled, left unsampled, right sampled and right unsampled, each in its old order.
 * It writes how many of the sampled and of all went left.
 */
export function partition(result: usize, order: usize, sampled: usize, count: usize, sides: usize, spare: usize): void {
  let left = order;
  let right = spare;
  for (let part: usize = 0, at: usize = 0; part < 2; part++) {
    const end = part === 0 ? sampled : count;
    while (at < end) {
      let word = load<u32>(sides + ((at >> 5) << 2)) >> ((at as u32) & 31);
      const next = min(end, (at | 31) + 1);
      for (let from = order + (at << 2), stop = order + (next << 2); from < stop; from += 4, word >>= 1) {
        const row = load<u32>(from);
        const step = ((word & 1) << 2) as usize;
        store<u32>(left, row);
        store<u32>(right, row);
        left += step ^ 4;
        right += step;
      }
      at = next;
    }
    store<f64>(result + (part << 3), ((left - order) >> 2) as f64);
  }
  memory.copy(left, spare, right - spare);
}

/** Writes a sparse feature's bins into a column of zeros, or with a mask of 0 takes them out again. */
export function spreadColumn(column: usize, rows: usize, bins: usize, count: usize, mask: u32): void {
  for (let at: usize = 0; at < count; at++)
    store<u8>(column + load<usize>(rows + (at << 2)), (load<u8>(bins + at) as u32) & mask);
}

export function addToScores(scores: usize, order: usize, count: usize, value: f64): void {
  for (let at = order, end = order + (count << 2); at < end; at += 4) {
    const score = scores + (load<usize>(at) << 3);
    store<f64>(score, load<f64>(score) + value);
  }
}
