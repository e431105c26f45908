import { SCORE_WIDTH, type Shape } from '../../learning/key-layout.js';
import { KeyedBatch, type PassArguments } from '../../learning/keyed-batch.js';
import type { Attribution, ModelBatch, PassOptions } from '../../learning/model-batch.js';
import { factorBetaOf } from '../../learning/optimizers/factor-groups.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';

declare module '../../records/kernel.js' {
  /** These functions are described in assembly/. */
  interface KernelFunctions {
    runFactors(kind: number, ...pass: [...PassArguments, factorRate: number, factorBeta: number]): void;
    findShares(kind: number, row: number, fraction: number): void;
  }
}

/** assembly/factors.ts identifies a type by its index in this list. */
export const FACTOR_TYPES = ['fm', 'mvm', 'ffm'] as const;
export type FactorType = (typeof FACTOR_TYPES)[number];

/**
 * Four-point Gauss–Legendre quadrature on [0, 1], as points and weights. It is exact for interactions of up to eight
 * features.
 */
const QUADRATURE = [
  [0.0694318442, 0.1739274226],
  [0.3300094782, 0.3260725774],
  [0.6699905218, 0.3260725774],
  [0.9305681558, 0.1739274226],
];

/**
 * A field-aware key has a group of factors for each field that the model started with, and one group for all later
 * fields.
 */
export const factorShape = ({ type, rank = 1, fields = [] }: ModelSpec): Shape => ({
  groups: type === 'ffm' ? fields.length + 1 : 1,
  size: rank,
});

/** A batch of a factorisation machine, plain, multi-view or field-aware. The arithmetic is in assembly/. */
export class FactorBatch extends KeyedBatch implements ModelBatch {
  private readonly kind: number;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, factorShape(spec));
    this.kind = FACTOR_TYPES.indexOf(spec.type as FactorType);
    // The kernel looks up each field's number in this open-addressed table.
    const slots = rows.kernel.view(Int32Array, 'fieldSlots').fill(0);
    const mask = slots.length / 2 - 1;
    for (const [index, hash] of (spec.fields ?? []).entries()) {
      let slot = hash & mask;
      while (slots[2 * slot + 1] !== 0) slot = (slot + 1) & mask;
      slots.set([hash, index + 1], 2 * slot);
    }
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true, options: PassOptions = {}): Float32Array {
    const { kernel, count } = this.rows;
    const { groups, size } = factorShape(this.spec);
    const { learningRate = 0, l2 = 0 } = optimizer?.vector ?? {};
    const beta = optimizer ? factorBetaOf(optimizer) : 0;
    const localConcurrency = localPass ? concurrency : 0;
    this.loadHeads();
    kernel.call.spreadFactors(this.size, this.width, groups, size, l2);
    const pass = this.passArguments(optimizer, localConcurrency, options);
    kernel.call.runFactors(this.kind, ...pass, learningRate, beta);
    if (optimizer && !options.isOnlyForScores) {
      this.gatherHeads();
      kernel.call.copyHeadsOut(this.size, this.width);
      kernel.call.collectFactors(this.size, learningRate, beta, localConcurrency);
    }
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  /** Each interaction is divided equally among its features, by integrating gradients from the empty row. */
  explain(row: number): Attribution {
    const { kernel, starts, values } = this.rows;
    const shares = kernel.view(Float32Array, 'shares').subarray(0, starts[row + 1] - starts[row]);
    const sums = new Float64Array(shares.length);
    shares.fill(0);
    for (const [fraction, weight] of QUADRATURE) {
      kernel.call.findShares(this.kind, row, fraction);
      for (let at = 0; at < sums.length; at++) sums[at] += (weight * shares[at]) / fraction;
    }
    return this.attribution(
      row,
      (feature) => values[feature] * this.pulledAt(feature, 0) + sums[feature - starts[row]],
    );
  }
}
