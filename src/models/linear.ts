import { copyBytes } from '../features/bytes.js';
import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import { MAX_BUCKETS } from '../kernel/kernel.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import type { ModelBatch, Prediction } from './batch.js';
import { predictionOf } from './losses.js';
import { HEAD_WIDTH, SCORE_WIDTH } from './wire.js';

/** Keys are grouped as a shard's table groups them. It is only for speed, so many shards can do without. */
const GROUPS = 256;

/** A batch of a sparse linear model. The arithmetic is in kernel/assembly/linear.ts. */
export class LinearBatch implements ModelBatch {
  readonly width = HEAD_WIDTH;
  private size = 0;
  private isBinary = true;
  /** Where each shard's keys start in the kernel's wire arrays, and where the last shard's end. */
  private bounds = [0];
  private readonly keys: Int32Array;
  private readonly values: Float32Array;
  private readonly counts: Int32Array;
  private readonly scores: Float32Array;

  constructor(
    private readonly spec: ModelSpec,
    readonly rows: Rows,
  ) {
    this.keys = rows.kernel.view(Int32Array, 'wireKeys');
    this.values = rows.kernel.view(Float32Array, 'wireValues');
    this.counts = rows.kernel.view(Int32Array, 'wireCounts');
    this.scores = rows.kernel.view(Float32Array, 'scores');
  }

  begin(shardCount: number): void {
    const { kernel, count } = this.rows;
    const groups = shardCount * GROUPS <= MAX_BUCKETS ? GROUPS : 1;
    this.size = kernel.call.indexKeys(count);
    this.isBinary = kernel.results[0] === 1;
    kernel.call.sortKeys(this.size, shardCount, groups);
    const ends = kernel.view(Int32Array, 'buckets');
    this.bounds = Array.from({ length: shardCount + 1 }, (_, shard) => (shard === 0 ? 0 : ends[shard * groups - 1]));
  }

  viewKeys(shard: number): Int32Array {
    return this.keys.subarray(2 * this.bounds[shard], 2 * this.bounds[shard + 1]);
  }

  receive(shard: number, pulled: Float32Array): void {
    const bytes = (floats: Float32Array): Uint8Array =>
      new Uint8Array(floats.buffer, floats.byteOffset, floats.byteLength);
    copyBytes(bytes(pulled), bytes(this.values), 4 * HEAD_WIDTH * this.bounds[shard]);
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true): Float32Array {
    const { kernel, count, size: features } = this.rows;
    const { loss, normalize, target } = this.spec;
    const hasScales = kernel.call.scatter(this.size) === 1;
    const needsScaling = normalize && (hasScales || !this.isBinary);
    if (needsScaling) kernel.call.normalize(this.size, features);
    const beta = optimizer && optimizer.type !== 'sgd' ? optimizer.beta : 0;
    kernel.call.run(
      count,
      Number(this.isBinary && !needsScaling),
      Number(loss === 'logistic'),
      Number(normalize),
      target.center,
      target.scale,
      optimizer?.learningRate ?? 0,
      beta,
      localPass ? concurrency : 0,
    );
    if (optimizer) kernel.call.gather(this.size, Number(needsScaling));
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  viewGradients(shard: number): { values: Float32Array; counts: Int32Array } {
    const [start, end] = this.bounds.slice(shard);
    return {
      values: this.values.subarray(HEAD_WIDTH * start, HEAD_WIDTH * end),
      counts: this.counts.subarray(start, end),
    };
  }

  prediction(row: number): Prediction {
    return predictionOf(this.spec, this.scores[SCORE_WIDTH * row]);
  }
}
