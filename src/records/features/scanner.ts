import { Bytes, copyBytes } from '../../base/bytes.js';
import { MAX_SCANNED_BYTES, NO_FORMAT, NUMERIC_LABEL, REPORTS_VALUES, VW_FORMAT } from '../assembly/protocol.js';
import type { KernelFunctions } from '../kernel.js';
import { supports } from '../model-input.js';
import { PlannedReader } from '../schemas/planned-reader.js';
import type { ModelSpec } from '../spec.js';
import { classifyAround } from './characters.js';
import type { Column } from './columns.js';
import { MissingValues } from './missing.js';
import { kernelFlagsOf, kernelRoleOf, lowestLabelOf } from './node-roles.js';
import { ReportedValues } from './reported-values.js';
import type { Rows } from './rows.js';
import { columnAtPosition } from './vectors.js';

/** A value that the kernel leaves to a format's reader. The object is reused. */
export interface LeftValue {
  bytes: Bytes;
  recordStart: number;
  recordEnd: number;
  /** Where the value is written, with any quote or bracket. */
  start: number;
  /** The length of its text, or a mark of assembly/protocol.ts. */
  mark: number;
}

/** Reads such a value into the sink, exactly as the reader does when it reads a whole record. */
export type ReadValue = (value: LeftValue) => void;

/** The indices in `kernel.results` of the fields of `Progress` in assembly/encode.ts. */
const SIZE = 0;
const OWNER = 1;
const ORIGIN = 2;
const MARK = 3;

/** `input` has a window of records, and from here on the copy of one record. */
const COPY_START = MAX_SCANNED_BYTES;
/** While `addRows` keeps failing at its first record, it is tried less often, down to twice in this many records. */
const MAX_BACKOFF_RECORDS = 128;
const NO_BYTES = new Uint8Array(0);

/**
 * The host's side of the fast path, which reads records in WebAssembly. A format's reader adds a node for each column,
 * key or namespace that it meets. The kernel then reads every record that has only such nodes, and leaves two things to
 * the reader: a record whose syntax is invalid or rare, and a single value that it has no rule for. It therefore
 * changes only the speed of parsing, and never a row or a message.
 */
export class Scanner {
  /** The kernel can read no other memory, so a record that lies elsewhere is copied here. */
  readonly input: Bytes;
  /** The node that stands for a whole record. */
  root = 0;
  /** The encoder sets this when it has taken a value. The kernel may then remember the result. */
  hasEncodedValue = false;
  /** It rises whenever the nodes are forgotten. */
  generation = 0;
  private readonly call: KernelFunctions;
  private readonly characters: Uint8Array;
  /** Holds what a node is made from. The kernel uses this memory only within one call. */
  private readonly staging: Uint8Array;
  private readonly recordStarts: Int32Array;
  private readonly recordEnds: Int32Array;
  private readonly left: LeftValue;
  private format = NO_FORMAT;
  /** By the number that the kernel reports for a node. The root has the first. */
  private valueReaders: (ReadValue | undefined)[] = [];
  /** Keys that are spelled differently may be one vector. */
  private readonly firstPositions = new Map<Column, number>();
  /** The number of each node. */
  private readonly owners = new Map<number, number>();
  private readonly reported: ReportedValues;
  private plannedReader: PlannedReader | undefined;
  private spanCount = 0;
  private count = 0;
  private base = 0;
  private backoffRecords = 0;
  private recordsUntilRetry = 0;

  constructor(
    readonly rows: Rows,
    missing: MissingValues,
    private readonly spec: ModelSpec,
    private readonly readsLabels: boolean,
  ) {
    const { kernel } = rows;
    this.call = kernel.call;
    this.input = new Bytes(kernel.view(Uint8Array, 'input'));
    this.characters = kernel.view(Uint8Array, 'characters');
    this.staging = kernel.view(Uint8Array, 'respelled');
    this.recordStarts = kernel.view(Int32Array, 'recordStarts');
    this.recordEnds = kernel.view(Int32Array, 'recordEnds');
    this.reported = new ReportedValues(kernel);
    this.left = { bytes: this.input, recordStart: 0, recordEnd: 0, start: 0, mark: 0 };
    const masks = kernel.view(Int32Array, 'keywordLengths');
    const byFirstAndLast = ({ lengths, lengthsByEnd }: MissingValues): number[] => [...lengths, ...lengthsByEnd];
    const booleans = byFirstAndLast(new MissingValues(['true', 'false']));
    masks.set(byFirstAndLast(missing).map((mask, byte) => mask | booleans[byte]));
  }

  /** Reads Avro and Protobuf in the same kernel. */
  get planned(): PlannedReader {
    this.plannedReader ??= new PlannedReader(this.rows.kernel, this.spec.declared.missing);
    return this.plannedReader;
  }

  /** Forgets every node. The kernel reads nothing until a reader calls `start`. */
  reset(): void {
    this.format = NO_FORMAT;
    this.generation++;
  }

  /** Starts again with only the root. `readRoot` is needed if the root is to report its object. */
  start(format: number, { separator = 0, maxDepth = 0 } = {}, readRoot?: ReadValue): void {
    this.format = format;
    this.root = this.call.startFormat(format, separator, maxDepth);
    this.valueReaders = [readRoot];
    this.firstPositions.clear();
    this.owners.clear();
    this.reported.clear();
    this.generation++;
  }

  /** Adds a node that the kernel finds by its spelling. The result is 0 if there is no room, or if the parent is 0. */
  addNamed(parent: number, spelling: Uint8Array, read?: ReadValue): number {
    return parent === 0 || spelling.length > MAX_SCANNED_BYTES ? 0 : this.addNode(parent, spelling, read);
  }

  /** Adds the root's nodes that have a fixed order and no spelling. If they do not fit, the kernel reads nothing. */
  addInOrder(readers: ReadValue[]): number[] {
    const nodes = readers.map((read) => this.addNode(0, NO_BYTES, read));
    if (nodes.includes(0)) this.reset();
    else for (const [index, node] of nodes.entries()) this.call.linkNode(this.root, nodes[index - 1] ?? 0, node);
    return nodes;
  }

  /** Adds a node for a column that is in no record, and whose cells the host lists. The result is 0 if it cannot. */
  addComputed(column: Column, read: ReadValue): number {
    const node = this.format === NO_FORMAT ? 0 : this.addNode(0, NO_BYTES, read);
    this.describe(node, column);
    return node;
  }

  roleOf(column: Column): number {
    return kernelRoleOf(column, this.spec, this.readsLabels);
  }

  /** Lets the kernel encode a node's values, as far as it can for such a column. Until then, they go to the reader. */
  describe(node: number, column: Column): void {
    if (node === 0) return;
    const role = this.roleOf(column);
    const center = role === NUMERIC_LABEL ? lowestLabelOf(this.spec) : column.center;
    const terms = new Uint8Array(Uint16Array.from(column.crossTerms).buffer);
    const { high, low, fieldHash, inverseScale } = column;
    this.call.describeNode(
      node,
      role,
      high,
      low,
      fieldHash,
      center,
      inverseScale,
      this.copyToKernel(terms),
      terms.length,
    );
    this.addFlags(node, kernelFlagsOf(column, this.spec));
    if (!column.observer) return;
    this.addFlags(node, REPORTS_VALUES);
    this.reported.add(this.owners.get(node) as number, column.observer);
  }

  /** Adds a node for each known position of a vector, so that the kernel can read a key's list of numbers. */
  describeVector(node: number, column: Column, readerOf: (position: Column) => ReadValue): void {
    const { positions } = column.reading;
    if (node === 0 || column.isNew || !positions?.length) return;
    const first = this.firstPositions.get(column) ?? this.addPositions(column, positions.length, readerOf);
    this.firstPositions.set(column, first);
    this.call.linkPositions(node, first);
  }

  addFlags(node: number, flags: number): void {
    if (node !== 0) this.call.addFlags(node, flags);
  }

  /** Copies the records' spans to the kernel. `load` then copies their bytes. */
  open(starts: Int32Array, ends: Int32Array, count: number): void {
    this.plannedReader?.clearSelection();
    this.spanCount = Math.min(count, this.recordStarts.length);
    this.recordStarts.set(starts.subarray(0, this.spanCount));
    this.recordEnds.set(ends.subarray(0, this.spanCount));
  }

  /**
   * Copies a window to the kernel. It starts at byte `base`, and holds the records before index `end`. The result is
   * false if the window does not fit, which takes a huge record.
   */
  load(bytes: Uint8Array, base: number, end: number): boolean {
    const fits = bytes.length < MAX_SCANNED_BYTES;
    this.count = fits ? Math.min(end, this.spanCount) : 0;
    this.base = base;
    if (fits) copyBytes(bytes, this.input.data, 0);
    return fits;
  }

  /** Whether text is surely valid UTF-8 that NFC would not change. */
  isNormalText(bytes: Bytes, start: number, end: number): boolean {
    if (bytes !== this.input) return false;
    if (this.call.isNormalText(start, end)) return true;
    this.classifyCharacters();
    return false;
  }

  /** Adds the window's records as whole rows, from index `first`. It returns the index of the first that needs the host. */
  addRows(first: number, isAscii: boolean): number {
    if (this.format === NO_FORMAT) return first;
    if (this.recordsUntilRetry > 0) {
      this.recordsUntilRetry--;
      return first;
    }
    const { rows, spec } = this;
    const next = this.call.scanRows(
      first,
      this.count,
      this.base,
      Number(isAscii),
      rows.count,
      spec.limits.recordBytes,
      spec.limits.features,
      Number(spec.bias),
      Number(this.readsLabels && this.format !== VW_FORMAT),
    );
    rows.count += next - first;
    const hasFailed = next === first && next < this.count;
    this.backoffRecords = hasFailed ? Math.min(MAX_BACKOFF_RECORDS, 2 * this.backoffRecords + 1) : 0;
    this.recordsUntilRetry = this.backoffRecords >> 1;
    return next;
  }

  /**
   * Reads one record into the row that the encoder has begun. It returns false, and has changed nothing, if the reader
   * must read the record. Like the reader, it throws a Rejection for a bad value.
   */
  read(bytes: Bytes, start: number, end: number): boolean {
    if (this.format === NO_FORMAT || end - start >= MAX_SCANNED_BYTES) return false;
    const { rows, call, left } = this;
    const from = bytes === this.input ? start : COPY_START;
    if (bytes !== this.input) this.input.data.set(bytes.data.subarray(start, end), COPY_START);
    const size = call.scanRecord(from, from + end - start, rows.size, rows.limit);
    if (size < 0) return false;
    rows.size = size;
    left.bytes = bytes;
    left.recordStart = start;
    left.recordEnd = end;
    this.encodeCells(start - from);
    return true;
  }

  /** Adds the cells that the host has listed to the row. A reader gets the `origin` of a cell as its `start`. */
  encodeListed(count: number): void {
    this.call.useCellsOfHost(count);
    this.encodeCells(this.input.data.byteOffset);
  }

  /** `shift` turns an offset in `input` into the `start` that a reader gets. */
  private encodeCells(shift: number): void {
    const { rows, call, left } = this;
    const { results } = rows.kernel;
    for (let first = 0; ; ) {
      const stopped = call.encodeCells(first, rows.count, rows.size, rows.limit);
      rows.size = results[SIZE];
      this.reported.deliver(first, stopped);
      if (stopped < 0) return;
      left.start = results[ORIGIN] + shift;
      left.mark = results[MARK];
      this.leaveValueTo(this.valueReaders[results[OWNER]] as ReadValue);
      first = stopped + 1;
    }
  }

  private leaveValueTo(read: ReadValue): void {
    const { rows, left } = this;
    const first = rows.size;
    // Escapes may have given characters that the record's own bytes did not have.
    if (left.mark < 0) this.classifyCharacters();
    this.hasEncodedValue = false;
    read(left);
    if (this.hasEncodedValue) this.call.rememberCell(rows.count, first, rows.size);
  }

  /** Returns the first node, or 0 if there is no room. */
  private addPositions(column: Column, count: number, readerOf: (position: Column) => ReadValue): number {
    const nodes: number[] = [];
    for (let index = 0; index < count; index++) {
      const position = columnAtPosition(column, index, supports(this.spec.type, 'rawValues'));
      const node = this.addNode(0, NO_BYTES, readerOf(position));
      if (node === 0) break;
      this.describe(node, position);
      if (index > 0) this.call.linkNode(0, nodes[index - 1], node);
      nodes.push(node);
    }
    return nodes[0] ?? 0;
  }

  private addNode(parent: number, spelling: Uint8Array, read: ReadValue | undefined): number {
    const node = this.call.addNode(this.valueReaders.length, parent, this.copyToKernel(spelling), spelling.length);
    if (node === 0) return 0;
    this.owners.set(node, this.valueReaders.length);
    this.valueReaders.push(read);
    return node;
  }

  /** Returns the address of the copy. */
  private copyToKernel(bytes: Uint8Array): number {
    this.staging.set(bytes);
    return this.staging.byteOffset;
  }

  private classifyCharacters(): void {
    const codePoint = this.call.takeUnclassified();
    if (codePoint !== 0) classifyAround(this.characters, codePoint);
  }
}
