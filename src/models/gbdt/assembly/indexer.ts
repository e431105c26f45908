// `order` is a permutation of the rows, in which each node owns a range. `sides` has one bit for each position of that
// range, and 1 means right. No loop here branches on a row, since such a branch would be mispredicted half of the time.

function mix(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/**
 * Moves the sampled rows to the front of `order`, and returns their count. A row's random draw depends only on the seed
 * and on its index in the whole data set. Rows from `trainingRows` on are for validation, and are never sampled.
 */
export function sampleRows(
  order: usize,
  scratch: usize,
  rows: usize,
  trainingRows: usize,
  firstRow: u32,
  seed: u32,
  maxDraw: u32,
): usize {
  let taken: usize = 0;
  let left: usize = 0;
  if (maxDraw === u32.MAX_VALUE) for (; taken < trainingRows; taken++) store<usize>(order + (taken << 2), taken);
  for (let row = taken; row < trainingRows; row++) {
    const isTaken = (inline.always(mix(inline.always(mix(firstRow + (row as u32))) + seed)) <= maxDraw) as usize;
    store<usize>(order + (taken << 2), row);
    store<usize>(scratch + (left << 2), row);
    taken += isTaken;
    left += isTaken ^ 1;
  }
  memory.copy(order + (taken << 2), scratch, left << 2);
  for (let row = trainingRows; row < rows; row++) store<usize>(order + (row << 2), row);
  return taken;
}

/** Looks up the side of each of a node's rows. `sideOfBin` has a byte for each bin of the feature in `column`. */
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
 * Stably reorders a node's rows as left sampled, left unsampled, right sampled and right unsampled. `result` receives
 * two counts of rows that went left: the sampled ones, and all.
 */
export function partition(
  result: usize,
  order: usize,
  sampled: usize,
  count: usize,
  sides: usize,
  scratch: usize,
): void {
  let left = order;
  let right = scratch;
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
  memory.copy(left, scratch, right - scratch);
}

/** Scatters a sparse feature's bins into a dense column of zeros. A mask of 0 clears those entries again. */
export function scatterColumn(column: usize, rows: usize, bins: usize, count: usize, mask: u32): void {
  for (let at: usize = 0; at < count; at++)
    store<u8>(column + load<usize>(rows + (at << 2)), (load<u8>(bins + at) as u32) & mask);
}

export function addToScores(scores: usize, order: usize, count: usize, value: f64): void {
  for (let at = order, end = order + (count << 2); at < end; at += 4) {
    const score = scores + (load<usize>(at) << 3);
    store<f64>(score, load<f64>(score) + value);
  }
}
