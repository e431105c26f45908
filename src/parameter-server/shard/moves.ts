import { floatsOf } from '../../base/vectors.js';
import { HEAD_WIDTH, SCALE_PLACE, type Shape, weightPlaces, widthOf } from '../../learning/key-layout.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { MAX_WEIGHT } from '../../learning/optimizers/optimizer.js';
import { assertRequest } from '../refusal.js';
import { KeyStore } from '../table/key-store.js';
import type { PushVectors } from '../table/push-sum.js';

const MAX_MOVE = 1e30;
/** Scratch stores for `addInitialValues`, which are too costly to create for each batch. */
const SCRATCH_STORES = new WeakMap<OptimizerSettings, KeyStore>();

export function checkedMoves(
  bytes: Uint8Array | undefined,
  keys: number,
  shape: Shape | undefined,
): PushVectors['moves'] {
  if (!bytes?.length) return undefined;
  assertRequest(bytes.length === 4 * keys * weightPlaces(shape).length, 'keys and moves differ in number');
  const moves = floatsOf(bytes);
  assertRequest(
    moves.every((move) => Math.abs(move) <= MAX_MOVE),
    'a move is not finite or out of range',
  );
  return moves;
}

/**
 * Adds the random initial values to `before`, for keys that were initialised between the two pulls. Every worker gets
 * the same initial values, so they must not count as part of a worker's move.
 */
function addInitialValues(
  keys: Int32Array,
  before: Float32Array,
  after: Float32Array,
  optimizer: OptimizerSettings,
): void {
  const { vector } = optimizer;
  if (!vector?.spread) return;
  const width = widthOf(vector);
  const isBlank = (pulled: Float32Array, at: number): boolean =>
    pulled[at + HEAD_WIDTH] === 0 && pulled[at + HEAD_WIDTH + vector.size] === 0;
  const initialised: number[] = [];
  for (let key = 0; 2 * key < keys.length; key++)
    if (isBlank(before, key * width) && !isBlank(after, key * width)) initialised.push(key);
  if (initialised.length === 0) return;
  // Pushing a zero gradient to an empty store reveals the initial values, whatever the model type.
  const store = SCRATCH_STORES.get(optimizer) ?? new KeyStore({ ...optimizer, vector: { ...vector, after: 1 } });
  SCRATCH_STORES.set(optimizer, store);
  store.table.clear();
  const initialisedKeys = new Int32Array(2 * initialised.length);
  const zeroGradients = new Float32Array(width * initialised.length);
  for (const [at, key] of initialised.entries()) {
    initialisedKeys[2 * at] = keys[2 * key];
    initialisedKeys[2 * at + 1] = keys[2 * key + 1];
    zeroGradients[at * width + SCALE_PLACE] = 1;
  }
  store.push(initialisedKeys, zeroGradients, new Int32Array(initialised.length).fill(1));
  const initialValues = store.pull(initialisedKeys);
  const places = weightPlaces(vector);
  for (const [at, key] of initialised.entries())
    for (const place of places) before[key * width + place] += initialValues[at * width + place];
}

/** Returns how far each weight has moved between two pulls of the same keys. It may modify `before`. */
export function movesBetween(
  keys: Int32Array,
  before: Float32Array,
  after: Float32Array,
  optimizer: OptimizerSettings,
): Float32Array {
  addInitialValues(keys, before, after, optimizer);
  const width = widthOf(optimizer.vector);
  const places = weightPlaces(optimizer.vector);
  const moves = new Float32Array((keys.length / 2) * places.length);
  for (let at = 0, to = 0; at < before.length; at += width)
    for (let weight = 0; weight < places.length; weight++)
      moves[to++] = after[at + places[weight]] - before[at + places[weight]];
  return moves;
}

/**
 * Applies a push that states how far its weights move. Only under plain SGD does one step on summed gradients equal a
 * step on each in turn. So the moves set the weights, and the gradients only update counts, accumulators, scales and
 * admission.
 */
export function pushWithMoves(store: KeyStore, update: Required<PushVectors>, optimizer: OptimizerSettings): void {
  const { keys, values, counts, moves } = update;
  const places = weightPlaces(optimizer.vector);
  const before = store.pull(keys);
  store.push(keys, values, counts);
  const after = store.pull(keys);
  addInitialValues(keys, before, after, optimizer);
  for (let at = 0, from = 0; at < after.length; at += store.width) {
    let hasMoved = false;
    for (let weight = 0; weight < places.length; weight++, from++) {
      // The store decides for a weight that L1 holds at 0 and for an uninitialised factor, because it has their
      // history.
      if (moves[from] === 0) continue;
      const place = at + places[weight];
      after[place] = Math.max(-MAX_WEIGHT, Math.min(MAX_WEIGHT, before[place] + moves[from]));
      hasMoved = true;
    }
    if (!hasMoved) after[at + SCALE_PLACE] = 0;
  }
  store.set(keys, after);
}
