import { readFileSync } from 'node:fs';
import { packageFile } from '../built.js';

/** The functions of assembly/, where each is described. Booleans cross as 0 and 1. */
interface Functions {
  scanVw(from: number, to: number, node: number, size: number, limit: number): number;
  scanCells(from: number, to: number, node: number, size: number, limit: number, separator: number): number;
  scanJson(from: number, to: number, node: number, size: number, limit: number): number;
  indexKeys(rows: number): number;
  sortKeys(keys: number, shards: number, segments: number): void;
  scatter(keys: number): number;
  normalize(keys: number, features: number): void;
  run(
    rows: number,
    isLogistic: number,
    isNormalized: number,
    center: number,
    scale: number,
    rate: number,
    beta: number,
    concurrency: number,
  ): void;
  gather(keys: number, wasNormalized: number): void;
}

/** Node's type declarations leave WebAssembly to the browser's. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer };
  Instance: new (module: object, imports: object) => { exports: Functions & Record<string, { value: number }> };
};

export const NODE_BYTES = 64;
export const MAX_NODES = 8192;
export const MAX_BUCKETS = 4096;
const PAGE_BYTES = 65_536;
/** Scanners load sixteen bytes at a time, and may start a load near the end. */
const GAP_BYTES = 128;

export interface Capacity {
  rows: number;
  features: number;
  inputBytes: number;
}

function sizesFor({ rows, features, inputBytes }: Capacity) {
  return {
    results: 8,
    missingLengths: 4 * 256,
    buckets: 4 * MAX_BUCKETS,
    nodes: NODE_BYTES * MAX_NODES,
    input: inputBytes,
    starts: 4 * (rows + 2),
    labels: 8 * (rows + 1),
    weights: 4 * (rows + 1),
    offsets: 4 * (rows + 1),
    scores: 12 * rows,
    keys: 8 * features,
    values: 4 * features,
    fields: 4 * features,
    ids: 4 * features,
    slots: 4 * 2 ** Math.ceil(Math.log2(4 * features + 256)),
    entries: 16 * features,
    states: 20 * features,
    scales: 8 * features,
    order: 4 * features,
    wireKeys: 8 * features,
    wireValues: 12 * features,
    wireCounts: 4 * features,
  };
}

type Region = keyof ReturnType<typeof sizesFor>;

let compiled: object | undefined;

/**
 * The hot loops in WebAssembly, with the memory that they and their host share. It is sized for the largest batch and
 * never grows, so views of it stay valid; the system gives it pages only as they are touched.
 */
export class Kernel {
  readonly call: Functions;
  /** Where a function leaves what does not fit in its return value. */
  readonly results: Int32Array;
  private readonly buffer: ArrayBuffer;
  private readonly places = new Map<string, { start: number; bytes: number }>();

  constructor(capacity: Capacity) {
    // The module's own constants lie in the first page.
    let end = PAGE_BYTES;
    for (const [name, bytes] of Object.entries(sizesFor(capacity))) {
      this.places.set(name, { start: end, bytes });
      end += Math.ceil(bytes / 64) * 64 + GAP_BYTES;
    }
    const memory = new WebAssembly.Memory({ initial: Math.ceil(end / PAGE_BYTES) });
    compiled ??= new WebAssembly.Module(readFileSync(packageFile('#kernel')));
    const { exports } = new WebAssembly.Instance(compiled, { env: { memory } });
    for (const [name, { start }] of this.places) exports[name].value = start;
    this.call = exports;
    this.buffer = memory.buffer;
    this.results = this.view(Int32Array, 'results');
  }

  view<View>(
    Type: { new (buffer: ArrayBuffer, start: number, length: number): View; BYTES_PER_ELEMENT: number },
    region: Region,
  ): View {
    const { start, bytes } = this.places.get(region) as { start: number; bytes: number };
    return new Type(this.buffer, start, bytes / Type.BYTES_PER_ELEMENT);
  }
}
