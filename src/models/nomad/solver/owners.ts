import { grown } from '../../../base/bytes.js';

/** Which worker each user belongs to. The users with the most ratings are placed first, each with the lightest worker. */
export class Owners {
  /** By the user's number. */
  workers: Int32Array;
  size: number;
  /** Each worker's ratings. */
  readonly loads: Float64Array;

  constructor(workers: number, counts: Int32Array) {
    this.size = counts.length;
    this.workers = new Int32Array(counts.length);
    this.loads = new Float64Array(workers);
    for (const user of counts.map((_, index) => index).sort((a, b) => counts[b] - counts[a] || a - b)) {
      this.workers[user] = this.lightest();
      // A user without ratings may come back.
      this.loads[this.workers[user]] += counts[user] || 1;
    }
  }

  /** Counts one more rating. Users come in the order of their numbers, and a new one goes to the lightest worker. */
  note(user: number): void {
    for (; this.size <= user; this.size++) {
      if (this.size === this.workers.length) this.workers = grown(this.workers, 64);
      this.workers[this.size] = this.lightest();
    }
    this.loads[this.workers[user]]++;
  }

  /** Takes the ratings that have left the window off the loads. */
  recount(counts: Int32Array): void {
    this.loads.fill(0);
    for (let user = 0; user < this.size; user++) this.loads[this.workers[user]] += counts[user];
  }

  private lightest(): number {
    let lightest = 0;
    for (let worker = 1; worker < this.loads.length; worker++)
      if (this.loads[worker] < this.loads[lightest]) lightest = worker;
    return lightest;
  }
}
