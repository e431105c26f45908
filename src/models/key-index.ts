import { grown } from '../features/bytes.js';
import type { Rows } from '../features/rows.js';

/** Words for each distinct key: its halves, its last occurrence, and how many labelled rows hold it. */
export const ENTRY = 4;
const LAST = 2;
export const COUNT = 3;

/** Numbers the distinct keys of a batch from 0, so that each is pulled and pushed once. */
export class KeyIndex {
  size = 0;
  entries = new Int32Array(ENTRY * 1024);
  /** For each feature of the batch, its key's number. */
  ids = new Int32Array(0);
  /** Whether every value in the batch is 1. */
  isBinary = true;
  /** Key numbers plus 1, open-addressed, at most a quarter full. */
  private slots = new Int32Array(4096);
  private mask = 0;

  /** A key that a row repeats has its values summed into the first occurrence, and 0 left in the others. */
  build(rows: Rows): void {
    if (this.ids.length < rows.size) this.ids = new Int32Array(rows.values.length);
    // The last batch predicts this one, and a table that fits it stays in the cache.
    const expected = Math.min(this.size, rows.size);
    this.size = 0;
    this.isBinary = true;
    this.resize(Math.max(256, 2 ** Math.ceil(Math.log2(4 * expected + 1))));
    for (let row = 0; row < rows.count; row++) {
      const most = this.size + rows.starts[row + 1] - rows.starts[row];
      if (ENTRY * most > this.entries.length) this.entries = grown(this.entries, ENTRY * most);
      if (4 * most > this.mask + 1) this.resize(2 ** Math.ceil(Math.log2(4 * most)));
      this.addRow(rows, row);
    }
  }

  private addRow({ keys, values, starts, labels }: Rows, row: number): void {
    const { slots, entries, ids, mask } = this;
    const start = starts[row];
    const end = starts[row + 1];
    const labelled = Number.isNaN(labels[row]) ? 0 : 1;
    let { size } = this;
    for (let feature = start; feature < end; feature++) {
      const high = keys[2 * feature];
      const low = keys[2 * feature + 1];
      let slot = low & mask;
      let id = slots[slot] - 1;
      while (id >= 0 && (entries[ENTRY * id + 1] !== low || entries[ENTRY * id] !== high)) {
        slot = (slot + 1) & mask;
        id = slots[slot] - 1;
      }
      if (id < 0) {
        id = size++;
        slots[slot] = size;
        entries[ENTRY * id] = high;
        entries[ENTRY * id + 1] = low;
        entries[ENTRY * id + LAST] = feature;
        entries[ENTRY * id + COUNT] = labelled;
      } else if (entries[ENTRY * id + LAST] < start) {
        entries[ENTRY * id + LAST] = feature;
        entries[ENTRY * id + COUNT] += labelled;
      } else {
        values[entries[ENTRY * id + LAST]] += values[feature];
        values[feature] = 0;
      }
      ids[feature] = id;
      if (values[feature] !== 1) this.isBinary = false;
    }
    this.size = size;
  }

  private resize(capacity: number): void {
    if (this.slots.length < capacity) this.slots = new Int32Array(capacity);
    else this.slots.fill(0, 0, capacity);
    this.mask = capacity - 1;
    for (let id = 0; id < this.size; id++) {
      let slot = this.entries[ENTRY * id + 1] & this.mask;
      while (this.slots[slot] !== 0) slot = (slot + 1) & this.mask;
      this.slots[slot] = id + 1;
    }
  }
}
