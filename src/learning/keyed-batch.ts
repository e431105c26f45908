import { copyBytes } from '../base/bytes.js';
import { bytesOf } from '../base/vectors.js';
import type { Rows } from '../records/features/rows.js';
import { traitsOf } from '../records/loss-table.js';
import type { ModelSpec } from '../records/spec.js';
import {
  ACCUMULATOR_PLACE,
  HEAD_WIDTH,
  SCALE_PLACE,
  SCORE_WIDTH,
  SEGMENTS,
  type Shape,
  widthOf,
} from './key-layout.js';
import { predictionOf } from './losses.js';
import type { Attribution, PassOptions, Prediction } from './model-batch.js';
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
  scoresLocally: number,
];

declare module '../records/kernel.js' {
  /** These functions are described in assembly/. */
  interface KernelFunctions {
    copyHeadsIn(keys: number, width: number): void;
    copyHeadsOut(keys: number, width: number): void;
    spreadFactors(keys: number, width: number, groups: number, rank: number, l2: number): void;
    collectFactors(keys: number, rate: number, beta: number, concurrency: number): void;
    setLoss(parameter: number, meanLabel: number, typicalLabel: number): void;
    scatter(keys: number): number;
    normalize(keys: number, features: number): void;
    run(...pass: PassArguments): void;
    gather(keys: number, wasNormalized: number): void;
  }
}

/**
 * The base of every model's batch. It finds the distinct keys, scales the values, and holds the pulled and pushed
 * floats.
 */
export class KeyedBatch {
  readonly width: number;
  /** The number of distinct keys. A key's place is its index among them. */
  protected size = 0;
  protected readonly values: Float32Array;
  protected readonly counts: Int32Array;
  protected readonly scores: Float32Array;
  /** Whether every feature value in the batch is 1, which allows a faster loop. */
  private isBinary = true;
  protected isScaled = false;
  /** Where each shard's keys start, and where the last shard's end. */
  private shardBounds = [0];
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
    const { kernel } = this.rows;
    this.size = this.indexKeys();
    this.isBinary = kernel.results[0] === 1;
    // A shard finds keys fastest when they arrive grouped by table segment.
    kernel.call.sortKeys(this.size, shardCount, SEGMENTS);
    const ends = kernel.view(Int32Array, 'buckets');
    this.shardBounds = Array.from({ length: shardCount + 1 }, (_, shard) =>
      shard === 0 ? 0 : ends[shard * SEGMENTS - 1],
    );
    this.places = undefined;
  }

  /** Numbers the keys to pull, and returns how many there are. */
  protected indexKeys(): number {
    return this.rows.kernel.call.indexKeys(this.rows.count);
  }

  follow(leader: object): void {
    const { size, isBinary, shardBounds } = leader as KeyedBatch;
    this.size = size;
    this.isBinary = isBinary;
    this.shardBounds = shardBounds;
    this.places = undefined;
  }

  viewKeys(shard: number): Int32Array {
    return this.keys.subarray(2 * this.shardBounds[shard], 2 * this.shardBounds[shard + 1]);
  }

  receive(shard: number, pulled: Float32Array): void {
    copyBytes(bytesOf(pulled), bytesOf(this.values), 4 * this.width * this.shardBounds[shard]);
  }

  viewGradients(shard: number): { values: Float32Array; counts: Int32Array } {
    const [start, end] = this.shardBounds.slice(shard);
    return {
      values: this.values.subarray(this.width * start, this.width * end),
      counts: this.counts.subarray(start, end),
    };
  }

  prediction(row: number): Prediction {
    return predictionOf(this.spec, this.scores[SCORE_WIDTH * row]);
  }

  /** Whether the model has learned this feature's key. */
  isLearned(feature: number): boolean {
    return this.pulledAt(feature, SCALE_PLACE) > 0;
  }

  /** Approximates the variance of a row's score. A weight's falls from 1 as its squared gradients add up. */
  uncertainty(row: number): number {
    const { starts, values } = this.rows;
    let variance = 0;
    for (let feature = starts[row]; feature < starts[row + 1]; feature++)
      variance += Math.min(1, values[feature] ** 2) / (1 + this.pulledAt(feature, ACCUMULATOR_PLACE));
    return variance;
  }

  /** Passes each key's first weight to the kernel, and divides the rows' values by their keys' scales. */
  protected loadHeads(hasGroups = this.width > HEAD_WIDTH): void {
    const { kernel } = this.rows;
    if (hasGroups) kernel.call.copyHeadsIn(this.size, this.width);
    this.scaleValues(kernel.call.scatter(this.size) === 1);
  }

  /** `hasScales` says whether any pulled scale is other than 1. */
  protected needsScaling(hasScales: boolean): boolean {
    return this.spec.normalize && (hasScales || !this.isBinary);
  }

  /** Divides the rows' values by the scales in the kernel's copy of the heads. */
  protected scaleValues(hasScales: boolean): void {
    this.isScaled = this.needsScaling(hasScales);
    if (this.isScaled) this.rows.kernel.call.normalize(this.size, this.rows.size);
  }

  /** Writes the push of each key's first weight. */
  protected gatherHeads(): void {
    this.rows.kernel.call.gather(this.size, Number(this.isScaled));
  }

  /** Gives the kernel the loss's parameters, which the models of a set overwrite. Returns the loss's number there. */
  protected selectLoss(): number {
    const { loss, target } = this.spec;
    this.rows.kernel.call.setLoss(traitsOf(loss).parameter, target.meanLabel ?? 1, target.typicalLabel ?? 1);
    return traitsOf(loss).code;
  }

  protected passArguments(
    optimizer: OptimizerSettings | undefined,
    concurrency: number,
    { scoresLocally = false }: PassOptions,
  ): PassArguments {
    const { normalize, target } = this.spec;
    return [
      this.rows.count,
      Number(this.isBinary && !this.isScaled),
      this.selectLoss(),
      Number(normalize),
      target.center,
      target.scale,
      optimizer?.learningRate ?? 0,
      betaOf(optimizer),
      concurrency,
      Number(scoresLocally),
    ];
  }

  /**
   * Returns the place of each feature's key. Where a row repeats a key, the repeat has the place -1 and the value 0.
   */
  protected placesOfFeatures(): Int32Array {
    if (this.places) return this.places;
    const { kernel, size: features } = this.rows;
    const order = kernel.view(Int32Array, 'order');
    const placeById = new Int32Array(this.size + 1).fill(-1);
    for (let place = 0; place < this.size; place++) placeById[order[place]] = place;
    this.places = kernel.view(Int32Array, 'ids').slice(0, features);
    for (let feature = 0; feature < features; feature++) this.places[feature] = placeById[this.places[feature]];
    return this.places;
  }

  /** Returns one of the floats that were pulled for a feature's key. Learning overwrites these floats. */
  protected pulledAt(feature: number, float: number): number {
    const place = this.placesOfFeatures()[feature];
    return place < 0 ? 0 : this.values[this.width * place + float];
  }

  /** `contributionOf` returns what a feature adds to the score, before conversion to the units of the labels. */
  protected attribution(row: number, contributionOf: (feature: number) => number): Attribution {
    const { starts, offsets } = this.rows;
    const { center, scale } = this.spec.target;
    const length = starts[row + 1] - starts[row];
    return {
      margin: this.scores[SCORE_WIDTH * row],
      baseline: center + offsets[row],
      contributions: Float64Array.from({ length }, (_, index) => scale * contributionOf(starts[row] + index)),
    };
  }
}

/** Returns the beta that damps a local pass. The kernel reads 0 as a fixed rate. */
export const betaOf = (optimizer: OptimizerSettings | undefined): number =>
  optimizer && isAdaptive(optimizer.type) ? optimizer.beta : 0;
