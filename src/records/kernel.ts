import { compiled, reserving } from '../runtime/wasm-memory.js';

/** The kernel's exported functions, which assembly/ describes. Booleans are passed as 0 and 1. */
export interface KernelFunctions {
  startFormat(format: number, separator: number, maxDepth: number): number;
  addNode(owner: number, parent: number, spelling: number, length: number): number;
  linkNode(parent: number, previous: number, node: number): void;
  linkPositions(node: number, first: number): void;
  addFlags(node: number, flags: number): void;
  describeNode(
    node: number,
    role: number,
    high: number,
    low: number,
    field: number,
    center: number,
    inverseScale: number,
    terms: number,
    termBytes: number,
  ): void;
  isNormalText(from: number, to: number): number;
  takeUnclassified(): number;
  scanRecord(from: number, to: number, size: number, limit: number): number;
  encodeCells(first: number, row: number, size: number, limit: number): number;
  useCellsOfHost(count: number): void;
  reportValues(first: number, stopped: number): number;
  rememberCell(row: number, first: number, end: number): void;
  scanRows(
    first: number,
    count: number,
    base: number,
    isAscii: number,
    firstRow: number,
    maxBytes: number,
    maxFeatures: number,
    hasBias: number,
    needsLabel: number,
  ): number;
  usePowersOfTen(address: number): void;
  clearPlans(skipsText: number): void;
  selectPlan(plan: number, from: number, prefixBytes: number, maxDepth: number): number;
  writeJson(plan: number, from: number, to: number, target: number, maxDepth: number): number;
  clearRuns(): void;
  addRun(term: number, first: number, end: number): void;
  addCrosses(rowStart: number, size: number, limit: number): number;
  indexKeys(rows: number): number;
  sortKeys(keys: number, shards: number, segments: number): void;
}

/** The arrays of assembly/memory.ts that the host reads or writes. */
type Region =
  | 'results'
  | 'keywordLengths'
  | 'characters'
  | 'cells'
  | 'reports'
  | 'rewritten'
  | 'respelled'
  | 'powersOfTen'
  | 'plans'
  | 'triples'
  | 'crossMembers'
  | 'buckets'
  | 'input'
  | 'recordStarts'
  | 'recordEnds'
  | 'starts'
  | 'records'
  | 'labels'
  | 'weights'
  | 'offsets'
  | 'baselines'
  | 'scores'
  | 'keys'
  | 'values'
  | 'fields'
  | 'ids'
  | 'wireKeys'
  | 'wireValues'
  | 'wireCounts'
  | 'order'
  | 'fieldSlots'
  | 'shares'
  | 'logits'
  | 'wideValues';

type Exports = KernelFunctions & Record<Region | 'gap', { value: number }> & { memory: { buffer: ArrayBuffer } };

/** Node's type declarations do not include WebAssembly. */
declare const WebAssembly: {
  Instance: new (module: object) => { exports: Exports };
};

/** A batch takes no further row once it reaches either limit. That bounds a worker's memory, even with many crosses. */
export const MAX_ROWS = 1 << 17;
export const MAX_FEATURES = 1 << 20;
/** The most floats that a batch's features may need, in a model whose keys have several weights. */
export const MAX_WIDE_FLOATS = 1 << 23;

const prepared: Exports[] = [];

function instantiate(): Exports {
  return reserving(() => new WebAssembly.Instance(compiled('online')).exports);
}

/** Instantiates kernels in advance, while a thread is still idle. */
export function prepareKernels(count: number): void {
  while (prepared.length < count) prepared.push(instantiate());
}

/**
 * The hot loops in WebAssembly, and the memory that they share with the host (the TypeScript code). The memory is sized
 * for the largest batch and never grows, so views of it stay valid. The operating system allocates its pages only when
 * they are touched.
 */
export class Kernel {
  readonly call: KernelFunctions;
  /** The extra results of the last call, beyond its return value. */
  readonly results: Int32Array;
  private readonly exports: Exports;
  private readonly addresses: number[];

  constructor() {
    const exports = prepared.pop() ?? instantiate();
    this.exports = exports;
    this.call = exports;
    this.addresses = Object.values(exports).flatMap((item) => ('value' in item ? item.value : []));
    this.results = this.view(Int32Array, 'results');
  }

  view<View>(
    Type: { new (buffer: ArrayBuffer, start: number, length: number): View; BYTES_PER_ELEMENT: number },
    region: Region,
  ): View {
    const { exports } = this;
    const start = exports[region].value;
    const end = Math.min(...this.addresses.filter((address) => address > start)) - exports.gap.value;
    return new Type(exports.memory.buffer, start, (end - start) / Type.BYTES_PER_ELEMENT);
  }
}
