import { SCALE_PLACE, type Shape, weightPlaces } from '../models/wire.js';
import { floatsOf } from '../rpc/link.js';
import type { KeyStore } from './key-store.js';
import type { Update } from './push-sum.js';
import { insist } from './validation.js';

const MAX_MOVE = 1e30;
const MAX_WEIGHT = 1e15;

export function checkedMoves(bytes: Uint8Array | undefined, keys: number, shape: Shape | undefined): Update['moves'] {
  if (!bytes?.length) return undefined;
  insist(bytes.length === 4 * keys * weightPlaces(shape).length, 'keys and moves differ in number');
  const moves = floatsOf(bytes);
  insist(
    moves.every((move) => Math.abs(move) <= MAX_MOVE),
    'a move is not finite or out of range',
  );
  return moves;
}

/** How far each weight has moved from one pull to another of the same keys. */
export function movesBetween(
  before: Float32Array,
  after: Float32Array,
  width: number,
  places: Int32Array,
): Float32Array {
  const moves = new Float32Array((before.length / width) * places.length);
  for (let at = 0, to = 0; at < before.length; at += width)
    for (let weight = 0; weight < places.length; weight++)
      moves[to++] = after[at + places[weight]] - before[at + places[weight]];
  return moves;
}

/**
 * Applies a push that says where its weights are to go. One step on a sum of gradients ends where the steps on its terms do
 * only under plain SGD, so here the sum serves for all else: counts, accumulators, scales and admission.
 */
export function pushWithMoves(store: KeyStore, update: Required<Update>, shape: Shape | undefined): void {
  const { keys, values, counts, moves } = update;
  const places = weightPlaces(shape);
  const before = store.pull(keys);
  store.push(keys, values, counts);
  const after = store.pull(keys);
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
