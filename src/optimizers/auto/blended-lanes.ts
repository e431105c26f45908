import { FORGETTING, LANES } from '../../learning/lanes.js';
import { type KernelRule, type LaneOptimizer, STATE_WIDTH } from '../../learning/optimizers/optimizer.js';

/** The forgetting lane's accumulator stays below this value while errors and scaled values are within 1. */
const MAX_REMEMBERED = 1 / (1 - FORGETTING);

/**
 * A weight's state is a weight and an accumulator for each lane. Workers compute the steps, and assembly/table.kernel.ts
 * adds them up.
 */
export class BlendedLanes implements LaneOptimizer {
  readonly stateWidth = STATE_WIDTH * LANES;
  readonly laneKernel: KernelRule;
  kernel: KernelRule = { read: 'readBlended', update: 'updateLanes', parameters: [FORGETTING, 0, 0, 0] };

  constructor(outputs: number) {
    this.laneKernel = { read: 'readLanes', update: 'updateLanes', parameters: [FORGETTING, outputs] };
  }

  serve(shares: Float32Array): void {
    this.kernel = { ...this.kernel, parameters: [FORGETTING, ...shares.subarray(1, LANES)] };
  }

  /** The sum is over differences from the first lane, so that equal lanes give exactly their weight. */
  weight(state: Float32Array, at: number): number {
    const shares = this.kernel.parameters;
    let weight = state[at];
    for (let lane = 1; lane < LANES; lane++) weight += shares[lane] * (state[at + STATE_WIDTH * lane] - state[at]);
    return weight;
  }

  update(): void {
    throw new TypeError('Lanes are updated by their kernel');
  }

  seed(state: Float32Array, at: number, weight: number, accumulator: number): void {
    for (let lane = 0; lane < LANES; lane++) {
      state[at + STATE_WIDTH * lane] = weight;
      state[at + STATE_WIDTH * lane + 1] = lane < LANES - 1 ? accumulator : Math.min(accumulator, MAX_REMEMBERED);
    }
  }
}
