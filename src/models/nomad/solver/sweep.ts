import { CHUNK_WORDS, type NomadKernel, type SharedHeap } from './heap.js';
import { Entry, Visit } from './layout.js';

/** At rank 100, this many items' rows and one chunk of users' rows roughly fill a core's cache. */
export const MAX_SWEEP_VISITS = 512;

/**
 * Cache blocking for visits. A sweep runs many visits together, one chunk of users' rows at a time, so that each row is
 * fetched once for all of them. Columns are sorted by user, so every row gets the same updates in the same order as if
 * the visits were made one after another, and the result is identical to the bit.
 */
export class Sweep {
  private readonly visits: number;
  private count = 0;
  private entries = 0;

  constructor(
    private readonly heap: SharedHeap,
    private readonly kernel: NomadKernel,
  ) {
    this.visits = heap.allocate(MAX_SWEEP_VISITS * Visit.words);
  }

  add(first: number, end: number, row: number): void {
    const { words, floats } = this.heap;
    const visit = this.visits + Visit.words * this.count++;
    words[visit + Visit.next] = first;
    words[visit + Visit.end] = end;
    words[visit + Visit.row] = row;
    floats[visit + Visit.errors] = 0;
    this.entries += (end - first) / Entry.words;
  }

  /** Runs the added visits, and returns each one's sum of squared errors. `users` is the worker's number of users. */
  learn(users: number, penalty: number): number[] {
    const { kernel, visits, count } = this;
    const { words, floats } = this.heap;
    // A sweep fetches every user's row, which is wasteful if most users have no entry.
    const isDense = 2 * this.entries >= users;
    this.count = 0;
    this.entries = 0;
    if (isDense) kernel.sweep(visits, count, CHUNK_WORDS, penalty);
    return Array.from({ length: count }, (_, at) => {
      const visit = visits + Visit.words * at;
      return isDense
        ? floats[visit + Visit.errors]
        : kernel.learn(words[visit + Visit.next], words[visit + Visit.end], words[visit + Visit.row], penalty);
    });
  }
}
