import { floatsOf } from '../../base/vectors.js';
import { HEAD_WIDTH, SCALE_PLACE, type Shape, weightPlaces, widthOf } from '../../learning/key-layout.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { MAX_WEIGHT } from '../../learning/optimizers/optimizer.js';
import { assertRequest } from '../refusal.js';
import { KeyStore } from '../table/key-store.js';
import type { Update } from '../table/push-sum.js';

const MAX_MOVE = 1e30;
/** The stores that `addStarts` works in, which are too costly to make for each batch. */
const STARTERS = new WeakMap<OptimizerSettings, KeyStore>();

export function checkedMoves(bytes: Uint8Array | undefined, keys: number, shape: Shape | undefined): Update['moves'] {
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
 * Adds their random starting values to the `before` of keys that got them by `after`. Those are the same for every worker,
 * and so are no part of a move, of which each worker has only a share.
 */
function addStarts(keys: Int32Array, before: Float32Array, after: Float32Array, optimizer: OptimizerSettings): void {
  const { vector } = optimizer;
  if (!vector?.spread) return;
  const width = widthOf(vector);
  const isBlank = (pulled: Float32Array, at: number): boolean =>
    pulled[at + HEAD_WIDTH] === 0 && pulled[at + HEAD_WIDTH + vector.size] === 0;
  const started: number[] = [];
  for (let key = 0; 2 * key < keys.length; key++)
    if (isBlank(before, key * width) && !isBlank(after, key * width)) started.push(key);
  if (started.length === 0) return;
  // A store that takes no gradient for them shows what they are, whatever the model.
  const store = STARTERS.get(optimizer) ?? new KeyStore({ ...optimizer, vector: { ...vector, after: 1 } });
  STARTERS.set(optimizer, store);
  store.table.clear();
  const own = new Int32Array(2 * started.length);
  const nothing = new Float32Array(width * started.length);
  for (const [at, key] of started.entries()) {
    own[2 * at] = keys[2 * key];
    own[2 * at + 1] = keys[2 * key + 1];
    nothing[at * width + SCALE_PLACE] = 1;
  }
  store.push(own, nothing, new Int32Array(started.length).fill(1));
  const starts = store.pull(own);
  const places = weightPlaces(vector);
  for (const [at, key] of started.entries())
    for (const place of places) before[key * width + place] += starts[at * width + place];
}

/** How far each weight has moved from one pull of some keys, which this may change, to another. */
export function movesBetween(
  keys: Int32Array,
  before: Float32Array,
  after: Float32Array,
  optimizer: OptimizerSettings,
): Float32Array {
  addStarts(keys, before, after, optimizer);
  const width = widthOf(optimizer.vector);
  const places = weightPlaces(optimizer.vector);
  const moves = new Float32Array((keys.length / 2) * places.length);
  for (let at = 0, to = 0; at < before.length; at += width)
    for (let weight = 0; weight < places.length; weight++)
      moves[to++] = after[at + places[weight]] - before[at + places[weight]];
  return moves;
}

/**
 * Applies a push that says where its weights are to go. One step on a sum of gradients ends where the steps on its terms do
 * only under plain SGD, so here the sum serves for all else: counts, accumulators, scales and admission.
 */
export function pushWithMoves(store: KeyStore, update: Required<Update>, optimizer: OptimizerSettings): void {
  const { keys, values, counts, moves } = update;
  const places = weightPlaces(optimizer.vector);
  const before = store.pull(keys);
  store.push(keys, values, counts);
  const after = store.pull(keys);
  addStarts(keys, before, after, optimizer);
  for (let at = 0, from = 0; at < after.length; at += store.width) {
    let hasMoved = false;
    for (let weight = 0; weight < places.length; weight++, from++) {
      // A weight that L1 holds at 0, or a factor that has yet to start, is left to the store, which knows its history.
      if (moves[from] === 0) continue;
      const place = at + places[weight];
      after[place] = Math.max(-MAX_WEIGHT, Math.min(MAX_WEIGHT, before[place] + moves[from]));
      hasMoved = true;
    }
    if (!hasMoved) after[at + SCALE_PLACE] = 0;
  }
  store.set(keys, after);
}
