import bytes from 'bytes';
import { failure } from '../../../base/errors.js';
import { MAX_ARENA_BYTES } from '../../../runtime/wasm-memory.js';

/** Once the data is known not to fit, reading continues for this long to estimate its size better. */
const MEASURING_MS = 1500;
/** A worker's table of keys must fit one WebAssembly memory. */
const MAX_KEYS = 40_000_000;

/** What a worker has read so far. */
export interface DataSize {
  rows: number;
  entries: number;
  valuedEntries: number;
  keys: number;
}

/** The bytes of a worker's blocks of columns and its margins. */
const matrixBytes = ({ rows, entries, valuedEntries }: DataSize): number => 16 * rows + 8 * entries + 4 * valuedEntries;
/** While the matrix is filled, the parsed rows are in memory too. */
const peakBytes = (size: DataSize): number =>
  matrixBytes(size) + 12 * size.rows + 4 * (size.entries + size.valuedEntries);
/** The bytes for each key, in a worker's table and columns and on an embedded shard. */
const KEY_BYTES = 160;

const format = (size: number): string => bytes(size, { decimalPlaces: 1 }) as string;

/** Estimates from the first batches how much memory all of the data needs, and fails if that is too much. */
export class MemoryEstimator {
  private readonly sizes: DataSize[] = [];
  private overSince: number | undefined;

  constructor(
    private readonly limit: number,
    private readonly progress: () => number | undefined,
  ) {}

  get fits(): boolean {
    return this.overSince === undefined;
  }

  record(worker: number, size: DataSize): void {
    this.sizes[worker] = size;
    if (this.fits && this.problem(false)) this.overSince = Date.now();
    if (Date.now() - (this.overSince ?? Infinity) >= MEASURING_MS) this.throwIfTooLarge(false);
  }

  throwIfTooLarge(hasReadAll: boolean): void {
    if (!this.fits) throw failure(this.problem(hasReadAll) ?? this.tooLarge(this.limit, 'a little more than'));
  }

  private tooLarge(needed: number, qualifier: string): string {
    const remedy = 'Raise memory.max, use fewer rows or columns, or divide the data among machines with peers.count';
    return `This data needs ${qualifier} ${format(needed)} of memory, and the limit is ${format(this.limit)}. ${remedy}.`;
  }

  /** Keys grow more slowly than rows, so only those already seen count. */
  private problem(hasReadAll: boolean): string | undefined {
    const sizes = this.sizes.filter(Boolean);
    const fractionRead = hasReadAll ? 1 : this.progress();
    const project = (measure: (size: DataSize) => number, keyBytes: number) => (size: DataSize) =>
      measure(size) / (fractionRead || 1) + keyBytes * size.keys;
    const needed = sizes.map(project(peakBytes, KEY_BYTES)).reduce((sum, size) => sum + size, 0);
    if (needed > this.limit) return this.tooLarge(needed, fractionRead === undefined ? 'at least' : 'about');
    const largest = Math.max(...sizes.map(project(matrixBytes, 16)));
    const excess = Math.max(largest / (0.95 * MAX_ARENA_BYTES), ...sizes.map(({ keys }) => keys / MAX_KEYS));
    if (excess <= 1) return undefined;
    return `This data needs about ${format(needed)} of memory, and a worker can hold 4GB and ${MAX_KEYS / 1e6} million keys. Use --workers ${Math.ceil(1.2 * excess * sizes.length)}.`;
  }
}
