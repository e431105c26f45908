import { HEAD_WIDTH, SCALE_PLACE } from '../../../learning/key-layout.js';
import { LANES } from '../../../learning/lanes.js';
import type { OptimizerSettings } from '../../../learning/optimizers/optimizer.js';
import { hasLanes } from '../../../learning/optimizers/optimizer-type.js';
import { shareRateOf, writeShareKey } from '../../../learning/share-keys.js';
import type { PushVectors } from '../../../parameter-server/table/push-sum.js';
import type { EarlyLabels } from '../../../records/early-labels.js';
import type { Rows } from '../../../records/features/rows.js';
import type { ModelSpec } from '../../../records/spec.js';
import { ShareBatch } from './share-batch.js';
import { needsShare, relabel, teachesShare } from './targets.js';

/** One huge value counts as at most this many typical ones. */
const MAX_WEIGHT = 100;
const LABELS_REMEMBERED = 1000;
/** This bounds the label that an early row is learned with. */
const MIN_SHARE = 1e-3;

/** Returns a copy of the first floats of each key. */
function headsOf(pulled: Float32Array, width: number): Float32Array {
  const heads = new Float32Array((pulled.length / width) * HEAD_WIDTH);
  for (let from = 0, to = 0; from < pulled.length; from += width, to += HEAD_WIDTH)
    for (let float = 0; float < HEAD_WIDTH; float++) heads[to + float] = pulled[from + float];
  return heads;
}

/**
 * A linear logistic model of the early share: the part of an example's label that is expected to come early. Its keys
 * travel and are stored with those of another model, whatever that model's type, and use their first weight.
 *
 * Call `take`, `keys` and `run`, and then `relabel` and `updates`.
 */
export class ShareModel {
  private readonly batch: ShareBatch;
  /** The mean size of the latest labels that were not 0, and how many it covers. */
  private readonly typical = { size: 0, count: 0 };
  private pulled: Float32Array[] = [];
  private shares: Float32Array = new Float32Array(0);
  /** For each row that was taken, its index in `rows`. */
  private indices = new Int32Array(0);

  constructor(
    private readonly spec: ModelSpec,
    private readonly optimizer: OptimizerSettings,
    private readonly rows: Rows,
  ) {
    this.batch = new ShareBatch({ ...spec, normalize: true }, rows);
  }

  /** Copies the rows that teach the share or need it. Their values must not be scaled yet. */
  take(from: Rows, early: EarlyLabels): void {
    this.rows.clear();
    this.indices = new Int32Array(from.count);
    for (let row = 0; row < from.count; row++) {
      const label = from.labels[row];
      const stage = early.stages[from.records[row]];
      const teaches = teachesShare(stage, label);
      if (Number.isNaN(label) || !(teaches || needsShare(stage))) continue;
      this.indices[row] = this.add(from, row, early.seed);
      if (teaches) this.teach(this.indices[row], early.labels[from.records[row]], label);
    }
  }

  /** Returns the distinct keys for each shard. */
  keys(shardCount: number): Int32Array[] {
    this.batch.begin(shardCount);
    return Array.from({ length: shardCount }, (_, shard) => this.batch.viewKeys(shard));
  }

  /** Scores and learns. `width` is the number of floats that were pulled for each key. */
  run(pulled: Float32Array[], width: number, concurrency: number): void {
    this.pulled = pulled.map((floats) => headsOf(floats, width));
    for (const [shard, heads] of this.pulled.entries()) this.batch.receive(shard, heads);
    this.shares = this.batch.run(concurrency);
  }

  /** Relabels the rows that were taken. Each one's share comes from weights that have not learned it. */
  relabel(rows: Rows, early: EarlyLabels): void {
    relabel(rows, early, this.spec.loss, (row) => this.shareOf(row));
  }

  /** The row must have been taken. */
  shareOf(row: number): number {
    return Math.max(MIN_SHARE, this.shares[this.indices[row]]);
  }

  /** Returns what to push to each shard, with `width` floats for each key. */
  updates(width: number): PushVectors[] {
    const { batch } = this;
    return this.pulled.map((pulled, shard) => {
      const { values: moves, counts } = batch.viewGradients(shard);
      return { keys: batch.viewKeys(shard), values: this.pushOf(moves, pulled, width), counts };
    });
  }

  /** Lanes take a move as it is. Any other optimiser gets the gradient on which its step is that move. */
  private pushOf(moves: Float32Array, pulled: Float32Array, width: number): Float32Array {
    const { optimizer } = this;
    const lanes = hasLanes(optimizer) ? LANES : 0;
    const push = new Float32Array((moves.length / HEAD_WIDTH) * width);
    for (let from = 0, to = 0; from < moves.length; from += HEAD_WIDTH, to += width) {
      const move = moves[from];
      const precision = moves[from + 1];
      push[to] = lanes > 0 ? move : -move / shareRateOf(optimizer, pulled[from + 1] + precision);
      push[to + 1] = precision;
      push[to + SCALE_PLACE] = moves[from + SCALE_PLACE];
      // A model file holds the blend of the lanes, so they must all agree.
      for (let lane = 1; lane < lanes; lane++) {
        push[to + 2 * lane + 1] = move;
        push[to + 2 * lane + 2] = precision;
      }
    }
    return push;
  }

  /** Returns the row's index here. It is only scored, unless it is taught. */
  private add(from: Rows, row: number, seed: number): number {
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
    return index;
  }

  /** A row weighs as much as its label, so the model learns the ratio of the two labels' means. */
  private teach(index: number, earlyLabel: number, label: number): void {
    const { typical } = this;
    typical.count = Math.min(LABELS_REMEMBERED, typical.count + 1);
    typical.size += (Math.abs(label) - typical.size) / typical.count;
    this.rows.labels[index] = Math.max(0, Math.min(1, earlyLabel / label));
    this.rows.weights[index] *= Math.min(MAX_WEIGHT, Math.abs(label) / typical.size);
  }
}
