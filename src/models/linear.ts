import type { OptimizerSettings } from '../optimizers/optimizer.js';
import type { Attribution, ModelBatch } from './batch.js';
import { KeyedBatch } from './keyed-batch.js';
import { SCORE_WIDTH } from './wire.js';

/** A batch of a sparse linear model. The arithmetic is in kernel/assembly/linear.ts. */
export class LinearBatch extends KeyedBatch implements ModelBatch {
  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true): Float32Array {
    const { kernel, count } = this.rows;
    this.takeHeads();
    kernel.call.run(...this.passOf(optimizer, localPass ? concurrency : 0));
    if (optimizer) this.gatherHeads();
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  explain(row: number): Attribution {
    return this.attribution(row, (feature) => this.rows.values[feature] * this.pulledAt(feature, 0));
  }
}
