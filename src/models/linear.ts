import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import { COUNT, ENTRY, KeyIndex } from './key-index.js';
import { margin, slope } from './losses.js';

/** Floats for each key in a pull (weight, accumulator, scale) and in a push (gradient, squared gradients, scale). */
export const WIRE_WIDTH = 3;
/** Floats for each row in a list of scores: its margin, label and weight. */
export const SCORE_WIDTH = 3;

const WIDTH = 5;
const PULLED = 0;
const WEIGHT = 1;
const ACCUMULATOR = 2;
const GRADIENT = 3;
const SQUARES = 4;

/** A value counts as at most this many times its key's scale, which is about the largest value seen before. */
const HEADROOM = 4;
const MAX_GRADIENT = 1e15;

/** One batch of a sparse linear model, on a local copy of the weights that it touches. */
export class LinearBatch {
  readonly index = new KeyIndex();
  private state = new Float64Array(0);
  /** For each key: the stored scale, and the largest value in this batch. */
  private scales = new Float32Array(0);
  private largest = new Float32Array(0);
  private hasScales = false;

  constructor(private readonly spec: ModelSpec) {}

  begin(rows: Rows): void {
    this.index.build(rows);
    const { size } = this.index;
    this.hasScales = false;
    if (this.scales.length >= size) return;
    this.state = new Float64Array(2 * size * WIDTH);
    this.scales = new Float32Array(2 * size);
    this.largest = new Float32Array(2 * size);
  }

  /** The halves of the keys with these numbers. */
  keysOf(ids: Int32Array): Int32Array {
    const { entries } = this.index;
    const keys = new Int32Array(2 * ids.length);
    for (let at = 0; at < ids.length; at++) {
      keys[2 * at] = entries[ENTRY * ids[at]];
      keys[2 * at + 1] = entries[ENTRY * ids[at] + 1];
    }
    return keys;
  }

  receive(ids: Int32Array, pulled: Float32Array): void {
    const { state, scales } = this;
    for (let at = 0; at < ids.length; at++) {
      const key = WIDTH * ids[at];
      state[key + PULLED] = state[key + WEIGHT] = pulled[WIRE_WIDTH * at];
      state[key + ACCUMULATOR] = pulled[WIRE_WIDTH * at + 1];
      state[key + GRADIENT] = state[key + SQUARES] = 0;
      const scale = pulled[WIRE_WIDTH * at + 2];
      scales[ids[at]] = scale;
      if (scale !== 1 && scale !== 0) this.hasScales = true;
    }
  }

  /**
   * Divides each value by its key's scale, after Ross, Mineiro and Langford, "Normalized online learning" (2013), so
   * that one rate serves features of any size. Call it once, after the last `receive`.
   */
  normalize({ values, size }: Rows): void {
    const { scales, largest } = this;
    const { ids, isBinary } = this.index;
    const isNeeded = this.spec.normalize && (!isBinary || this.hasScales);
    largest.fill(isNeeded ? 1e-30 : 1, 0, this.index.size);
    if (!isNeeded) return;
    for (let feature = 0; feature < size; feature++) {
      const magnitude = Math.abs(values[feature]);
      if (magnitude > largest[ids[feature]]) largest[ids[feature]] = magnitude;
    }
    for (let feature = 0; feature < size; feature++) {
      const value = values[feature] / (scales[ids[feature]] || largest[ids[feature]]);
      values[feature] = value > HEADROOM ? HEADROOM : value < -HEADROOM ? -HEADROOM : value;
    }
  }

  /**
   * Scores every row with the weights as pulled. With an optimiser it also learns, by a damped pass: each row moves the
   * local weights as if all `concurrency` batches in flight made the same move, so that together they do not overshoot.
   */
  run(rows: Rows, optimizer?: OptimizerSettings, concurrency = 1): Float32Array {
    const scores = new Float32Array(SCORE_WIDTH * rows.count);
    for (let row = 0; row < rows.count; row++) this.runRow(rows, row, scores, optimizer, concurrency);
    return scores;
  }

  private runRow(
    rows: Rows,
    row: number,
    scores: Float32Array,
    optimizer: OptimizerSettings | undefined,
    concurrency: number,
  ): void {
    const { state, spec } = this;
    const { ids } = this.index;
    const { values } = rows;
    const start = rows.starts[row];
    const end = rows.starts[row + 1];
    const label = rows.labels[row];
    let served = 0;
    let local = 0;
    for (let feature = start; feature < end; feature++) {
      const key = WIDTH * ids[feature];
      served += state[key + PULLED] * values[feature];
      local += state[key + WEIGHT] * values[feature];
    }
    scores[SCORE_WIDTH * row] = margin(spec, served, rows.offsets[row]);
    scores[SCORE_WIDTH * row + 1] = label;
    scores[SCORE_WIDTH * row + 2] = rows.weights[row];
    if (!optimizer || Number.isNaN(label)) return;
    const error = clamp(rows.weights[row] * slope(spec, local, rows.offsets[row], label), MAX_GRADIENT);
    const step = concurrency * optimizer.learningRate;
    const { beta } = optimizer;
    const isAdaptive = optimizer.type !== 'sgd';
    for (let feature = start; feature < end; feature++) {
      const key = WIDTH * ids[feature];
      const gradient = error * values[feature];
      const squares = state[key + SQUARES] + gradient * gradient;
      state[key + GRADIENT] += gradient;
      state[key + SQUARES] = squares;
      const damping = isAdaptive ? beta + Math.sqrt(state[key + ACCUMULATOR] + concurrency * squares) : 1;
      state[key + WEIGHT] -= (step * gradient) / damping;
    }
  }

  /** What to push for the keys with these numbers. */
  gradientsOf(ids: Int32Array): { values: Float32Array; counts: Int32Array } {
    const { state, largest } = this;
    const { entries } = this.index;
    const values = new Float32Array(WIRE_WIDTH * ids.length);
    const counts = new Int32Array(ids.length);
    for (let at = 0; at < ids.length; at++) {
      const id = ids[at];
      values[WIRE_WIDTH * at] = clamp(state[WIDTH * id + GRADIENT], MAX_GRADIENT);
      values[WIRE_WIDTH * at + 1] = clamp(state[WIDTH * id + SQUARES], MAX_GRADIENT * MAX_GRADIENT);
      values[WIRE_WIDTH * at + 2] = largest[id];
      counts[at] = entries[ENTRY * id + COUNT];
    }
    return { values, counts };
  }

  /** Scores rows with weights that are at hand. */
  score(rows: Rows, pull: (keys: Int32Array) => Float32Array): Float32Array {
    this.begin(rows);
    const ids = new Int32Array(this.index.size).map((_, id) => id);
    this.receive(ids, pull(this.keysOf(ids)));
    this.normalize(rows);
    return this.run(rows);
  }
}

const clamp = (value: number, bound: number): number => (value > bound ? bound : value < -bound ? -bound : value);
