import { classScores, likeliest, probabilitiesOf } from '../../learning/classes.js';
import { type Shape, weightPlaces } from '../../learning/key-layout.js';
import { betaOf, KeyedBatch } from '../../learning/keyed-batch.js';
import type { Attribution, ModelBatch, PassOptions, Prediction } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';

declare module '../../records/kernel.js' {
  /** These functions are described in assembly/softmax.ts. */
  interface KernelFunctions {
    spreadClasses(keys: number, classes: number): void;
    runSoftmax(
      rows: number,
      classes: number,
      rate: number,
      beta: number,
      concurrency: number,
      scoresLocally: number,
    ): void;
    collectClasses(keys: number, classes: number): void;
  }
}

export const softmaxShape = ({ classes = [] }: ModelSpec): Shape => ({
  groups: Math.max(1, classes.length - 1),
  size: 1,
});

/** A batch of a linear model with a weight for each key and class. The arithmetic is in assembly/softmax.ts. */
export class SoftmaxBatch extends KeyedBatch implements ModelBatch {
  private readonly classes: string[];
  private readonly logits: Float32Array;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, softmaxShape(spec));
    this.classes = spec.classes as string[];
    this.logits = rows.kernel.view(Float32Array, 'logits');
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = true, options: PassOptions = {}): Float32Array {
    const { kernel, count } = this.rows;
    const { length } = this.classes;
    this.loadHeads();
    kernel.call.spreadClasses(this.size, length);
    kernel.call.runSoftmax(
      count,
      length,
      optimizer?.learningRate ?? 0,
      betaOf(optimizer),
      localPass ? concurrency : 0,
      Number(options.scoresLocally ?? false),
    );
    if (optimizer && !options.isOnlyForScores) {
      this.gatherHeads();
      kernel.call.collectClasses(this.size, length);
    }
    return classScores(this.rows, this.logits, length);
  }

  override prediction(row: number): Prediction {
    return probabilitiesOf(this.classes, this.logitsOf(row));
  }

  explain(row: number): Attribution {
    const logits = this.logitsOf(row);
    const top = likeliest(logits);
    const float = weightPlaces(softmaxShape(this.spec))[top];
    const { contributions } = this.attribution(
      row,
      (feature) => this.rows.values[feature] * this.pulledAt(feature, float),
    );
    return { class: this.classes[top], margin: logits[top], baseline: 0, contributions };
  }

  private logitsOf(row: number): Float32Array {
    return this.logits.subarray(row * this.classes.length, (row + 1) * this.classes.length);
  }
}
