import { CHUNK_WORDS, type Heap, type Kernel } from './heap.js';
import { Entry, Visit } from './layout.js';

/** At rank 100, their rows and one chunk of users' rows about fill a core's cache. */
export const MOST_VISITS = 512;

/**
 * Visits that are learned together, one chunk of users' rows at a time, so that each row is fetched once for all of
 * them. Columns are sorted by user. Every row then meets the same updates in the same order as if the visits had been
 * made one after another, and the result is the same to the bit.
 */
export class Sweep {
  private readonly visits: number;
  private count = 0;
  private entries = 0;

  constructor(
    private readonly heap: Heap,
    private readonly kernel: Kernel,
  ) {
    this.visits = heap.allocate(MOST_VISITS * Visit.words);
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

  /** Gives the sum of squared errors of each visit that was added. `users` counts the worker's. */
  learn(users: number, penalty: number): number[] {
    const { kernel, visits, count } = this;
    const { words, floats } = this.heap;
    // A sweep fetches every user's row, which is a waste if most have no entry.
    const isDense = 2 * this.entries >= users;
    this.count = this.entries = 0;
    if (isDense) kernel.sweep(visits, count, CHUNK_WORDS, penalty);
    return Array.from({ length: count }, (_, at) => {
      const visit = visits + Visit.words * at;
      return isDense
        ? floats[visit + Visit.errors]
        : kernel.learn(words[visit + Visit.next], words[visit + Visit.end], words[visit + Visit.row], penalty);
    });
  }
}
