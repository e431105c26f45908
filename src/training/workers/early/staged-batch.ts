import type { PushVectors } from '../../../parameter-server/table/push-sum.js';
import type { EarlyLabels } from '../../../records/early-labels.js';
import type { PulledWeights } from '../exchange.js';
import type { BatchWorkspace } from '../workspace.js';
import type { ShareModel } from './share-model.js';

export function joined<Vector extends Int32Array | Float32Array>(first: Vector, second: Vector): Vector {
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

  constructor(
    private readonly workspace: BatchWorkspace,
    private readonly early: EarlyLabels,
    private readonly shares: ShareModel,
  ) {
    const { rows } = workspace.encoder;
    this.labels = rows.labels.slice(0, rows.count);
    this.weights = rows.weights.slice(0, rows.count);
    shares.take(rows, early);
    const [own, ...others] = workspace.keys;
    this.keys = [shares.keys(own.length).map((keys, shard) => joined(own[shard], keys)), ...others];
  }

  /** Gives each row the label and weight that it is learned with, and returns the weights of the models alone. */
  relabel(fetched: PulledWeights): PulledWeights {
    const { workspace, early, shares } = this;
    const { width } = workspace.batches[0];
    const ownFloats = workspace.keys[0].map(({ length }) => (width * length) / 2);
    const [pulled, ...others] = fetched.weights;
    const ofShares = pulled.map((floats, shard) => floats.subarray(ownFloats[shard]));
    shares.run(ofShares, width, fetched.concurrency);
    shares.relabel(workspace.encoder.rows, early);
    workspace.conformParses();
    return { ...fetched, weights: [pulled.map((floats, shard) => floats.subarray(0, ownFloats[shard])), ...others] };
  }

  /** Whether an early row is learned. Call it while the workspace still has all its rows. */
  hasEarlyLabel(row: number): boolean {
    const record = this.workspace.encoder.rows.records[row];
    return !Number.isNaN(this.labels[row]) && !Number.isNaN(this.early.labels[record]);
  }

  shareOf(row: number): number {
    return this.shares.shareOf(row);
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
}
