import { Column } from '../features/columns.js';
import { MissingValues } from '../features/missing.js';
import { Rows } from '../features/rows.js';
import { Scanner } from '../features/scanner.js';
import type { RecordSink } from '../features/sink.js';
import type { Decoders, Records } from '../parser.js';
import { RecordReader } from '../record-reader.js';
import type { ModelSpec } from '../spec.js';
import { type DerivingPurpose, DerivingSink } from './deriving-sink.js';
import type { Value } from './value.js';

/** Ignores every column, so that the scanner skips the cells that no expression reads. */
class IgnoringSink implements RecordSink {
  readonly scanner: Scanner;
  private readonly ignored = new Column('', '');

  constructor(spec: ModelSpec) {
    const rows = new Rows();
    rows.limit = spec.limits.features;
    this.scanner = new Scanner(rows, new MissingValues(spec.declared.missing), spec, false);
    this.ignored.role = 'ignored';
  }

  column(): Column {
    return this.ignored;
  }

  namespace(): Column {
    return this.ignored;
  }

  cell(): void {}
  feature(): void {}
  label(): void {}
  weight(): void {}
  id(): void {}
  offset(): void {}
}

/**
 * Gives the values of some expressions for each record. They may name any raw or computed column, and only what they
 * and the filter need is evaluated. It holds a WebAssembly memory, so create it once and reuse it.
 */
export class ExpressionReader {
  private readonly sink: DerivingSink;
  private readonly reader: RecordReader;
  private readonly values: Value[];

  constructor(spec: ModelSpec, decoders: Decoders, expressions: string[], purpose: DerivingPurpose = 'learn') {
    this.sink = new DerivingSink(new IgnoringSink(spec), spec, purpose, { expressions });
    this.reader = new RecordReader(this.sink, spec.limits, decoders, spec);
    this.values = expressions.map(() => null);
  }

  /** When the latest record was chosen, if it is from a decision log. */
  get decisionTime(): number | undefined {
    return this.reader.decision?.time;
  }

  open(records: Records): void {
    this.reader.open(records);
  }

  /**
   * Returns a value for each expression, in an array that the next call reuses. It returns undefined for a blank or
   * filtered record, and throws a Rejection for a bad one.
   */
  read(index: number): Value[] | undefined {
    if (this.reader.read(index) !== 'row') return undefined;
    const { values } = this;
    const { results } = this.sink;
    for (let at = 0; at < values.length; at++) values[at] = results[at].read();
    return values;
  }
}
