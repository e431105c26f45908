import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import { sigmoid } from '../../../learning/losses.js';
import type { ModelBatch } from '../../../learning/model-batch.js';
import { createBatch, defaultModelType } from '../../../learning/model-type.js';
import type { OptimizerSettings } from '../../../learning/optimizers/optimizer.js';
import { hasLanes } from '../../../learning/optimizers/optimizer-type.js';
import { writeShareKey } from '../../../learning/share-keys.js';
import type { PushVectors } from '../../../parameter-server/table/push-sum.js';
import type { Rows } from '../../../records/features/rows.js';
import type { ModelSpec } from '../../../records/spec.js';

/** Only positives teach the share, so the slow lane would underfit it. The forgetting lane would make it noisy. */
const LANE_SHARES = [0.7, 0, 0.3, 0];
/** One huge value counts as at most this many typical ones. */
const MAX_WEIGHT = 100;
/** This bounds the label that an early row is learned with. */
const MIN_SHARE = 1e-3;

/** Copies the first floats of each key between two layouts. Floats that `from` lacks are 0. */
function withWidth(from: Float32Array, fromWidth: number, width: number): Float32Array {
  if (fromWidth === width) return from;
  const count = from.length / fromWidth;
  const shared = Math.min(fromWidth, width);
  const to = new Float32Array(count * width);
  for (let key = 0; key < count; key++)
    for (let float = 0; float < shared; float++) to[key * width + float] = from[key * fromWidth + float];
  return to;
}

/**
 * A linear logistic model of the early share: the part of an example's label that is expected to come early. Its keys
 * travel and are stored with those of another model, whatever that model's type, and use their first weight.
 *
 * Call `clear`, `add` for some rows, `keys`, `run`, and then `shareOf` and `updates`.
 */
export class ShareModel {
  private readonly batch: ModelBatch;
  private readonly typicalLabel: number;
  private scores: Float32Array = new Float32Array(0);
  private shardCount = 0;

  constructor(
    spec: ModelSpec,
    private readonly optimizer: OptimizerSettings,
    private readonly rows: Rows,
  ) {
    const own: ModelSpec = { ...spec, type: defaultModelType(), loss: 'logistic', target: { center: 0, scale: 1 } };
    this.batch = createBatch(own, rows, hasLanes(optimizer));
    this.typicalLabel = spec.target.typicalLabel ?? spec.target.scale;
  }

  clear(): void {
    this.rows.clear();
  }

  /** Copies a row whose values are not scaled yet, and returns its index here. It is only scored, unless it is taught. */
  add(from: Rows, row: number, seed: number): number {
    const { rows } = this;
    for (let feature = from.starts[row], end = from.starts[row + 1]; feature < end; feature++) {
      writeShareKey(rows.keys, 2 * rows.size, from.keys[2 * feature], from.keys[2 * feature + 1], seed);
      rows.values[rows.size] = from.values[feature];
      rows.size++;
    }
    const index = rows.count++;
    rows.starts[rows.count] = rows.size;
    rows.labels[index] = Number.NaN;
    rows.weights[index] = from.weights[row];
    rows.offsets[index] = 0;
    return index;
  }

  /** A row weighs as much as its label, so the model learns the ratio of the two labels' means. */
  teach(index: number, earlyLabel: number, label: number): void {
    this.rows.labels[index] = Math.max(0, Math.min(1, earlyLabel / label));
    this.rows.weights[index] *= Math.min(MAX_WEIGHT, Math.abs(label) / this.typicalLabel);
  }

  /** Returns the distinct keys for each shard. */
  keys(shardCount: number): Int32Array[] {
    this.shardCount = shardCount;
    this.batch.begin(shardCount);
    return Array.from({ length: shardCount }, (_, shard) => this.batch.viewKeys(shard));
  }

  /** Scores and learns. `width` is the number of floats that were pulled for each key. */
  run(pulled: Float32Array[], width: number, concurrency: number): void {
    const { batch } = this;
    for (const [shard, floats] of pulled.entries()) batch.receive(shard, withWidth(floats, width, batch.width));
    batch.blend?.set(LANE_SHARES);
    this.scores = batch.run(this.optimizer, concurrency, true);
  }

  /** The share comes from the weights as pulled, which have not learned this row. */
  shareOf(index: number): number {
    return Math.max(MIN_SHARE, sigmoid(this.scores[SCORE_WIDTH * index]));
  }

  /** Returns what to push to each shard, with `width` floats for each key. */
  updates(width: number): PushVectors[] {
    const { batch } = this;
    return Array.from({ length: this.shardCount }, (_, shard) => {
      const { values, counts } = batch.viewGradients(shard);
      return { keys: batch.viewKeys(shard), values: withWidth(values, batch.width, width), counts };
    });
  }
}
