import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { KeyedBatch } from '../../learning/keyed-batch.js';
import type { Attribution, ModelBatch, PassOptions } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';

/** A batch of a sparse linear model. The arithmetic is in learning/assembly/linear.ts. */
export class LinearBatch extends KeyedBatch implements ModelBatch {
  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true, options: PassOptions = {}): Float32Array {
    const { kernel, count } = this.rows;
    this.loadHeads();
    kernel.call.run(...this.passArguments(optimizer, localPass ? concurrency : 0, options));
    if (optimizer && !options.isOnlyForScores) this.gatherHeads();
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  explain(row: number): Attribution {
    return this.attribution(row, (feature) => this.rows.values[feature] * this.pulledAt(feature, 0));
  }
}
