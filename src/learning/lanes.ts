import type { Shape } from './key-layout.js';

/*
 * A self-tuning optimiser keeps four copies of each weight, its lanes, which learn at different rates. A blend weighs
 * them, and callers see only the blended weight. A key has four lanes for each output: one output, or one for each class.
 *
 * A pull for learning, and a push, carry every lane in the layout of key-layout.ts. The first lane is the key's head,
 * and each other lane is a group of one weight. A push holds each lane's move where it would hold a gradient.
 * Factors have no lanes. They follow the lanes, and are pushed and learned as under any other optimiser.
 */

export const LANES = 4;
/** The last lane forgets: each example of a key multiplies that lane's accumulator by this factor. */
export const FORGETTING = 0.98;

/** `served` is the shape of a key as callers see it. Groups of one weight are classes, and longer ones are factors. */
export const outputsOf = (served: Shape | undefined): number => 1 + (served?.size === 1 ? served.groups : 0);

export function laneShapeOf(served: Shape | undefined): Shape {
  if (served && served.size > 1) return { groups: served.groups, size: served.size, lanes: LANES - 1 };
  return { groups: LANES * outputsOf(served) - 1, size: 1 };
}

/*
 * Every shard keeps a copy of a model's blend state, and every push updates each copy. The state has three blends in
 * the layout of assembly/blend.ts: the one that is served, one that learns from the scores as pulled, and one that
 * learns from a backtest's local scores. Two sums that measure drift follow. assembly/lanes.ts does the arithmetic.
 */

const BLEND_FLOATS = 8;
const BLENDS = 3;
/** In a push, this last float says how far the shard's state moves towards the pushed one, from 0 to 1. */
export const BLEND_STEP = BLENDS * BLEND_FLOATS + 2;
export const BLEND_STATE_FLOATS = BLEND_STEP + 1;

export function startingBlendState(): Float32Array {
  const state = new Float32Array(BLEND_STATE_FLOATS);
  for (let blend = 0; blend < BLENDS; blend++)
    state.fill(1 / LANES, blend * BLEND_FLOATS, blend * BLEND_FLOATS + LANES);
  return state;
}

/** Moves a shard's state towards a worker's. Copies that apply pushes in different orders therefore stay close. */
export function mergeBlendState(state: Float32Array, pushed: Float32Array): void {
  const step = pushed[BLEND_STEP];
  for (let at = 0; at < BLEND_STEP; at++) state[at] = (1 - step) * state[at] + step * pushed[at];
}

export function isBlendState(state: Float32Array): boolean {
  const isInRange = (value: number, at: number): boolean => value >= 0 && value <= (at < LANES ? 1.001 : 2e30);
  return state.length === BLEND_STATE_FLOATS && state.every(isInRange) && state[BLEND_STEP] <= 1;
}
