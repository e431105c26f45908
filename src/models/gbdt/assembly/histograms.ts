// A histogram has one cell (see units.ts) for each bin of each feature. `starts` holds each feature's first cell, and
// `features` lists the features that can still split the node.

function addTo(cell: usize, amount: v128): void {
  v128.store(cell, i64x2.add(v128.load(cell), amount));
}

/**
 * Adds dense rows of `width` bins, a multiple of four, to a histogram. A node's rows are scattered in memory, so a loop
 * that only copies first gathers a block of them, and its cache misses overlap. Features are then added four at a time,
 * because four features' cells fit the first-level cache.
 */
export function addDenseRows(
  histogram: usize,
  order: usize,
  count: usize,
  cells: usize,
  bins: usize,
  width: usize,
  firstCells: usize,
  block: usize,
  blockRows: usize,
): void {
  const stride: usize = 16 + ((width + 15) & ~15);
  for (let done: usize = 0; done < count; done += blockRows) {
    const end = block + stride * min(blockRows, count - done);
    const first = order + (done << 2);
    for (let to = block, at = first; to < end; to += stride, at += 4) {
      const row = load<usize>(at);
      v128.store(to, v128.load(cells + (row << 4)));
      v128.store(to, v128.load(bins + row * width), 16);
    }
    for (let part: usize = 16; part < width; part += 16) {
      for (let to = block + part, at = first; to < end; to += stride, at += 4)
        v128.store(to, v128.load(bins + part + load<usize>(at) * width), 16);
    }
    for (let column: usize = 0; column < width; column += 4) {
      const a = histogram + (load<usize>(firstCells + (column << 2)) << 4);
      const b = histogram + (load<usize>(firstCells + (column << 2), 4) << 4);
      const c = histogram + (load<usize>(firstCells + (column << 2), 8) << 4);
      const d = histogram + (load<usize>(firstCells + (column << 2), 12) << 4);
      for (let at = block; at < end; at += stride) {
        const amount = v128.load(at);
        const four = load<u32>(at + column, 16);
        inline.always(addTo(a + ((four << 4) & 0xff0), amount));
        inline.always(addTo(b + ((four >> 4) & 0xff0), amount));
        inline.always(addTo(c + ((four >> 12) & 0xff0), amount));
        inline.always(addTo(d + ((four >> 20) & 0xff0), amount));
      }
    }
  }
}

/** Adds sparse rows, each a list of cell indices, to a histogram. `block` is scratch space of 32 bytes a row. */
export function addSparseRows(
  histogram: usize,
  order: usize,
  count: usize,
  cells: usize,
  rowStarts: usize,
  entries: usize,
  block: usize,
  blockRows: usize,
): void {
  for (let done: usize = 0; done < count; done += blockRows) {
    const end = block + (min(blockRows, count - done) << 5);
    for (let to = block, at = order + (done << 2); to < end; to += 32, at += 4) {
      const row = load<usize>(at);
      const from = entries + (load<usize>(rowStarts + (row << 2)) << 2);
      const stop = entries + (load<usize>(rowStarts + (row << 2), 4) << 2);
      v128.store(to, v128.load(cells + (row << 4)));
      store<usize>(to, from, 16);
      store<usize>(to, stop, 20);
      // This value is never read. Storing it prefetches both ends of the row.
      store<u32>(to, load<u32>(from) + load<u32>(stop), 24);
    }
    for (let at = block; at < end; at += 32) {
      const amount = v128.load(at);
      const stop = load<usize>(at, 20);
      for (let entry = load<usize>(at, 16); entry < stop; entry += 4)
        inline.always(addTo(histogram + (load<usize>(entry) << 4), amount));
    }
  }
}

export function clearFeatures(histogram: usize, starts: usize, features: usize, count: usize): void {
  for (let at: usize = 0; at < count; at++) {
    const start = starts + (load<usize>(features + (at << 2)) << 2);
    const end = histogram + (load<usize>(start, 4) << 4);
    for (let cell = histogram + (load<usize>(start) << 4); cell < end; cell += 16) v128.store(cell, i64x2.splat(0));
  }
}

/** Histogram subtraction: turns the parent's histogram into the histogram of the sibling of `child`. */
export function subtractFeatures(parent: usize, child: usize, starts: usize, features: usize, count: usize): void {
  for (let at: usize = 0; at < count; at++) {
    const start = starts + (load<usize>(features + (at << 2)) << 2);
    const end = load<usize>(start, 4) << 4;
    for (let cell = load<usize>(start) << 4; cell < end; cell += 16)
      v128.store(parent + cell, i64x2.sub(v128.load(parent + cell), v128.load(child + cell)));
  }
}

export function addCells(to: usize, from: usize, bytes: usize): void {
  for (let at: usize = 0; at < bytes; at += 16) inline.always(addTo(to + at, v128.load(from + at)));
}
