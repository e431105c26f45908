/** Collects the features of one row that match the terms of each cross, and lists their combinations. */
export class Crosses {
  /** Indices of features, ascending, for each term. */
  private readonly members: number[][];
  private readonly arities: number[];

  constructor(crosses: string[][]) {
    this.arities = crosses.map((cross) => cross.length);
    this.members = Array.from({ length: 3 * crosses.length }, () => []);
  }

  clear(): void {
    for (const list of this.members) list.length = 0;
  }

  addFeature(terms: number[], feature: number): void {
    for (const term of terms) this.members[term].push(feature);
  }

  /**
   * Calls `emit` once for each set of distinct features that matches a cross, even if it matches in several orders.
   * `third` is -1 for a pair. `emit` throws at the row's feature limit, which also bounds the work done here.
   */
  forEach(emit: Emit): void {
    for (let cross = 0; cross < this.arities.length; cross++) {
      const a = this.members[3 * cross];
      const b = this.members[3 * cross + 1];
      const c = this.members[3 * cross + 2];
      if (this.arities[cross] === 2) pairs(a, b, emit);
      else triples(a, b, c, emit);
    }
  }
}

type Emit = (first: number, second: number, third: number) => void;

function includes(sorted: number[], value: number): boolean {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low < sorted.length && sorted[low] === value;
}

function pairs(a: number[], b: number[], emit: Emit): void {
  for (const i of a) {
    const fitsBoth = includes(b, i);
    for (const j of b) {
      if (j > i || (j < i && !(fitsBoth && includes(a, j)))) emit(i, j, -1);
    }
  }
}

function triples(a: number[], b: number[], c: number[], emit: Emit): void {
  if (b.length === 0 || c.length === 0) return;
  const fits = (i: number, j: number, k: number): boolean => includes(a, i) && includes(b, j) && includes(c, k);
  for (const i of a) {
    for (const j of b) {
      if (i === j) continue;
      for (const k of c) {
        if (k === i || k === j) continue;
        // If a set matches in several orders, only the lexicographically first one is emitted.
        const comesEarlier =
          (k < j && fits(i, k, j)) ||
          (j < i && (fits(j, i, k) || fits(j, k, i))) ||
          (k < i && (fits(k, i, j) || fits(k, j, i)));
        if (!comesEarlier) emit(i, j, k);
      }
    }
  }
}
