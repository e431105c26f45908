import { mix } from '../../records/features/hash.js';
import type { Rows } from '../../records/features/rows.js';
import type { Batch } from '../../records/stream/batch.js';

export interface Sampling {
  /** The share of negative examples that is kept. */
  share: number;
  seed: number;
}

/** The draw depends only on the record's position and the epoch, so a replay repeats it and each epoch differs. */
function isKept({ offsets, places, epoch }: Batch, record: number, { share, seed }: Sampling): boolean {
  const offset = offsets[record];
  const stream = mix(mix(seed ^ Math.floor(offset / 2 ** 32)) + Math.imul(epoch + 1, 0x9e3779b1));
  return (mix(mix(stream ^ offset) + places[record]) >>> 0) * 2 ** -32 < share;
}

/**
 * Samples the negative rows, and raises the weight of each kept row to represent those left out. This keeps predictions
 * and metrics true to the whole stream (McMahan et al., 2013). Rows that are left out lose their label, and their
 * indices are returned.
 */
export function sampleNegatives(batch: Batch, { count, labels, weights, records }: Rows, sampling: Sampling): number[] {
  const leftOut: number[] = [];
  for (let row = 0; row < count; row++) {
    if (labels[row] !== 0) continue;
    if (isKept(batch, records[row], sampling)) weights[row] /= sampling.share;
    else {
      labels[row] = Number.NaN;
      leftOut.push(row);
    }
  }
  return leftOut;
}

/** Removes some rows, given in ascending order, so that their keys are not pulled. */
export function removeRows(rows: Rows, unwanted: number[]): void {
  const { starts, keys, values, fields, ids } = rows;
  let kept = 0;
  let next = 0;
  rows.ids = new Map();
  for (let row = 0, start = 0, size = 0; row < rows.count; row++) {
    const end = starts[row + 1];
    if (row === unwanted[next]) next++;
    else {
      keys.copyWithin(2 * size, 2 * start, 2 * end);
      values.copyWithin(size, start, end);
      fields.copyWithin(size, start, end);
      for (const column of [rows.labels, rows.weights, rows.offsets, rows.records]) column[kept] = column[row];
      if (rows.baselines) rows.baselines[kept] = rows.baselines[row];
      if (ids.has(row)) rows.ids.set(kept, ids.get(row) as string);
      size += end - start;
      kept++;
      starts[kept] = size;
    }
    start = end;
  }
  rows.truncate(kept);
}
