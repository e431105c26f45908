import { grown } from './bytes.js';

/** A batch of examples as compressed sparse rows. The arrays are reused, and longer than what they hold. */
export class Rows {
  count = 0;
  /** Row r has the features from `starts[r]` up to `starts[r + 1]`. */
  starts = new Int32Array(257);
  /** NaN for a row without a label. */
  labels = new Float64Array(256);
  weights = new Float32Array(256);
  offsets = new Float32Array(256);
  /** Which record of the batch each row came from. */
  records = new Int32Array(256);
  /** Ids and tags, by row; most batches have none. */
  ids = new Map<number, string>();

  /** Features held, those of an unfinished row included. */
  size = 0;
  /** Two halves for each feature. */
  keys = new Int32Array(2 * 4096);
  values = new Float32Array(4096);
  /** The low half of the hash of each feature's column, which is the same in every process. */
  fields = new Int32Array(4096);

  clear(): void {
    this.count = 0;
    this.size = 0;
    this.ids = new Map();
  }

  growRows(): void {
    this.labels = grown(this.labels, 0);
    this.weights = grown(this.weights, 0);
    this.offsets = grown(this.offsets, 0);
    this.records = grown(this.records, 0);
    this.starts = grown(this.starts, this.labels.length + 1);
  }

  growFeatures(): void {
    this.keys = grown(this.keys, 0);
    this.values = grown(this.values, 0);
    this.fields = grown(this.fields, 0);
  }
}
