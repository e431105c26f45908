import { PINNED_SCALE, type Shape } from '../../learning/key-layout.js';
import type { PassOptions } from '../../learning/model-batch.js';
import { factorBetaOf } from '../../learning/optimizers/factor-groups.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { hashInteger, hashText } from '../../records/features/hash.js';
import type { Rows } from '../../records/features/rows.js';
import { traitsOf } from '../../records/loss-table.js';
import type { ModelSpec } from '../../records/spec.js';

declare module '../../records/kernel.js' {
  /** These functions are described in assembly/. */
  interface KernelFunctions {
    addDenseKey(number: number, high: number, low: number): void;
    pinDenseKeys(keys: number, width: number, scale: number, examples: number): void;
    runNetwork(
      rows: number,
      keys: number,
      loss: number,
      isNormalized: number,
      center: number,
      scale: number,
      rate: number,
      beta: number,
      concurrency: number,
      localPass: number,
      scoresLocally: number,
      learnsPulledBlend: number,
      learnsLocalBlend: number,
    ): number;
    explainNetwork(row: number): number;
  }
}

/** This must match assembly/dense-keys.ts, which describes the keys. Stored models depend on both. */
export const UNITS = 16;
const DENSE_KEY_COUNT = 3 * UNITS + 1;
/** No column's name is hashed with this seed, so no feature can have a dense key. */
const DENSE_SEED = hashText('network', { high: 0x452821e6, low: 0x38d01377 });

/** Each key has a high and a low half. */
export const DENSE_KEYS = new Int32Array(2 * DENSE_KEY_COUNT);
for (let key = 0; key < DENSE_KEY_COUNT; key++) hashInteger(DENSE_KEYS, 2 * key, 1, key, DENSE_SEED);

export const embeddingShape = ({ rank }: ModelSpec): Shape => ({ groups: 1, size: rank as number });

/** The embeddings and the dense network of one batch. The arithmetic is in assembly/. */
export class Network {
  private readonly shares: Float32Array;

  /** `width` is the floats of a key in a pull. */
  constructor(
    private readonly spec: ModelSpec,
    private readonly rows: Rows,
    private readonly width: number,
  ) {
    this.shares = rows.kernel.view(Float32Array, 'shares');
  }

  /** Numbers the dense keys after the `size` keys of the rows, and returns the new size. */
  addDenseKeys(size: number): number {
    for (let key = 0; key < DENSE_KEY_COUNT; key++)
      this.rows.kernel.call.addDenseKey(size + 1 + key, DENSE_KEYS[2 * key], DENSE_KEYS[2 * key + 1]);
    return size + DENSE_KEY_COUNT;
  }

  /** Writes the scores and completes the push. The linear member must have run, and written its part of the push. */
  run(
    size: number,
    optimizer: OptimizerSettings | undefined,
    concurrency: number,
    localPass: boolean,
    { scoresLocally = false, isOnlyForScores = false, isLaterEpoch = false }: PassOptions,
  ): void {
    const { spec, width } = this;
    const { kernel, count } = this.rows;
    const { learningRate = 0, l2 = 0 } = optimizer?.vector ?? {};
    const beta = optimizer ? factorBetaOf(optimizer) : 0;
    // Rows that the network has already learned would always favour it.
    const learnsBlends = optimizer !== undefined && !isLaterEpoch;
    kernel.call.spreadFactors(size, width, 1, embeddingShape(spec).size, l2);
    const examples = kernel.call.runNetwork(
      count,
      size,
      traitsOf(spec.loss).code,
      Number(spec.normalize),
      spec.target.center,
      spec.target.scale,
      learningRate,
      beta,
      concurrency,
      Number(localPass),
      Number(scoresLocally),
      Number(learnsBlends && !isOnlyForScores),
      Number(learnsBlends && scoresLocally),
    );
    if (!optimizer || isOnlyForScores) return;
    kernel.call.pinDenseKeys(size, width, PINNED_SCALE, examples);
    kernel.call.collectFactors(size, learningRate, beta, localPass ? concurrency : 0);
  }

  /** Returns what the network adds to any row's score, and what it adds for each feature of this row. */
  explain(row: number): { baseline: number; parts: Float32Array } {
    const { kernel, starts } = this.rows;
    const parts = this.shares.subarray(0, starts[row + 1] - starts[row]).fill(0);
    return { baseline: kernel.call.explainNetwork(row), parts };
  }
}
