import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { KeyedBatch, type PassArguments } from '../../learning/keyed-batch.js';
import { LaneBatch } from '../../learning/lane-batch.js';
import type { Attribution, ModelBatch, PassOptions } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';
import { embeddingShape, Network } from './network.js';

declare module '../../records/kernel.js' {
  /** This function is described in assembly/linear-member.ts. */
  interface KernelFunctions {
    runLinearMember(...pass: PassArguments): void;
  }
}

/** A batch of a deep model whose linear member has one weight for each key. Serving always uses this one. */
export class DeepBatch extends KeyedBatch implements ModelBatch {
  private readonly network: Network;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, embeddingShape(spec));
    this.network = new Network(spec, rows, this.width);
  }

  protected override indexKeys(): number {
    return this.network.addDenseKeys(super.indexKeys());
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true, options: PassOptions = {}): Float32Array {
    const { kernel, count } = this.rows;
    this.loadHeads();
    kernel.call.runLinearMember(...this.passArguments(optimizer, localPass ? concurrency : 0, options));
    if (optimizer && !options.isOnlyForScores) {
      this.gatherHeads();
      kernel.call.copyHeadsOut(this.size, this.width);
    }
    this.network.run(this.size, optimizer, concurrency, localPass, options);
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  explain(row: number): Attribution {
    const { starts, values } = this.rows;
    const { baseline, parts } = this.network.explain(row);
    const attribution = this.attribution(
      row,
      (feature) => values[feature] * this.pulledAt(feature, 0) + parts[feature - starts[row]],
    );
    return { ...attribution, baseline: attribution.baseline + this.spec.target.scale * baseline };
  }
}

/** A batch of a deep model whose linear member learns in lanes, exactly as a linear model does. */
export class DeepLaneBatch extends LaneBatch {
  protected override readonly keepsScores = true;
  private readonly network: Network;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, embeddingShape(spec));
    this.network = new Network(spec, rows, this.width);
  }

  protected override indexKeys(): number {
    return this.network.addDenseKeys(super.indexKeys());
  }

  override run(
    optimizer?: OptimizerSettings,
    concurrency = 1,
    _localPass = true,
    options: PassOptions = {},
  ): Float32Array {
    super.run(optimizer, concurrency, true, options);
    this.network.run(this.size, optimizer, concurrency, true, options);
    return this.scores.slice(0, SCORE_WIDTH * this.rows.count);
  }
}
