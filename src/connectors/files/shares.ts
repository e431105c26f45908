import { mix } from '../../records/features/hash.js';
import type { TrainingConfig } from '../../training/settings/training.js';

export interface Division {
  scheme: Exclude<TrainingConfig['partition'], 'stream'>;
  workers: number;
  seed: number;
}

function inOrder(rows: number): Uint32Array {
  const order = new Uint32Array(rows);
  for (let row = 0; row < rows; row++) order[row] = row;
  return order;
}

/** Checkpoints name rows by their place in this order, so it must never change. */
function shuffled(rows: number, seed: number, epoch: number, worker: number): Uint32Array {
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

/** The numbers of each worker's rows in an epoch, in the order that it learns them. Sizes differ by one at most. */
export function shareOut(rows: number, { scheme, workers, seed }: Division, epoch: number): Uint32Array[] {
  const each = <Value>(make: (worker: number) => Value): Value[] =>
    Array.from({ length: workers }, (_, at) => make(at));
  if (scheme === 'overlap') return each((worker) => shuffled(rows, seed, epoch, worker));
  const startOf = (worker: number): number => worker * Math.floor(rows / workers) + Math.min(worker, rows % workers);
  const order = scheme === 'random' ? shuffled(rows, seed, epoch, 0) : inOrder(rows);
  return each((worker) => {
    const share = order.subarray(startOf(worker), startOf(worker + 1));
    return scheme === 'round-robin' ? share.map((_, turn) => turn * workers + worker) : share;
  });
}
