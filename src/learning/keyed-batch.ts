import { copyBytes } from '../base/bytes.js';
import { bytesOf } from '../base/vectors.js';
import type { Rows } from '../records/features/rows.js';
import type { ModelSpec } from '../records/spec.js';
import { HEAD_WIDTH, SCALE_PLACE, SCORE_WIDTH, type Shape, widthOf } from './key-layout.js';
import { LOSSES, predictionOf } from './losses.js';
import type { Attribution, Prediction } from './model-batch.js';
import type { OptimizerSettings } from './optimizers/optimizer.js';
import { isAdaptive } from './optimizers/optimizer-type.js';

/** The arguments of a kernel's pass over the rows of a batch. Booleans are passed as 0 and 1. */
export type PassArguments = [
  rows: number,
  isBinary: number,
  loss: number,
  isNormalized: number,
  center: number,
  scale: number,
  rate: number,
  beta: number,
  concurrency: number,
];

declare module '../records/kernel.js' {
  /** These functions are described in assembly/. */
  interface KernelFunctions {
    copyHeadsIn(keys: number, width: number): void;
    scatter(keys: number): number;
    normalize(keys: number, features: number): void;
    run(...pass: PassArguments): void;
    gather(keys: number, wasNormalized: number): void;
  }
}

/** Keys are grouped as a shard's table groups them. It is only for speed, so many shards can do without. */
const GROUPS = 256;

/** What every model's batch does alike: finding its keys, scaling its values, and holding what is pulled and pushed. */
export class KeyedBatch {
  readonly width: number;
  /** The number of distinct keys. A key's place is its index among them. */
  protected size = 0;
  protected readonly values: Float32Array;
  protected readonly counts: Int32Array;
  protected readonly scores: Float32Array;
  private isBinary = true;
  private isScaled = false;
  /** Where each shard's keys start, and where the last shard's end. */
  private bounds = [0];
  private readonly keys: Int32Array;
  private places: Int32Array | undefined;

  constructor(
    protected readonly spec: ModelSpec,
    readonly rows: Rows,
    shape?: Shape,
  ) {
    this.width = widthOf(shape);
    this.keys = rows.kernel.view(Int32Array, 'wireKeys');
    this.values = rows.kernel.view(Float32Array, shape ? 'wideValues' : 'wireValues');
    this.counts = rows.kernel.view(Int32Array, 'wireCounts');
    this.scores = rows.kernel.view(Float32Array, 'scores');
  }

  begin(shardCount: number): void {
    const { kernel, count } = this.rows;
    this.size = kernel.call.indexKeys(count);
    this.isBinary = kernel.results[0] === 1;
    kernel.call.sortKeys(this.size, shardCount, GROUPS);
    const ends = kernel.view(Int32Array, 'buckets');
    this.bounds = Array.from({ length: shardCount + 1 }, (_, shard) => (shard === 0 ? 0 : ends[shard * GROUPS - 1]));
    this.places = undefined;
  }

  follow(leader: object): void {
    ({ size: this.size, isBinary: this.isBinary, bounds: this.bounds } = leader as KeyedBatch);
    this.places = undefined;
  }

  viewKeys(shard: number): Int32Array {
    return this.keys.subarray(2 * this.bounds[shard], 2 * this.bounds[shard + 1]);
  }

  receive(shard: number, pulled: Float32Array): void {
    copyBytes(bytesOf(pulled), bytesOf(this.values), 4 * this.width * this.bounds[shard]);
  }

  viewGradients(shard: number): { values: Float32Array; counts: Int32Array } {
    const [start, end] = this.bounds.slice(shard);
    return {
      values: this.values.subarray(this.width * start, this.width * end),
      counts: this.counts.subarray(start, end),
    };
  }

  prediction(row: number): Prediction {
    return predictionOf(this.spec, this.scores[SCORE_WIDTH * row]);
  }

  /** Whether the model has learned this feature's key. */
  isHeld(feature: number): boolean {
    return this.pulledAt(feature, SCALE_PLACE) > 0;
  }

  /** Gives the kernel each key's first weight, and divides the rows' values by their keys' scales. */
  protected takeHeads(hasGroups = this.width > HEAD_WIDTH): void {
    const { kernel, size: features } = this.rows;
    if (hasGroups) kernel.call.copyHeadsIn(this.size, this.width);
    const hasScales = kernel.call.scatter(this.size) === 1;
    this.isScaled = this.spec.normalize && (hasScales || !this.isBinary);
    if (this.isScaled) kernel.call.normalize(this.size, features);
  }

  protected gatherHeads(): void {
    this.rows.kernel.call.gather(this.size, Number(this.isScaled));
  }

  protected passOf(optimizer: OptimizerSettings | undefined, concurrency: number): PassArguments {
    const { loss, normalize, target } = this.spec;
    return [
      this.rows.count,
      Number(this.isBinary && !this.isScaled),
      LOSSES.indexOf(loss),
      Number(normalize),
      target.center,
      target.scale,
      optimizer?.learningRate ?? 0,
      betaOf(optimizer),
      concurrency,
    ];
  }

  /** For each feature of the rows, its key's place; or -1 where a row repeats a key, which leaves it a value of 0. */
  protected placesOfFeatures(): Int32Array {
    if (this.places) return this.places;
    const { kernel, size: features } = this.rows;
    const order = kernel.view(Int32Array, 'order');
    const byNumber = new Int32Array(this.size + 1).fill(-1);
    for (let place = 0; place < this.size; place++) byNumber[order[place]] = place;
    this.places = kernel.view(Int32Array, 'ids').slice(0, features);
    for (let feature = 0; feature < features; feature++) this.places[feature] = byNumber[this.places[feature]];
    return this.places;
  }

  /** One of the floats that were pulled for a feature's key. Learning overwrites them. */
  protected pulledAt(feature: number, float: number): number {
    const place = this.placesOfFeatures()[feature];
    return place < 0 ? 0 : this.values[this.width * place + float];
  }

  /** `share` gives what a feature adds to the score, before that is put in the units of the labels. */
  protected attribution(row: number, share: (feature: number) => number): Attribution {
    const { starts, offsets } = this.rows;
    const { center, scale } = this.spec.target;
    const length = starts[row + 1] - starts[row];
    return {
      margin: this.scores[SCORE_WIDTH * row],
      baseline: center + offsets[row],
      contributions: Float64Array.from({ length }, (_, at) => scale * share(starts[row] + at)),
    };
  }
}

/** The kernel takes 0 for a fixed rate. */
export const betaOf = (optimizer: OptimizerSettings | undefined): number =>
  optimizer && isAdaptive(optimizer.type) ? optimizer.beta : 0;
