import { Bytes, copyBytes } from '../../base/bytes.js';
import { MAX_NODES, NODE_BYTES } from '../kernel.js';
import type { ModelSpec } from '../spec.js';
import type { Column } from './columns.js';
import type { MissingValues } from './missing.js';
import type { Rows } from './rows.js';

/** The words of a node, as kernel/assembly/scan.ts reads them. Its prefix follows. */
const HIGH = 0;
const LOW = 1;
const NEXT = 2;
const SHAPE = 3;
const PREFIX = 4;
const CATEGORY = 0;
const LABEL = 1;
const PASSED_OVER = 2;
const NODE_WORDS = NODE_BYTES / 4;

/** The results that tell of a cell which a scan could not take. */
const ODD_START = 3;
const ODD_LENGTH = 4;
const ODD_PLACE = 5;
const LONGEST_SPELLING = 111;
const KNOWN_LABELS = 8;
const SIMPLE_LABEL = /^[\w+.-]+$/;
/** Where scans of whole records keep failing, this many records at most go by before the next try. */
const LONGEST_REST = 64;
const FORMATS = ['vw', 'cells', 'json'] as const;

/** How whole records start: with which node, and for delimited text with what separator and how many cells. */
export interface Opening {
  format: (typeof FORMATS)[number];
  node: number;
  separator: number;
  cells: number;
}

/**
 * The fast path. A reader hands it the rest of a record; it adds the plain categories that come next straight to the
 * rows, sixteen bytes at a time, and returns where the reader is to go on. Columns are known to it as numbered nodes.
 */
export class Scanner {
  /** The only bytes that it can scan. */
  readonly input: Bytes;
  /** What the last scan has to add to its return value; kernel/assembly/scan.ts says what. */
  detail = 0;
  private readonly words: Int32Array;
  private readonly prefixes: Uint8Array;
  private nodes = 1;
  private readonly labelBytes: Uint8Array;
  private readonly labelValues: Float64Array;
  private readonly recordStarts: Int32Array;
  private readonly recordEnds: Int32Array;
  private readonly spellings: Uint8Array;
  private labels = new Set<string>();
  private hasSpellings = false;
  private noted = 0;
  private count = 0;
  private base = 0;
  private rest = 0;
  private resting = 0;
  /** Whether a scan of whole records has left the current one, perhaps for its label. */
  private wasLeft = true;

  constructor(
    private readonly rows: Rows,
    missing: MissingValues,
    private readonly spec: ModelSpec,
    private readonly readsLabels: boolean,
  ) {
    const { kernel } = rows;
    this.input = new Bytes(kernel.view(Uint8Array, 'input'));
    this.words = kernel.view(Int32Array, 'nodes');
    this.prefixes = kernel.view(Uint8Array, 'nodes');
    this.words[SHAPE] = NODE_BYTES;
    this.labelBytes = kernel.view(Uint8Array, 'knownLabels');
    this.spellings = kernel.view(Uint8Array, 'spellings');
    this.labelValues = kernel.view(Float64Array, 'knownLabels');
    this.recordStarts = kernel.view(Int32Array, 'recordStarts');
    this.recordEnds = kernel.view(Int32Array, 'recordEnds');
    kernel.view(Int32Array, 'missingLengths').set(missing.lengths);
  }

  /** Forgets every node, for a new reader. */
  reset(): void {
    this.nodes = 1;
    this.labels = new Set();
    this.labelBytes.fill(0);
    // Where one format has a cell, another may have two.
    if (this.hasSpellings) this.spellings.fill(0);
  }

  /** Takes note of where some records lie. Their bytes follow through `load`. */
  open(starts: Int32Array, ends: Int32Array, count: number): void {
    // One odd value must not make a column's lengths count as varying for ever.
    for (let node = 1; node < this.nodes; node++) this.words[NODE_WORDS * node + SHAPE] &= 0xffff;
    this.noted = Math.min(count, this.recordStarts.length);
    this.recordStarts.set(starts.subarray(0, this.noted));
    this.recordEnds.set(ends.subarray(0, this.noted));
  }

  /**
   * Takes a copy of the bytes from `base` on, which hold the records before number `end`. It returns false if they are too
   * large for that, which only a huge record makes.
   */
  load(bytes: Uint8Array, base: number, end: number): boolean {
    const fits = bytes.length <= this.input.data.length;
    this.count = fits ? Math.min(end, this.noted) : 0;
    this.base = base;
    this.rows.kernel.results[ODD_LENGTH] = -1;
    if (fits) copyBytes(bytes, this.input.data, 0);
    return fits;
  }

  /** A scan can take only labels that are spelled like one that the encoder has read. */
  rememberLabel(bytes: Bytes, start: number, end: number, value: number): void {
    const { size } = this.labels;
    if (!this.wasLeft || size === KNOWN_LABELS || end - start > 7) return;
    this.wasLeft = false;
    const text = bytes.text(start, end);
    if (this.labels.has(text) || !SIMPLE_LABEL.test(text)) return;
    this.labels.add(text);
    this.labelBytes.set(bytes.data.subarray(start, end), 16 * size);
    this.labelBytes[16 * size + 7] = end - start;
    this.labelValues[2 * size + 1] = value;
  }

  /** If a scan has stopped at this cell of a category, says what name it stands for: itself, another, or none. */
  rememberSpelling(bytes: Bytes, start: number, end: number, name?: string): void {
    const { results } = this.rows.kernel;
    if (results[ODD_START] !== start || results[ODD_LENGTH] !== end - start || bytes !== this.input) return;
    const cell = bytes.data.subarray(start, end);
    const meant = name === undefined ? cell : Buffer.from(name);
    if (meant.length > LONGEST_SPELLING) return;
    const at = results[ODD_PLACE];
    this.hasSpellings = true;
    this.spellings.fill(0, at, at + 16).set(cell, at);
    this.spellings[at + 15] = cell.length;
    this.spellings[at + 16] = meant.length;
    this.spellings.set(meant, at + 17);
  }

  /** Adds the whole records that come next as rows, and returns the first that it leaves to the reader. */
  records({ format, node, separator, cells }: Opening, first: number): number {
    if (node === 0) return first;
    if (this.resting > 0) {
      this.resting--;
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
    rows.count += next - first;
    this.wasLeft = true;
    this.resting = this.rest = next > first || next >= this.count ? 0 : Math.min(LONGEST_REST, 2 * this.rest + 1);
    return next;
  }

  /** A node for a column that records introduce with these bytes, or 0 if its values need more than hashing. */
  node(column: Column, prefix: Uint8Array = new Uint8Array(0)): number {
    const role = this.roleOf(column);
    if (role === undefined || this.nodes === MAX_NODES || prefix.length > NODE_BYTES - 4 * PREFIX) return 0;
    const at = NODE_WORDS * this.nodes;
    this.words[at + HIGH] = column.high;
    this.words[at + LOW] = column.low;
    this.words[at + NEXT] = 0;
    this.words[at + SHAPE] = prefix.length | (role << 8);
    this.prefixes.set(prefix, 4 * (at + PREFIX));
    return this.nodes++;
  }

  /** Says which node to expect after another. Either may be 0. */
  link(node: number, next: number): void {
    if (node !== 0) this.words[NODE_WORDS * node + NEXT] = next;
  }

  vw(from: number, to: number, node: number): number {
    const { kernel, size, limit } = this.rows;
    return this.take(kernel.call.scanVw(from, to, node, size, limit));
  }

  cells(from: number, to: number, node: number, separator: number): number {
    const { kernel, size, limit } = this.rows;
    return this.take(kernel.call.scanCells(from, to, node, size, limit, separator));
  }

  json(from: number, to: number, node: number): number {
    const { kernel, size, limit } = this.rows;
    return this.take(kernel.call.scanJson(from, to, node, size, limit));
  }

  private roleOf({ role, crossTerms, isNew }: Column): number | undefined {
    // The encoder has to see the values of a new column, to take note of it.
    if (isNew) return undefined;
    if (role === 'category') return crossTerms.length === 0 ? CATEGORY : undefined;
    if (role === 'label') return this.readsLabels ? LABEL : PASSED_OVER;
    return role === 'ignored' ? PASSED_OVER : undefined;
  }

  private take(position: number): number {
    const { rows } = this;
    rows.size = rows.kernel.results[0];
    this.detail = rows.kernel.results[1];
    return position;
  }
}
