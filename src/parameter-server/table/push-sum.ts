import { addPush, SCALE_PLACE, type Shape, weightPlaces, widthOf } from '../../learning/key-layout.js';
import { shardOf } from '../../records/features/hash.js';
import { KeyTable } from './table.js';

/** The vectors of a push. */
export interface PushVectors {
  keys: Int32Array;
  values: Float32Array;
  counts: Int32Array;
  /** How far each weight should move, if the sender has computed that by local updates. */
  moves?: Float32Array;
}

/** The indices of a slot's words after its key. The moves follow the values. */
const COUNT = 2;
const VALUES = 3;

/** A shard refuses larger values. A sum is clamped, since it could exceed them although none of its terms does. */
const MAX_GRADIENT = 1e15;
const MAX_SQUARES = 1e30;

/** Sums pushes by key: either the batches of one worker, or the workers of one round. */
export class PushSum {
  private readonly table: KeyTable;
  private readonly width: number;
  private readonly moveWidth: number;
  private readonly limits: Float32Array;
  /** The number of keys in the sum for each shard. */
  private readonly sizes: Int32Array;

  /** One table serves all shards, since a table for each would take far more memory. */
  constructor(shape: Shape | undefined, hasMoves: boolean, shardCount = 1) {
    this.sizes = new Int32Array(shardCount);
    const places = weightPlaces(shape);
    this.width = widthOf(shape);
    this.moveWidth = hasMoves ? places.length : 0;
    this.table = new KeyTable(VALUES + this.width + this.moveWidth);
    this.limits = new Float32Array(this.width).fill(MAX_SQUARES);
    for (const place of places) this.limits[place] = MAX_GRADIENT;
    this.limits[SCALE_PLACE] = Infinity;
  }

  /** Returns the size of one shard's part of the sum. */
  bytesFor(shard: number): number {
    return 4 * this.table.width * this.sizes[shard];
  }

  /** Returns those of `keys` that are not in the sum. */
  missingKeys(keys: Int32Array): Int32Array {
    const missing = new Int32Array(keys.length);
    let to = 0;
    for (let at = 0; at < keys.length; at += 2) {
      const segment = this.table.segmentOf(keys[at]);
      if (segment.words[segment.probe(keys[at], keys[at + 1]) + 1] !== 0) continue;
      missing[to++] = keys[at];
      missing[to++] = keys[at + 1];
    }
    return missing.slice(0, to);
  }

  add({ keys, values, counts, moves }: PushVectors): void {
    const { table, width, moveWidth, sizes } = this;
    for (let key = 0; key < counts.length; key++) {
      const segment = table.segmentOf(keys[2 * key]);
      if (segment.size >= segment.limit) table.reserve(segment, segment.size + 1);
      const { words, floats } = segment;
      const at = segment.probe(keys[2 * key], keys[2 * key + 1]);
      if (words[at + 1] === 0) {
        segment.size++;
        sizes[shardOf(keys[2 * key], sizes.length)]++;
      }
      words[at] = keys[2 * key];
      words[at + 1] = keys[2 * key + 1];
      words[at + COUNT] += counts[key];
      addPush(floats, at + VALUES, values, key * width, width);
      for (let move = 0; moves && move < moveWidth; move++)
        floats[at + VALUES + width + move] += moves[key * moveWidth + move];
    }
  }

  /** Returns each shard's part of the sum, with its keys grouped by segment, and empties the sum. */
  take(): PushVectors[] {
    const { table, width, moveWidth, limits, sizes } = this;
    const parts = Array.from(sizes, (size) => ({
      keys: new Int32Array(2 * size),
      counts: new Int32Array(size),
      values: new Float32Array(width * size),
      moves: new Float32Array(moveWidth * size),
    }));
    const filled = new Int32Array(sizes.length);
    for (const segment of table.segments) {
      if (segment.size === 0) continue;
      const { words, floats } = segment;
      for (let at = 0; at < words.length; at += table.width) {
        if (words[at + 1] === 0) continue;
        const shard = shardOf(words[at], sizes.length);
        const { keys, counts, values, moves } = parts[shard];
        const key = filled[shard]++;
        keys[2 * key] = words[at];
        keys[2 * key + 1] = words[at + 1];
        counts[key] = words[at + COUNT];
        for (let place = 0; place < width; place++)
          values[key * width + place] = Math.max(-limits[place], Math.min(limits[place], floats[at + VALUES + place]));
        for (let move = 0; move < moveWidth; move++) moves[key * moveWidth + move] = floats[at + VALUES + width + move];
      }
      words.fill(0);
      segment.size = 0;
    }
    sizes.fill(0);
    return moveWidth > 0 ? parts : parts.map((part) => ({ ...part, moves: undefined }));
  }
}
