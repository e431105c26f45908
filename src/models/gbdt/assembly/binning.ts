/**
 * Completes each bin code (see solver/feature-plan.ts) whose bin is still 0, by a binary search for its value among the
 * feature's edges. A bin includes its upper edge. Negative codes belong to no feature, and are skipped.
 */
export function binValues(binCodes: usize, values: usize, count: usize, edges: usize, starts: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    const binCode = load<i32>(binCodes + at);
    if ((binCode & 0x800000ff) !== 0) continue;
    const value = load<f32>(values + at);
    const start = starts + (((binCode >> 8) as usize) << 2);
    // The first cell is for missing values, and has no edge.
    const first = load<usize>(start);
    let low = first + 1;
    for (let length = load<usize>(start, 4) - low; length > 1; ) {
      const half = length >> 1;
      low += half & -((value > load<f32>(edges + ((low + half - 1) << 2))) as usize);
      length -= half;
    }
    store<i32>(binCodes + at, binCode | ((low - first) as i32));
  }
}
