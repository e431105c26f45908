import { mix } from '../../records/features/hash.js';
import type { TrainingConfig } from '../../training/settings/training.js';

export interface RowDivision {
  scheme: Exclude<TrainingConfig['partition'], 'stream'>;
  workers: number;
  seed: number;
}

function inOrder(rows: number): Uint32Array {
  const order = new Uint32Array(rows);
  for (let row = 0; row < rows; row++) order[row] = row;
  return order;
}

/** Checkpoints identify rows by their index in this order, so the shuffle must never change. */
export function shuffled(rows: number, seed: number, epoch: number, worker: number): Uint32Array {
  const order = inOrder(rows);
  let state = mix(mix(mix(seed) + epoch) + worker);
  for (let last = rows - 1; last > 0; last--) {
    state = (state + 0x9e3779b9) | 0;
    const other = Math.floor((mix(state) >>> 0) * 2 ** -32 * (last + 1));
    const row = order[last];
    order[last] = order[other];
    order[other] = row;
  }
  return order;
}

/** Returns each worker's row numbers for an epoch, in learning order. The shares differ in size by at most one row. */
export function divideRows(rows: number, { scheme, workers, seed }: RowDivision, epoch: number): Uint32Array[] {
  const forEachWorker = <Value>(make: (worker: number) => Value): Value[] =>
    Array.from({ length: workers }, (_, worker) => make(worker));
  if (scheme === 'overlap') return forEachWorker((worker) => shuffled(rows, seed, epoch, worker));
  const startOf = (worker: number): number => worker * Math.floor(rows / workers) + Math.min(worker, rows % workers);
  const order = scheme === 'random' ? shuffled(rows, seed, epoch, 0) : inOrder(rows);
  return forEachWorker((worker) => {
    const share = order.subarray(startOf(worker), startOf(worker + 1));
    return scheme === 'round-robin' ? share.map((_, turn) => turn * workers + worker) : share;
  });
}
