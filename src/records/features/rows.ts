import { Kernel, MAX_FEATURES, MAX_ROWS } from '../kernel.js';

/** A batch of examples in compressed sparse row (CSR) form, in a kernel's memory. The arrays have spare capacity. */
export class Rows {
  readonly kernel: Kernel;
  count = 0;
  /** Row r has the features from `starts[r]` up to `starts[r + 1]`. */
  readonly starts: Int32Array;
  /** NaN for a row without a label. */
  readonly labels: Float64Array;
  readonly weights: Float32Array;
  readonly offsets: Float32Array;
  /** The baseline's score for each row, or NaN. Absent unless there is a baseline and labels are read. */
  baselines: Float64Array | undefined;
  /** Which record of the batch each row came from. */
  readonly records: Int32Array;
  /** Ids and tags, by row; most batches have none. */
  ids = new Map<number, string>();

  /** The number of features, including those of an unfinished row. */
  size = 0;
  /** The size at which the current row is too large. */
  limit = 0;
  /** The 64-bit key of each feature, as two halves. */
  readonly keys: Int32Array;
  readonly values: Float32Array;
  /** The low half of the hash of each feature's column, which is the same in every process. */
  readonly fields: Int32Array;

  constructor() {
    const kernel = new Kernel();
    this.kernel = kernel;
    this.starts = kernel.view(Int32Array, 'starts');
    this.records = kernel.view(Int32Array, 'records');
    this.labels = kernel.view(Float64Array, 'labels');
    this.weights = kernel.view(Float32Array, 'weights');
    this.offsets = kernel.view(Float32Array, 'offsets');
    this.keys = kernel.view(Int32Array, 'keys');
    this.values = kernel.view(Float32Array, 'values');
    this.fields = kernel.view(Int32Array, 'fields');
  }

  get isFull(): boolean {
    return this.count === MAX_ROWS || this.starts[this.count] >= MAX_FEATURES;
  }

  /** Keeps the first rows. */
  truncate(count: number): void {
    this.count = count;
    this.size = this.starts[count];
    for (const row of this.ids.keys()) if (row >= count) this.ids.delete(row);
  }

  clear(): void {
    this.count = 0;
    this.size = 0;
    this.ids = new Map();
  }
}
