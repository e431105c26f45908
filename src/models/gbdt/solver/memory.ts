import { failure } from '../../../base/errors.js';
import { type Allocate, createArena, MAX_ARENA_BYTES } from '../../../runtime/wasm-memory.js';
import { type MatrixShape, matrixArrays, PADDING_CELLS } from './bin-matrix.js';
import { CELL_BYTES, type TreeKernel } from './kernel.js';
import { indexerArrays } from './node-indexer.js';
import type { TreeSettings } from './settings.js';
import { CANDIDATE_DOUBLES } from './splits.js';

const layOut = (allocate: Allocate, shape: MatrixShape, classes: number, settings: TreeSettings, slots: number) => {
  const { rows, features } = shape;
  const histogramBytes = CELL_BYTES * (shape.cells + PADDING_CELLS);
  return {
    ...matrixArrays(allocate, shape),
    ...indexerArrays(allocate, rows),
    labels: allocate(Float64Array, rows),
    weights: allocate(Float32Array, rows),
    /** One class after another. */
    scores: allocate(Float64Array, rows * classes),
    normalizers: allocate(Float64Array, classes > 1 ? rows : 0),
    gradients: allocate(Uint8Array, CELL_BYTES * rows),
    sides: allocate(Uint8Array, Math.ceil(rows / 8) + 4 * settings.maxLeaves),
    sideOfBin: allocate(Uint8Array, 256),
    candidates: allocate(Float64Array, CANDIDATE_DOUBLES * settings.maxLeaves),
    received: allocate(Uint8Array, histogramBytes),
    /** Room for one histogram each. The operating system commits a slot's pages only when a node first uses it. */
    slots: Array.from({ length: slots }, () => ({
      cells: allocate(Uint8Array, histogramBytes),
      features: allocate(Int32Array, features),
    })),
  };
};

export type WorkerMemory = ReturnType<typeof layOut> & { call: TreeKernel };

/** Allocates all the arrays that one worker needs for a fit. Throws if they would take more than `limit` bytes. */
export function createWorkerMemory(
  shape: MatrixShape,
  classes: number,
  settings: TreeSettings,
  limit: number,
): WorkerMemory {
  const slotBytes = CELL_BYTES * (shape.cells + PADDING_CELLS) + 4 * shape.features;
  const slots = Math.max(2, Math.min(settings.maxLeaves, Math.floor(settings.histogramBytes / slotBytes)));
  let bytes = 0;
  const measure: Allocate = (Type, length) => {
    bytes += Type.BYTES_PER_ELEMENT * length + 128;
    return new Type(new ArrayBuffer(0), 0, 0);
  };
  layOut(measure, shape, classes, settings, slots);
  const maxBytes = Math.min(limit, MAX_ARENA_BYTES - 2 ** 20);
  if (bytes > maxBytes) {
    const remedy = maxBytes === limit ? 'Raise memory.max, lower model.histogramBytes' : 'Use more workers';
    const [needed, allowed] = [bytes, maxBytes].map((size) => Math.max(0, Math.ceil(size / 2 ** 20)));
    throw failure(
      `A worker needs ${needed} MB for its part of the data, and can have ${allowed} MB. ${remedy}, or add processes.`,
    );
  }
  return createArena<TreeKernel, ReturnType<typeof layOut>>('gbdt', (allocate) =>
    layOut(allocate, shape, classes, settings, slots),
  );
}
