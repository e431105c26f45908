/**
 * Replaces each route by its feature and bin. A route is a feature times 256 plus a bin, which is 0 where the value has
 * yet to choose it; it is negative for a value that no feature wants. A bin takes the values up to its edge.
 */
export function binValues(routes: usize, values: usize, count: usize, edges: usize, starts: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    const route = load<i32>(routes + at);
    if ((route & 0x800000ff) !== 0) continue;
    const value = load<f32>(values + at);
    const start = starts + (((route >> 8) as usize) << 2);
    // The first cell is that of missing values, and has no edge.
    const first = load<usize>(start);
    let low = first + 1;
    for (let length = load<usize>(start, 4) - low; length > 1; ) {
      const half = length >> 1;
      low += half & -((value > load<f32>(edges + ((low + half - 1) << 2))) as usize);
      length -= half;
    }
    store<i32>(routes + at, route | ((low - first) as i32));
  }
}
