import { BIAS_KEY } from '../../records/features/hash.js';
import { HEAD_WIDTH } from '../key-layout.js';
import { decayOf, type GroupRule, type KeyPush, MAX_ACCUMULATOR, startingValue } from './groups.js';
import { type Optimizer, type OptimizerSettings, STATE_WIDTH, type VectorSettings } from './optimizer.js';
import { hasLanes, isAdaptive, NO_OPTIMIZER } from './optimizer-type.js';

/** An accumulator of 0 marks a key that has no factors yet, so factors in use keep theirs above 0. */
const MIN_ACCUMULATOR = 1e-30;
/** Factors diverge if the rate is too high. This bound keeps their products finite. */
const MAX_FACTOR = 1e4;

/**
 * A factor's gradient is a weight's gradient times other factors, so its beta is smaller too. Beside lanes it is smaller
 * still, since factors then learn only the little error that the lanes leave. 0 means a fixed rate.
 */
export function factorBetaOf({ type, beta }: OptimizerSettings): number {
  if (type === NO_OPTIMIZER || !isAdaptive(type)) return 0;
  return (hasLanes({ type }) ? 0.02 : 0.1) * beta;
}

function copy(source: Float32Array, from: number, target: Float32Array, to: number, length: number): void {
  for (let at = 0; at < length; at++) target[(to + at) | 0] = source[(from + at) | 0];
}

/** Takes one gradient step, and returns the squared norm of the new factors. */
function descend(
  state: Float32Array,
  at: number,
  values: Float32Array,
  from: number,
  size: number,
  rate: number,
  shrinkage: number,
): number {
  let squaredNorm = 0;
  for (let factor = 0; factor < size; factor++) {
    const value = (state[(at + factor) | 0] - rate * values[(from + factor) | 0]) * shrinkage;
    state[(at + factor) | 0] = value;
    squaredNorm += value * value;
  }
  return squaredNorm;
}

/**
 * Latent factors, which learn by proximal descent with one accumulator for each group. A key gets its factors once
 * `after` examples have had it, and the bias never does. The penalty applies once for each example that has the key.
 */
export class FactorGroups implements GroupRule {
  readonly width: number;
  private readonly vector: VectorSettings;
  private readonly beta: number;
  private readonly halfLife: number;

  /** The floats that precede the factors, in a key's state and in a push. Lanes make both longer. */
  private readonly headState: number;
  private readonly pushedHead: number;

  constructor(settings: OptimizerSettings, { stateWidth = STATE_WIDTH }: Optimizer) {
    this.headState = stateWidth;
    this.pushedHead = HEAD_WIDTH + stateWidth - STATE_WIDTH;
    this.vector = settings.vector as VectorSettings;
    this.width = this.vector.groups * (this.vector.size + 1);
    this.beta = factorBetaOf(settings);
    this.halfLife = settings.halfLife;
  }

  read(state: Float32Array, at: number, pulled: Float32Array, to: number): void {
    copy(state, at + this.headState, pulled, to, this.width);
  }

  write(state: Float32Array, at: number, pulled: Float32Array, from: number): void {
    copy(pulled, from, state, at + this.headState, this.width);
  }

  start(): void {}

  update(state: Float32Array, head: number, push: KeyPush): void {
    const { size, learningRate, l2, after } = this.vector;
    const { values, count } = push;
    const first = head + this.headState;
    if (state[first + size] === 0) {
      if (push.seen < after || (push.high === BIAS_KEY.high && push.low === BIAS_KEY.low)) return;
      this.initialize(state, first, push);
    }
    const decay = decayOf(this.halfLife, count);
    for (
      let at = first, from = push.from + this.pushedHead;
      at < first + this.width;
      at += size + 1, from += size + 1
    ) {
      const squares = values[from + size];
      if (squares === 0) continue;
      const accumulator = Math.min(MAX_ACCUMULATOR, decay * state[at + size] + squares + MIN_ACCUMULATOR);
      const rate = this.beta > 0 ? learningRate / (this.beta + Math.sqrt(accumulator)) : learningRate;
      state[at + size] = accumulator;
      const squaredNorm = descend(state, at, values, from, size, rate, 1 / (1 + rate * l2 * count));
      if (squaredNorm <= MAX_FACTOR ** 2) continue;
      for (let factor = at; factor < at + size; factor++) state[factor] *= MAX_FACTOR / Math.sqrt(squaredNorm);
    }
  }

  private initialize(state: Float32Array, first: number, { high, low }: KeyPush): void {
    const { size, spread, seed } = this.vector;
    for (let at = 0; at < this.width; at++) state[first + at] = spread * startingValue(high, low, seed, at);
    for (let at = size; at < this.width; at += size + 1) state[first + at] = MIN_ACCUMULATOR;
  }
}
