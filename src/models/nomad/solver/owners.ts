import { grown } from '../../../base/bytes.js';

/** Assigns each user to a worker, greedily: users with the most ratings go first, each to the least loaded worker. */
export class UserOwners {
  /** The owner of each user, by the user's number. */
  workers: Int32Array;
  size: number;
  /** The number of ratings at each worker. */
  readonly loads: Float64Array;

  constructor(workers: number, counts: Int32Array) {
    this.size = counts.length;
    this.workers = new Int32Array(counts.length);
    this.loads = new Float64Array(workers);
    for (const user of counts.map((_, index) => index).sort((a, b) => counts[b] - counts[a] || a - b)) {
      this.workers[user] = this.leastLoaded();
      // A user without ratings still counts as one, since the user may return.
      this.loads[this.workers[user]] += counts[user] || 1;
    }
  }

  /** Counts one more rating of a user. New users arrive in numerical order, and go to the least loaded worker. */
  addRating(user: number): void {
    for (; this.size <= user; this.size++) {
      if (this.size === this.workers.length) this.workers = grown(this.workers, 64);
      this.workers[this.size] = this.leastLoaded();
    }
    this.loads[this.workers[user]]++;
  }

  /** Recomputes the loads, which drops the ratings that have left the window. */
  recount(counts: Int32Array): void {
    this.loads.fill(0);
    for (let user = 0; user < this.size; user++) this.loads[this.workers[user]] += counts[user];
  }

  private leastLoaded(): number {
    let leastLoaded = 0;
    for (let worker = 1; worker < this.loads.length; worker++)
      if (this.loads[worker] < this.loads[leastLoaded]) leastLoaded = worker;
    return leastLoaded;
  }
}
