/** Returns a pseudo-random number in [0, 1) that depends only on the two integers. */
export function draw(seed: number, index: number): number {
  let bits = Math.imul(seed ^ (seed >>> 15), 0x85ebca6b) + Math.imul(index, 0x9e3779b9) + 0x165667b1;
  bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
  bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
  return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
}

/** Returns the integers from `first` up to, but excluding, `end`, in random order. */
export function shuffled(first: number, end: number, seed: number): Int32Array {
  const order = new Int32Array(end - first);
  for (let at = 0; at < order.length; at++) {
    const other = Math.floor(draw(seed, at) * (at + 1));
    order[at] = order[other];
    order[other] = first + at;
  }
  return order;
}
