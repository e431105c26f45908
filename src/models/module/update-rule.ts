import { weightPlaces } from '../../learning/key-layout.js';
import { type Change, Scalars } from '../../learning/optimizers/groups.js';
import type { Optimizer, OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { MAX_WEIGHT, STATE_WIDTH } from '../../learning/optimizers/optimizer.js';
import { moduleFailure, moduleNamed, type Step } from './module.js';

/** A float counts exactly up to here. */
const MAX_UPDATES = 2 ** 24;

/**
 * A user's update rule. After a key's weights come the rule's own floats, and the number of updates. A push is worked
 * out whole before any of it is stored, so that a rule that throws leaves the shard as it was.
 */
export class UserRule extends Scalars {
  private readonly places: Int32Array;
  private readonly weights: Float32Array;
  private readonly gradient: Float32Array;
  private readonly kept: Float32Array;
  private readonly options: Step['options'];
  private staged = new Float32Array(0);

  /** `optimizer` must keep each weight as it is. */
  constructor(settings: OptimizerSettings, optimizer: Optimizer) {
    super(settings, optimizer);
    this.places = weightPlaces(this.vector);
    this.weights = new Float32Array(this.places.length);
    this.gradient = new Float32Array(this.places.length);
    this.kept = new Float32Array(this.places.length * this.vector.ruleState);
    this.options = JSON.parse(this.vector.ruleOptions);
    this.width += this.kept.length + 1;
  }

  prepare(state: Float32Array | undefined, at: number, { high, low, index, values, from, count }: Change): void {
    const { places, weights, gradient, kept, options } = this;
    const slot = this.stageFor(index);
    if (state) slot.set(state.subarray(at, at + slot.length));
    else this.start(slot.fill(0), 0, high, low);
    for (let weight = 0; weight < places.length; weight++) {
      weights[weight] = slot[2 * weight];
      gradient[weight] = values[from + places[weight]];
    }
    kept.set(slot.subarray(2 * places.length, -1));
    const updates = Math.min(MAX_UPDATES, slot[slot.length - 1] + 1);
    const module = moduleNamed(this.vector.rule);
    module.update?.(weights, gradient, kept, {
      examples: count,
      updates,
      learningRate: this.settings.learningRate,
      options,
    });
    let isSound = true;
    for (let weight = 0; weight < places.length; weight++) {
      slot[2 * weight] = weights[weight];
      isSound &&= Math.abs(weights[weight]) <= MAX_WEIGHT;
    }
    if (!isSound)
      throw moduleFailure(module, 'update gave a weight that is not finite; if it diverges, lower the rate');
    slot.set(kept, 2 * places.length);
    slot[slot.length - 1] = updates;
  }

  override update(state: Float32Array, at: number, { index }: Change): void {
    state.set(this.stageFor(index), at);
  }

  private stageFor(index: number): Float32Array {
    const length = STATE_WIDTH + this.width;
    if (this.staged.length < (index + 1) * length) {
      const larger = new Float32Array(2 * (index + 1) * length);
      larger.set(this.staged);
      this.staged = larger;
    }
    return this.staged.subarray(index * length, (index + 1) * length);
  }
}
