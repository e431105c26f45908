import type { PushVectors } from '../../../parameter-server/table/push-sum.js';
import type { EarlyLabels } from '../../../records/early-labels.js';
import type { PulledWeights } from '../exchange.js';
import type { BatchWorkspace } from '../workspace.js';
import type { ShareModel } from './share-model.js';
import { labelAt, needsShare, teachesShare, weightAt } from './targets.js';

function joined<Vector extends Int32Array | Float32Array>(first: Vector, second: Vector): Vector {
  const all = new (first.constructor as new (length: number) => Vector)(first.length + second.length);
  all.set(first);
  all.set(second, first.length);
  return all;
}

/**
 * The learning of one batch whose rows have stages. The keys of the early share are pulled and pushed after those of the
 * first model, so one push applies both, and every model learns from the same shares.
 */
export class StagedBatch {
  /** The keys to pull, by model and then by shard. */
  readonly keys: Int32Array[][];
  /** Each row's label and weight, as the source gave them. */
  readonly labels: Float64Array;
  readonly weights: Float32Array;
  /** Each row's index in the share model, or -1. */
  private readonly indices: Int32Array;

  constructor(
    private readonly workspace: BatchWorkspace,
    private readonly early: EarlyLabels,
    private readonly shares: ShareModel,
  ) {
    const { rows } = workspace.encoder;
    this.labels = rows.labels.slice(0, rows.count);
    this.weights = rows.weights.slice(0, rows.count);
    this.indices = new Int32Array(rows.count).fill(-1);
    shares.clear();
    for (let row = 0; row < rows.count; row++) this.addRow(row);
    const [own, ...others] = workspace.keys;
    this.keys = [shares.keys(own.length).map((keys, shard) => joined(own[shard], keys)), ...others];
  }

  /** Gives each row the label and weight that it is learned with, and returns the weights of the models alone. */
  relabel(fetched: PulledWeights): PulledWeights {
    const { workspace, early, shares, indices } = this;
    const { rows } = workspace.encoder;
    const { width } = workspace.batches[0];
    const ownFloats = workspace.keys[0].map(({ length }) => (width * length) / 2);
    const [pulled, ...others] = fetched.weights;
    const ofShares = pulled.map((floats, shard) => floats.subarray(ownFloats[shard]));
    shares.run(ofShares, width, fetched.concurrency);
    for (let row = 0; row < rows.count; row++) {
      if (Number.isNaN(rows.labels[row])) continue;
      const record = rows.records[row];
      const stage = early.stages[record];
      const share = indices[row] < 0 ? 1 : shares.shareOf(indices[row]);
      const weight = weightAt(stage, share);
      rows.labels[row] = weight > 0 ? labelAt(stage, rows.labels[row], early.labels[record], share) : Number.NaN;
      rows.weights[row] *= weight;
    }
    workspace.conformParses();
    return { ...fetched, weights: [pulled.map((floats, shard) => floats.subarray(0, ownFloats[shard])), ...others] };
  }

  /** Returns the models' updates with those of the early share. */
  withShares([own, ...others]: PushVectors[][]): PushVectors[][] {
    const all = this.shares.updates(this.workspace.batches[0].width).map(({ values, counts }, shard) => ({
      keys: this.keys[0][shard],
      values: joined(own[shard].values, values),
      counts: joined(own[shard].counts, counts),
    }));
    return [all, ...others];
  }

  stageOf(row: number): number {
    return this.early.stages[this.workspace.encoder.rows.records[row]];
  }

  rowsAt(stage: number): number[] {
    const found: number[] = [];
    for (let row = 0; row < this.labels.length; row++) if (this.stageOf(row) === stage) found.push(row);
    return found;
  }

  private addRow(row: number): void {
    const { early, shares } = this;
    const { rows } = this.workspace.encoder;
    const label = rows.labels[row];
    const stage = this.stageOf(row);
    const teaches = teachesShare(stage, label);
    if (Number.isNaN(label) || !(teaches || needsShare(stage))) return;
    this.indices[row] = shares.add(rows, row, early.seed);
    if (teaches) shares.teach(this.indices[row], early.labels[rows.records[row]], label);
  }
}
