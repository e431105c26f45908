import type { Rows } from '../records/features/rows.js';
import type { ModelSpec } from '../records/spec.js';
import { classScores, probabilitiesOf } from './classes.js';
import { SCORE_WIDTH, type Shape } from './key-layout.js';
import { KeyedBatch } from './keyed-batch.js';
import { BLEND_STATE_FLOATS, BLEND_STEP, FORGETTING, laneShapeOf, outputsOf, startingBlendState } from './lanes.js';
import type { Attribution, ModelBatch, PassOptions, Prediction } from './model-batch.js';
import type { OptimizerSettings } from './optimizers/optimizer.js';

declare module '../records/kernel.js' {
  /** These functions are described in assembly/lane-keys.ts and assembly/lanes.ts. */
  interface KernelFunctions {
    spreadLanes(keys: number, width: number, outputs: number): number;
    runLanes(
      rows: number,
      outputs: number,
      loss: number,
      isNormalized: number,
      center: number,
      scale: number,
      rate: number,
      decay: number,
      concurrency: number,
      isBacktest: number,
      scoresLocally: number,
      learnsPulledBlend: number,
      learnsLocalBlend: number,
      keepsScores: number,
    ): void;
    collectLanes(keys: number, width: number, outputs: number, wasNormalized: number, concurrency: number): void;
  }
}

/** A batch of a linear model that learns in lanes. It always takes a local pass. */
export class LaneBatch extends KeyedBatch implements ModelBatch {
  readonly blend = startingBlendState();
  /** Whether the kernel keeps each row's linear scores, for a model that builds on them. */
  protected readonly keepsScores: boolean = false;
  private readonly outputs: number;
  /** Models that share a parse share its kernel, so the blend is copied here for each run. */
  private readonly kernelBlend: Float32Array;
  private readonly logits: Float32Array;

  /** `served` is the shape of a key as callers see it. */
  constructor(spec: ModelSpec, rows: Rows, served: Shape | undefined) {
    super(spec, rows, laneShapeOf(served));
    this.outputs = outputsOf(served);
    this.kernelBlend = rows.kernel.view(Float32Array, 'shares').subarray(0, BLEND_STATE_FLOATS);
    this.logits = rows.kernel.view(Float32Array, 'logits');
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, _localPass = true, options: PassOptions = {}): Float32Array {
    const { isBacktest = false, scoresLocally = false, isOnlyForScores = false, isLaterEpoch = false } = options;
    const { kernel, count } = this.rows;
    const { normalize, target, classes } = this.spec;
    // Rows that the lanes have already learned would favour whichever lane fits them most closely.
    const learnsBlends = optimizer !== undefined && !isLaterEpoch;
    const hasScales = kernel.call.spreadLanes(this.size, this.width, this.outputs) === 1;
    if (this.needsScaling(hasScales)) kernel.call.copyHeadsIn(this.size, this.width);
    this.scaleValues(hasScales);
    this.kernelBlend.set(this.blend);
    kernel.call.runLanes(
      count,
      this.outputs,
      this.selectLoss(),
      Number(normalize),
      target.center,
      target.scale,
      optimizer?.learningRate ?? 0,
      FORGETTING,
      concurrency,
      Number(isBacktest),
      Number(scoresLocally),
      Number(learnsBlends && !isOnlyForScores),
      Number(learnsBlends && scoresLocally),
      Number(this.keepsScores),
    );
    this.blend.set(this.kernelBlend);
    if (optimizer && !isOnlyForScores) {
      kernel.call.collectLanes(this.size, this.width, this.outputs, Number(this.isScaled), concurrency);
      this.blend[BLEND_STEP] = 1 / concurrency;
    }
    return classes ? classScores(this.rows, this.logits, classes.length) : this.scores.slice(0, SCORE_WIDTH * count);
  }

  override prediction(row: number): Prediction {
    const { classes } = this.spec;
    if (!classes) return super.prediction(row);
    return probabilitiesOf(classes, this.logits.subarray(row * classes.length, (row + 1) * classes.length));
  }

  explain(): Attribution {
    throw new TypeError('Explanations come from the blended weights, which a batch without an optimiser reads');
  }
}
