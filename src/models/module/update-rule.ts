import { weightPlaces } from '../../learning/key-layout.js';
import { type KeyPush, ScalarGroups } from '../../learning/optimizers/groups.js';
import type { Optimizer, OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { MAX_WEIGHT, STATE_WIDTH } from '../../learning/optimizers/optimizer.js';
import { isShareKey, shareRateOf } from '../../learning/share-keys.js';
import { moduleFailure, moduleNamed, type UpdateStep } from './module.js';

/** A 32-bit float counts exactly up to this number. */
const MAX_UPDATES = 2 ** 24;

/**
 * Applies a user's update rule. A key's state is its weights, then the rule's own floats, then the number of updates. A
 * whole push is computed before any of it is stored, so that a rule that throws leaves the shard unchanged.
 */
export class ModuleUpdateRule extends ScalarGroups {
  private readonly places: Int32Array;
  private readonly weights: Float32Array;
  private readonly gradient: Float32Array;
  private readonly ruleState: Float32Array;
  private readonly options: UpdateStep['options'];
  private staged = new Float32Array(0);

  /** `optimizer` must store each weight as it is. */
  constructor(settings: OptimizerSettings, optimizer: Optimizer) {
    super(settings, optimizer);
    this.places = weightPlaces(this.vector);
    this.weights = new Float32Array(this.places.length);
    this.gradient = new Float32Array(this.places.length);
    this.ruleState = new Float32Array(this.places.length * this.vector.ruleState);
    this.options = JSON.parse(this.vector.ruleOptions);
    this.width += this.ruleState.length + 1;
  }

  prepare(state: Float32Array | undefined, at: number, { high, low, index, values, from, count }: KeyPush): void {
    const { places, weights, gradient, ruleState, options } = this;
    const slot = this.stagedState(index);
    if (state) slot.set(state.subarray(at, at + slot.length));
    else this.start(slot.fill(0), 0, high, low);
    // The early share is no part of the user's model, so its one weight takes an ordinary step.
    if (isShareKey(high, low)) {
      slot[1] += values[from + 1];
      slot[0] -= shareRateOf(this.settings, slot[1]) * values[from];
      return;
    }
    for (let weight = 0; weight < places.length; weight++) {
      weights[weight] = slot[2 * weight];
      gradient[weight] = values[from + places[weight]];
    }
    ruleState.set(slot.subarray(2 * places.length, -1));
    const updates = Math.min(MAX_UPDATES, slot[slot.length - 1] + 1);
    const module = moduleNamed(this.vector.rule);
    module.update?.(weights, gradient, ruleState, {
      examples: count,
      updates,
      learningRate: this.settings.learningRate,
      options,
    });
    let areFinite = true;
    for (let weight = 0; weight < places.length; weight++) {
      slot[2 * weight] = weights[weight];
      areFinite &&= Math.abs(weights[weight]) <= MAX_WEIGHT;
    }
    if (!areFinite)
      throw moduleFailure(module, 'update produced a weight that is not finite; if it diverges, lower the rate');
    slot.set(ruleState, 2 * places.length);
    slot[slot.length - 1] = updates;
  }

  override update(state: Float32Array, at: number, { index }: KeyPush): void {
    state.set(this.stagedState(index), at);
  }

  private stagedState(index: number): Float32Array {
    const length = STATE_WIDTH + this.width;
    if (this.staged.length < (index + 1) * length) {
      const larger = new Float32Array(2 * (index + 1) * length);
      larger.set(this.staged);
      this.staged = larger;
    }
    return this.staged.subarray(index * length, (index + 1) * length);
  }
}
