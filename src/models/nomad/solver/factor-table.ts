import { grown } from '../../../base/bytes.js';
import { type FactorMatrix, topIndices } from '../factors.js';
import { IdTable, startOfId } from '../id-table.js';
import { Row, rowWords } from './layout.js';
import { draw } from './random.js';

/** The length of a new factor vector. It is short, so that the biases explain what they can first. */
const INITIAL_LENGTH = 0.1;

/** The leader's table of all users or all items, each with its row as last gathered from the workers. */
export class FactorTable {
  ids = new IdTable();
  /** The number of each id's ratings in the window. */
  counts = new Int32Array(64);
  lastSeen = new Float64Array(64);
  /** The number of ids that have a rating in the window. */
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

  /** Returns a view of a row, in normalised units. A new row starts with small random factors. */
  row(index: number): Float32Array {
    const { width, rank } = this;
    if ((index + 1) * width > this.rows.length) this.rows = grown(this.rows, this.size * width);
    const initialRange = INITIAL_LENGTH * Math.sqrt(12 / rank);
    for (; this.filled <= index; this.filled++)
      for (let factor = 0, at = this.filled * width + Row.factors; factor < rank; factor++, at++)
        this.rows[at] = initialRange * (draw(this.seed, at) - 0.5);
    return this.rows.subarray(index * width, (index + 1) * width);
  }

  /** Returns a copy in the ratings' own units, as a model stores it. */
  toMatrix(scale: number, counts: Int32Array): FactorMatrix {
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

  /** Copies the rows of a model, matching them by id. */
  adopt(matrix: FactorMatrix, scale: number): void {
    const { rank } = this;
    const numbers = matrix.ends.map((end, index) => this.add(matrix.bytes, startOfId(matrix, index), end));
    const root = Math.sqrt(scale);
    for (const [index, number] of numbers.entries()) {
      const row = this.row(number);
      const from = index * (rank + 1);
      row[Row.bias] = matrix.rows[from] / scale;
      for (let factor = 0; factor < rank; factor++) row[Row.factors + factor] = matrix.rows[from + 1 + factor] / root;
    }
  }

  /**
   * Drops the ids that do not occur in `ratings`, except for the `limit` most recently seen. The remaining ids are
   * renumbered, both here and in `ratings`.
   */
  forget(limit: number, ratings: Int32Array): void {
    const { ids, size, width } = this;
    this.row(size - 1);
    // NaN marks an id that stays.
    const idleSince = this.lastSeen.slice(0, size);
    for (const index of ratings) idleSince[index] = Number.NaN;
    if (limit > 0) for (const index of topIndices(idleSince, limit)) idleSince[index] = Number.NaN;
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
