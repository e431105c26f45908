import { Bytes, copyBytes } from '../../base/bytes.js';
import { MAX_NODES, NODE_BYTES } from '../kernel.js';
import { supports } from '../model-input.js';
import type { ModelSpec, Spelling } from '../spec.js';
import { readBaseline } from './baseline.js';
import { BOOLEAN_PAIRS, isBooleanPair } from './categories.js';
import { type Column, hasSteps } from './columns.js';
import type { MissingValues } from './missing.js';
import type { Rows } from './rows.js';

/**
 * The 32-bit words of a node, as assembly/scan.ts reads them. SHAPE packs the prefix's length, the role and the usual
 * length of a value.
 */
const HIGH = 0;
const LOW = 1;
const NEXT = 2;
const SHAPE = 3;
const PREFIX = 4;

/** The roles of a node. That of an ordinary category is 0. */
const LABEL = 1;
const SKIPPED = 2;
const WHOLE_NUMBER = 3;
const BASELINE = 15;
/**
 * A category whose column has a spelling has 16 times the spelling's index here as its role. The cache of spellings has
 * that role in its keys, since the columns share the cache.
 */
const SPELLINGS: (Spelling | undefined)[] = [undefined, 'digits', 'decimals', 'signs', ...BOOLEAN_PAIRS];
const categoryRole = ({ reading }: Column): number => 16 * SPELLINGS.indexOf(reading.spelling);
const NODE_WORDS = NODE_BYTES / 4;

/** The style of a column of whole numbers, as assembly/whole-numbers.ts reads it: two doubles, and then the flags. */
const STYLE_BYTES = 32;
const HAS_BINS = 1;
const HAS_STEPS = 2;

/** The indices in `kernel.results` that describe a cell which was missing from the cache of spellings. */
const MISS_START = 3;
const MISS_LENGTH = 4;
const MISS_SLOT = 5;
const LONGEST_SPELLING = 111;
const KNOWN_LABELS = 8;
const SIMPLE_LABEL = /^[\w+.-]+$/;
/** While scans of whole records keep failing, they are tried less often, down to once in this many records. */
const MAX_BACKOFF_RECORDS = 64;
const FORMATS = ['vw', 'cells', 'json'] as const;

/** What the scanner needs to read whole records: the first node, and for delimited text the separator and cell count. */
export interface RecordShape {
  format: (typeof FORMATS)[number];
  node: number;
  separator: number;
  cells: number;
}

/**
 * The fast path of parsing, in WebAssembly. A reader passes it the rest of a record. It hashes the plain categories
 * and whole numbers that come next straight into the rows, and returns the position at which the reader must continue.
 * A category is plain if it needs no unquoting, trimming or normalising. Each column is registered with the scanner as
 * a numbered node.
 */
export class Scanner {
  /** The kernel's input buffer. The scanner can read no other memory. */
  readonly input: Bytes;
  /** The second result of the last scan. assembly/scan.ts gives its meaning for each format. */
  detail = 0;
  private readonly words: Int32Array;
  private readonly prefixes: Uint8Array;
  private readonly styles: Bytes;
  private nodes = 1;
  private readonly labelBytes: Uint8Array;
  private readonly labelValues: Float64Array;
  private readonly recordStarts: Int32Array;
  private readonly recordEnds: Int32Array;
  private readonly spellings: Uint8Array;
  private readonly baselineSpans: Int32Array;
  private labels = new Set<string>();
  private hasSpellings = false;
  private spanCount = 0;
  private count = 0;
  private base = 0;
  private backoffRecords = 0;
  private recordsUntilRetry = 0;
  /** Whether a scan of whole records stopped at the current record, perhaps because its label is not cached. */
  private wasLeftToReader = true;

  constructor(
    private readonly rows: Rows,
    private readonly missing: MissingValues,
    private readonly spec: ModelSpec,
    private readonly readsLabels: boolean,
  ) {
    const { kernel } = rows;
    this.input = new Bytes(kernel.view(Uint8Array, 'input'));
    this.words = kernel.view(Int32Array, 'nodes');
    this.prefixes = kernel.view(Uint8Array, 'nodes');
    this.styles = new Bytes(kernel.view(Uint8Array, 'numberStyles'));
    this.words[SHAPE] = NODE_BYTES;
    this.labelBytes = kernel.view(Uint8Array, 'knownLabels');
    this.spellings = kernel.view(Uint8Array, 'spellings');
    this.labelValues = kernel.view(Float64Array, 'knownLabels');
    this.recordStarts = kernel.view(Int32Array, 'recordStarts');
    this.recordEnds = kernel.view(Int32Array, 'recordEnds');
    this.baselineSpans = kernel.view(Int32Array, 'baselineSpans');
    kernel.view(Int32Array, 'missingLengths').set(missing.lengths);
  }

  /** Forgets every node, for a new reader. */
  reset(): void {
    this.nodes = 1;
    this.labels = new Set();
    this.labelBytes.fill(0);
    // Cached spellings depend on the format: one format's cell may be two cells in another.
    if (this.hasSpellings) this.spellings.fill(0);
  }

  /** Copies the records' spans to the kernel. `load` then copies their bytes. */
  open(starts: Int32Array, ends: Int32Array, count: number): void {
    // The usual lengths are reset, so that one unusual value does not disable length prediction for good.
    for (let node = 1; node < this.nodes; node++) this.words[NODE_WORDS * node + SHAPE] &= 0xffff;
    this.spanCount = Math.min(count, this.recordStarts.length);
    this.recordStarts.set(starts.subarray(0, this.spanCount));
    this.recordEnds.set(ends.subarray(0, this.spanCount));
  }

  /**
   * Copies a window to the kernel. It starts at byte `base`, and holds the records before index `end`. The result is
   * false if the window does not fit, which takes a huge record.
   */
  load(bytes: Uint8Array, base: number, end: number): boolean {
    const fits = bytes.length <= this.input.data.length;
    this.count = fits ? Math.min(end, this.spanCount) : 0;
    this.base = base;
    this.rows.kernel.results[MISS_LENGTH] = -1;
    if (fits) copyBytes(bytes, this.input.data, 0);
    return fits;
  }

  /** Caches a label that the encoder has read. A scan handles only labels whose exact spelling is cached. */
  rememberLabel(bytes: Bytes, start: number, end: number, value: number): void {
    const { size } = this.labels;
    if (!this.wasLeftToReader || size === KNOWN_LABELS || end - start > 7) return;
    this.wasLeftToReader = false;
    const text = bytes.text(start, end);
    if (this.labels.has(text) || !SIMPLE_LABEL.test(text)) return;
    this.labels.add(text);
    this.labelBytes.set(bytes.data.subarray(start, end), 16 * size);
    this.labelBytes[16 * size + 7] = end - start;
    this.labelValues[2 * size + 1] = value;
  }

  /**
   * Caches how a category was normalised, if a scan stopped at this cell. `name` is the normalised value: '' for a
   * missing value, or undefined if the cell is unchanged.
   */
  rememberSpelling(column: Column, bytes: Bytes, start: number, end: number, name?: string): void {
    const { results } = this.rows.kernel;
    if (results[MISS_START] !== start || results[MISS_LENGTH] !== end - start || bytes !== this.input) return;
    const cell = bytes.data.subarray(start, end);
    const normalized = name === undefined ? cell : Buffer.from(name);
    if (normalized.length > LONGEST_SPELLING) return;
    const at = results[MISS_SLOT];
    this.hasSpellings = true;
    this.spellings.fill(0, at, at + 16).set(cell, at);
    this.spellings[at + 15] = cell.length | categoryRole(column);
    this.spellings[at + 16] = normalized.length;
    this.spellings.set(normalized, at + 17);
  }

  /** Adds whole records as rows, from index `first`. It returns the index of the first record that needs the reader. */
  records({ format, node, separator, cells }: RecordShape, first: number): number {
    if (node === 0) return first;
    if (this.recordsUntilRetry > 0) {
      this.recordsUntilRetry--;
      return first;
    }
    const { rows, spec } = this;
    const next = rows.kernel.call.scanRecords(
      FORMATS.indexOf(format),
      node,
      separator,
      cells,
      first,
      this.count,
      this.base,
      rows.count,
      spec.limits.recordBytes,
      spec.limits.features,
      Number(spec.bias),
      Number(this.readsLabels),
    );
    if (rows.baselines) this.readBaselines(rows.baselines, rows.count, rows.count + next - first);
    rows.count += next - first;
    this.wasLeftToReader = true;
    const hasFailed = next === first && next < this.count;
    this.backoffRecords = hasFailed ? Math.min(MAX_BACKOFF_RECORDS, 2 * this.backoffRecords + 1) : 0;
    this.recordsUntilRetry = this.backoffRecords;
    return next;
  }

  /** Registers a column whose values follow `prefix`. It returns the node, or 0 if the column needs the encoder. */
  node(column: Column, prefix: Uint8Array = new Uint8Array(0)): number {
    const role = this.roleOf(column);
    if (role === undefined || this.nodes === MAX_NODES || prefix.length > NODE_BYTES - 4 * PREFIX) return 0;
    const at = NODE_WORDS * this.nodes;
    this.words[at + HIGH] = column.high;
    this.words[at + LOW] = column.low;
    this.words[at + NEXT] = 0;
    this.words[at + SHAPE] = prefix.length | (role << 8);
    this.prefixes.set(prefix, 4 * (at + PREFIX));
    if (role === WHOLE_NUMBER) this.writeStyle(this.nodes, column);
    return this.nodes++;
  }

  /** Sets the node to expect after another. Either may be 0. */
  link(node: number, next: number): void {
    if (node !== 0) this.words[NODE_WORDS * node + NEXT] = next;
  }

  vw(from: number, to: number, node: number): number {
    const { kernel, size, limit } = this.rows;
    return this.collectResults(kernel.call.scanVw(from, to, node, size, limit));
  }

  cells(from: number, to: number, node: number, separator: number): number {
    const { kernel, size, limit } = this.rows;
    return this.collectResults(kernel.call.scanCells(from, to, node, size, limit, separator));
  }

  json(from: number, to: number, node: number): number {
    const { kernel, size, limit } = this.rows;
    return this.collectResults(kernel.call.scanJson(from, to, node, size, limit));
  }

  private roleOf(column: Column): number | undefined {
    const { role, crossTerms, isNew } = column;
    // The encoder must see the values of a new column, in order to track it.
    if (isNew) return undefined;
    if (column.isBaseline && this.rows.baselines) return role === 'ignored' ? BASELINE : undefined;
    if (role === 'category') return crossTerms.length === 0 ? categoryRole(column) : undefined;
    if (role === 'label') return this.readsLabels ? LABEL : SKIPPED;
    if (role === 'number') return this.holdsPlainCodes(column) ? WHOLE_NUMBER : undefined;
    return role === 'ignored' ? SKIPPED : undefined;
  }

  private readBaselines(baselines: Float64Array, firstRow: number, endRow: number): void {
    const { input, baselineSpans: spans, missing } = this;
    for (let row = firstRow; row < endRow; row++)
      baselines[row] = readBaseline(input, spans[2 * row], spans[2 * row + 1], missing);
  }

  private holdsPlainCodes({ reading, crossTerms }: Column): boolean {
    const isPlain = crossTerms.length === 0 && !reading.positions && !isBooleanPair(reading.spelling);
    return reading.hasCodes && isPlain && !supports(this.spec.type, 'rawValues');
  }

  private writeStyle(node: number, column: Column): void {
    const { view } = this.styles;
    const at = STYLE_BYTES * node;
    view.setFloat64(at, column.center, true);
    view.setFloat64(at + 8, column.inverseScale, true);
    view.setUint32(at + 16, (column.reading.hasBins ? HAS_BINS : 0) | (hasSteps(column) ? HAS_STEPS : 0), true);
  }

  private collectResults(position: number): number {
    const { rows } = this;
    rows.size = rows.kernel.results[0];
    this.detail = rows.kernel.results[1];
    return position;
  }
}
