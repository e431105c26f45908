import { type Bytes, Scratch } from '../../base/bytes.js';
import { type DecisionEntry, fingerprintOf, loggedValuesFor, parseEntryJson } from '../envelopes/decision-entry.js';
import { Column } from '../features/columns.js';
import type { Scanner } from '../features/scanner.js';
import type { RecordSink } from '../features/sink.js';
import { Rejection } from '../rejection.js';
import type { Layout } from '../spec.js';
import { writeCell } from './cells.js';
import { ComputedCells, Output } from './computed-cells.js';
import { type Definition, Definitions, type ExpressionSpec, hasExpressions, withoutFilter } from './definitions.js';
import { Program, type Slot } from './program.js';
import { readTrailer } from './supplied.js';

/**
 * - `learn`: a record is kept only if the filter is true.
 * - `scoreFiles`: a record is dropped only if the filter is false, so one that lacks the filter's columns is scored.
 * - `predict`: every record is scored, since a caller has asked for it.
 */
export type DerivingPurpose = 'learn' | 'scoreFiles' | 'predict';

export interface DerivingOptions {
  /** Further expressions to evaluate, whose values are then in `results`. */
  expressions?: string[];
  /** Where the user wrote `filter` and `derive`, for messages. */
  section?: string;
  /** Whether the sink must not learn of this column's cells from a record that the filter drops. */
  waitsForFilter?(name: string): boolean;
}

/** A column whose cells do not simply go to the sink. */
class TappedColumn extends Column {
  /** The sink's own column. It is absent if a computed column replaces this one, or while the cells wait. */
  target: Column | undefined = undefined;
  waitsForFilter = false;
}

/**
 * Stands between a format's reader and a sink. It keeps the cells that expressions read, applies the filter, and gives
 * the sink each computed column as an ordinary cell. The sink's scanner still encodes the record's columns, and
 * reports the values that expressions read.
 */
export class DerivingSink implements RecordSink {
  readonly scanner: Scanner | undefined;
  /** The number of records so far for which the filter's result was missing. */
  undecided = 0;
  private readonly definitions: Definitions;
  private readonly scratch = new Scratch();
  /** It is compiled by `open`, since a sink may not know its columns earlier. */
  private program!: Program;
  private outputs!: ComputedCells;
  /** For each column of the trailer. */
  private trailerSlots: (Slot | undefined)[] = [];
  private trailerFingerprints: string[] = [];
  private waiting: [TappedColumn, string][] = [];
  /** The sink's first objection to the record. It counts only if the record passes the filter. */
  private rejection: Rejection | undefined;

  constructor(
    private readonly sink: RecordSink,
    private readonly spec: ExpressionSpec,
    private readonly purpose: DerivingPurpose,
    private readonly options: DerivingOptions = {},
  ) {
    this.scanner = sink.scanner;
    this.definitions = new Definitions(spec, options.section);
  }

  get results(): Slot[] {
    return this.program.results;
  }

  /** Call it before the first record, and whenever the layout changes. */
  open({ supplied = [] }: Layout): void {
    this.chooseOutputs();
    const slotOf = (definition: Definition | undefined): Slot | undefined =>
      definition?.kind ? this.program.slotOf(definition) : undefined;
    for (const slot of this.definitions.all.map(slotOf)) if (slot) slot.value = null;
    this.trailerSlots = supplied.map((name) => slotOf(this.definitions.named(name)));
    const fingerprints = new Map(this.spec.supplied?.columns.map((column) => [column.name, fingerprintOf(column)]));
    this.trailerFingerprints = supplied.map((name) => fingerprints.get(name) ?? '');
  }

  /** Starts a record. Its trailer, if it has one, starts at `ownEnd`. */
  begin(bytes: Bytes, ownEnd: number): void {
    this.program.begin();
    this.rejection = undefined;
    if (this.waiting.length > 0) this.waiting = [];
    readTrailer(bytes, ownEnd, this.trailerSlots);
  }

  /** Puts the values that a decision was made with in place of the trailer's, so that learning sees what serving saw. */
  takeLoggedValues({ history, definitions }: DecisionEntry): void {
    if (!history || !definitions || !this.trailerSlots.some(Boolean)) return;
    const logged = loggedValuesFor(this.trailerFingerprints, parseEntryJson(history), parseEntryJson(definitions));
    for (const [index, value] of logged.entries()) {
      const slot = this.trailerSlots[index];
      if (slot && value !== undefined) slot.value = value;
    }
  }

  /** Completes a record whose cells have all been read. It returns false if the filter drops the record. */
  finish(): boolean {
    const passes = this.program.filter();
    if (passes === null) this.undecided++;
    if (passes === false || (passes === null && this.purpose === 'learn')) return false;
    this.program.compute();
    for (const [column, text] of this.waiting) {
      column.target ??= this.sink.column(column.name);
      const end = writeCell(this.scratch, text);
      this.sink.cell(column.target, this.scratch.bytes, 0, end);
    }
    if (this.rejection) throw this.rejection;
    this.outputs.write();
    return true;
  }

  column(name: string): Column {
    const input = this.program.inputs.named(name);
    const isReplaced = this.definitions.named(name) !== undefined;
    const waitsForFilter = !isReplaced && this.filter !== undefined && Boolean(this.options.waitsForFilter?.(name));
    if (!input && !isReplaced && !waitsForFilter) return this.sink.column(name);
    const target = isReplaced || waitsForFilter ? undefined : this.sink.column(name);
    // The reader treats the column as it would the sink's own. Scanners leave the cells of a new column to the reader.
    const isNew = !target || target.isNew || target.reading.positions !== undefined;
    return Object.assign(new TappedColumn(name, name), target, { observer: input, target, waitsForFilter, isNew });
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    let target: Column | undefined = column;
    if (column instanceof TappedColumn) {
      column.observer?.observe(bytes, start, end, Number.NaN);
      if (column.waitsForFilter) this.waiting.push([column, bytes.text(start, end)]);
      target = column.waitsForFilter ? undefined : column.target;
    }
    if (!target || this.rejection) return;
    try {
      this.sink.cell(target, bytes, start, end);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      this.rejection = error;
    }
  }

  nested(name: string, bytes: Bytes, start: number, isList: boolean): void {
    this.program.inputs.takeNested(name, bytes, start, isList);
  }

  readsNested(name: string, isList: boolean): boolean {
    return this.program.inputs.readsNested(name, isList);
  }

  namespace(name: string): Column {
    return this.sink.namespace(name);
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void {
    this.sink.feature(namespace, bytes, start, end, value);
  }

  label(bytes: Bytes, start: number, end: number): void {
    this.sink.label(bytes, start, end);
  }

  weight(bytes: Bytes, start: number, end: number): void {
    this.sink.weight(bytes, start, end);
  }

  id(bytes: Bytes, start: number, end: number): void {
    this.sink.id(bytes, start, end);
  }

  offset(value: number): void {
    this.sink.offset(value);
  }

  private get filter(): string | undefined {
    return this.purpose === 'predict' ? undefined : this.spec.declared.filter;
  }

  /** Finds the computed columns that the sink has a use for, and compiles them unless that is done. */
  private chooseOutputs(): void {
    const { definitions, filter } = this;
    const { expressions = [], section = 'input' } = this.options;
    const unused = this.purpose === 'learn' ? ['ignored'] : ['ignored', 'label', 'weight'];
    const used = definitions.all
      .filter((definition) => definitions.named(definition.name) === definition)
      .map((definition) => ({ definition, column: this.sink.column(definition.name) }))
      .filter(({ column }) => !unused.includes(column.role) || (column.isBaseline && this.purpose === 'learn'));
    const columns = used.map(({ definition }) => definition);
    if (!this.program || columns.some((definition) => !this.program.slotOf(definition)))
      this.program = new Program(this.spec, definitions, { filter, columns, expressions, section });
    const outputs = used.map(
      ({ definition, column }) => new Output(column, this.program.slotOf(definition) as Slot, definition.setting),
    );
    this.outputs = new ComputedCells(this.sink, outputs, this.spec.declared.missing !== undefined);
  }
}

/** Returns the sink for a RecordReader. Without expressions that is the given sink, so nothing is slowed down. */
export function deriving(
  sink: RecordSink,
  spec: ExpressionSpec,
  purpose: DerivingPurpose,
  options?: DerivingOptions,
): RecordSink {
  const isNeeded = hasExpressions(purpose === 'predict' ? withoutFilter(spec) : spec);
  return isNeeded ? new DerivingSink(sink, spec, purpose, options) : sink;
}
