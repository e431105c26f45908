import { MAX_NODES, NODE_BYTES } from '../kernel/kernel.js';
import { Bytes } from './bytes.js';
import type { Column } from './columns.js';
import type { MissingValues } from './missing.js';
import type { Rows } from './rows.js';

/** The words of a node, as kernel/assembly/scan.ts reads them. Its prefix follows. */
const [HIGH, LOW, NEXT, PREFIX_LENGTH, PREFIX] = [0, 1, 2, 3, 4];
const NODE_WORDS = NODE_BYTES / 4;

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

  constructor(
    private readonly rows: Rows,
    missing: MissingValues,
  ) {
    const { kernel } = rows;
    this.input = new Bytes(kernel.view(Uint8Array, 'input'));
    this.words = kernel.view(Int32Array, 'nodes');
    this.prefixes = kernel.view(Uint8Array, 'nodes');
    this.words[PREFIX_LENGTH] = NODE_BYTES;
    kernel.view(Int32Array, 'missingLengths').set(missing.lengths);
  }

  /** Forgets every node, for a new reader. */
  reset(): void {
    this.nodes = 1;
  }

  /** A node for a column that records introduce with these bytes, or 0 if its values need more than hashing. */
  node(column: Column, prefix: Uint8Array = new Uint8Array(0)): number {
    const isPlain = column.role === 'category' && column.crossTerms.length === 0;
    if (!isPlain || this.nodes === MAX_NODES || prefix.length > NODE_BYTES - 4 * PREFIX) return 0;
    const at = NODE_WORDS * this.nodes;
    this.words[at + HIGH] = column.high;
    this.words[at + LOW] = column.low;
    this.words[at + NEXT] = 0;
    this.words[at + PREFIX_LENGTH] = prefix.length;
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

  private take(position: number): number {
    const { rows } = this;
    rows.size = rows.kernel.results[0];
    this.detail = rows.kernel.results[1];
    return position;
  }
}
