import { grown } from '../../../base/bytes.js';
import { highest, type Side } from '../factors.js';
import { IdTable, startOfId } from '../id-table.js';
import { Row, rowWords } from './layout.js';
import { draw } from './random.js';

/** The length of a new vector. It is short, since the biases should explain what they can first. */
const FIRST_LENGTH = 0.1;

/** The users or the items that the lead knows, each with its row as it was last gathered from the workers. */
export class FactorTable {
  ids = new IdTable();
  /** Of kept ratings. */
  counts = new Int32Array(64);
  lastSeen = new Float64Array(64);
  /** How many have a kept rating. */
  active = 0;
  private rows = new Float32Array(0);
  private filled = 0;
  private readonly width: number;

  constructor(
    private readonly rank: number,
    private readonly seed: number,
  ) {
    this.width = rowWords(rank);
  }

  get size(): number {
    return this.ids.size;
  }

  add(data: Uint8Array, start: number, end: number): number {
    const index = this.ids.add(data, start, end);
    if (index === this.counts.length) {
      this.counts = grown(this.counts, 0);
      this.lastSeen = grown(this.lastSeen, 0);
    }
    return index;
  }

  count(index: number, change: 1 | -1): void {
    if (this.counts[index] === (change > 0 ? 0 : 1)) this.active += change;
    this.counts[index] += change;
  }

  /** A view of a row, in the learned units. A new one starts from small random factors. */
  row(index: number): Float32Array {
    const { width, rank } = this;
    if ((index + 1) * width > this.rows.length) this.rows = grown(this.rows, this.size * width);
    const reach = FIRST_LENGTH * Math.sqrt(12 / rank);
    for (; this.filled <= index; this.filled++)
      for (let factor = 0, at = this.filled * width + Row.factors; factor < rank; factor++, at++)
        this.rows[at] = reach * (draw(this.seed, at) - 0.5);
    return this.rows.subarray(index * width, (index + 1) * width);
  }

  /** A copy in the units of the ratings. */
  toSide(scale: number, counts: Int32Array): Side {
    const { size, rank, width } = this;
    if (size > 0) this.row(size - 1);
    const rows = new Float32Array(size * (rank + 1));
    const root = Math.sqrt(scale);
    for (let index = 0, to = 0; index < size; index++) {
      rows[to++] = scale * this.rows[index * width + Row.bias];
      for (let at = index * width + Row.factors, end = at + rank; at < end; ) rows[to++] = root * this.rows[at++];
    }
    return { ...this.ids.list(), counts, rows };
  }

  /** Takes over the rows of a model, by their ids. */
  adopt(side: Side, scale: number): void {
    const { rank } = this;
    const numbers = side.ends.map((end, index) => this.add(side.bytes, startOfId(side, index), end));
    const root = Math.sqrt(scale);
    for (const [index, number] of numbers.entries()) {
      const row = this.row(number);
      const from = index * (rank + 1);
      row[Row.bias] = side.rows[from] / scale;
      for (let factor = 0; factor < rank; factor++) row[Row.factors + factor] = side.rows[from + 1 + factor] / root;
    }
  }

  /**
   * Forgets all but the `most` latest of those that are in none of these ratings, and numbers the rest anew, there too.
   */
  forget(most: number, ratings: Int32Array): void {
    const { ids, size, width } = this;
    this.row(size - 1);
    const idleSince = this.lastSeen.slice(0, size);
    for (const index of ratings) idleSince[index] = Number.NaN;
    if (most > 0) for (const index of highest(idleSince, most)) idleSince[index] = Number.NaN;
    const numbers = new Int32Array(size);
    this.ids = new IdTable();
    for (let index = 0; index < size; index++) {
      if (!Number.isNaN(idleSince[index])) continue;
      const number = this.ids.add(ids.bytes, startOfId(ids, index), ids.ends[index]);
      numbers[index] = number;
      this.counts[number] = this.counts[index];
      this.lastSeen[number] = this.lastSeen[index];
      this.rows.copyWithin(number * width, index * width, (index + 1) * width);
    }
    this.filled = this.size;
    this.counts.fill(0, this.size);
    this.lastSeen.fill(0, this.size);
    this.rows.fill(0, this.size * width);
    for (let at = 0; at < ratings.length; at++) ratings[at] = numbers[ratings[at]];
  }
}
