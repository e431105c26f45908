import { type Allocate, createArena } from '../../../runtime/wasm-memory.js';

/** The functions that ../assembly/ exports and documents. Arrays are passed by address. */
export interface DarlinKernel {
  rehash(slots: number, capacity: number, known: number, size: number): void;
  numberKeys(
    slots: number,
    capacity: number,
    known: number,
    groups: number,
    tallies: number,
    size: number,
    entriesBefore: number,
    rowCount: number,
    starts: number,
    labels: number,
    keys: number,
    fields: number,
    values: number,
  ): number;
  areAllOne(values: number, count: number): number;
  distribute(firstRow: number, rowCount: number, starts: number, numbers: number, values: number, places: number): void;
  gradients(entries: number, count: number, values: number, rows: number, radii: number, sums: number): void;
  addSteps(entries: number, count: number, values: number, rows: number, steps: number): void;
  keepActive(entries: number, count: number, values: number, flags: number): number;
  extrapolate(rows: number, count: number, earlier: number, momentum: number): void;
  loss(rows: number, count: number): number;
}

export const createKernel = <Arrays>(layOut: (allocate: Allocate) => Arrays): Arrays & { call: DarlinKernel } =>
  createArena<DarlinKernel, Arrays>('darlin', layOut);
