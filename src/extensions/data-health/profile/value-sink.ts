import type { Bytes } from '../../../base/bytes.js';
import { plainAmount } from '../../../records/features/amounts.js';
import { booleanValueOf, categoryName, mayNeedNormalizing } from '../../../records/features/categories.js';
import { foldName } from '../../../records/features/column-names.js';
import { Column, declaredRole } from '../../../records/features/columns.js';
import { hashBytes, hashText, readsValuesByColumn } from '../../../records/features/hash.js';
import { LabelReader } from '../../../records/features/labels.js';
import { defaultMissingTokens, isPlaceholder, MissingValues } from '../../../records/features/missing.js';
import { parseNumber, toNumber } from '../../../records/features/numbers.js';
import type { RecordSink } from '../../../records/features/sink.js';
import { itemsInCell } from '../../../records/features/vectors.js';
import { hasNumericLabels } from '../../../records/loss-table.js';
import { malformed } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { hasNamespaces, type ProfiledColumn } from './columns.js';
import { binOf } from './profile.js';

/** Of a list, a text or a namespace, a record contributes this many values at most. */
const MAX_VALUES_IN_CELL = 64;
/** A hash keeps 24 bits, which tell a profile's few thousand values apart, and which many texts share. */
const HASH_SHIFT = 8;
const WORDS = /[\p{L}\p{M}\p{N}]+/gu;

/** A profiled column, with its values in the record that is being read. */
export class ColumnValues extends Column {
  isPresent = false;
  hashes: number[] = [];
  bins: number[] = [];

  constructor(readonly profiled: ProfiledColumn) {
    super(profiled.name, profiled.key);
    this.role = profiled.source.role;
    this.reading = profiled.source.reading;
  }
}

/** Reads the values of one record as the model does, so that two spellings are one value here if they are one there. */
export class ValueSink implements RecordSink {
  readonly columns: ColumnValues[];
  isPositive = false;
  private readonly byName: Map<string, ColumnValues>;
  private readonly ignored = new Column('', '');
  private readonly labelColumn = new Column('', '');
  private readonly missing: MissingValues;
  /** Set if the labels are read, and are of two classes. */
  private readonly labels: LabelReader | undefined;
  private readonly key = new Int32Array(2);

  constructor(
    private readonly spec: ModelSpec,
    columns: ProfiledColumn[],
    readsLabels: boolean,
  ) {
    const { loss, declared } = spec;
    const fold = hasNamespaces(spec) ? String : foldName;
    this.columns = columns.map((column) => new ColumnValues(column));
    this.byName = new Map(this.columns.map((column) => [fold(column.name), column]));
    this.missing = new MissingValues(declared.missing ?? defaultMissingTokens(spec));
    this.ignored.role = 'ignored';
    this.labelColumn.role = 'label';
    const isBinary = loss !== 'softmax' && !hasNumericLabels(loss);
    if (readsLabels && isBinary) this.labels = new LabelReader(loss, declared, undefined, readsValuesByColumn(spec));
  }

  begin(): void {
    this.isPositive = false;
    for (const column of this.columns) {
      if (!column.isPresent) continue;
      column.isPresent = false;
      column.hashes = [];
      column.bins = [];
    }
  }

  column(name: string): Column {
    const isLabel = declaredRole(this.spec.declared, name) === 'label';
    return isLabel ? this.labelColumn : (this.byName.get(foldName(name)) ?? this.ignored);
  }

  namespace(name: string): Column {
    return this.byName.get(name) ?? this.ignored;
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    if (column === this.labelColumn && start < end) this.label(bytes, start, end);
    if (!(column instanceof ColumnValues) || this.isMissing(column, bytes, start, end)) return;
    if (column.role === 'category') this.addCategory(column, bytes, start, end);
    else if (column.role === 'text') this.addWords(column, bytes.text(start, end));
    else if (column.role === 'time') column.isPresent ||= !isPlaceholder(bytes.text(start, end));
    else {
      const number = parseNumber(bytes, start, end);
      if (Number.isFinite(number)) this.addNumber(column, number);
      else this.addOtherNumber(column, bytes.text(start, end));
    }
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void {
    if (!(namespace instanceof ColumnValues) || value === 0) return;
    this.addCategory(namespace, bytes, start, end);
    if (value !== 1) this.addNumber(namespace, value);
  }

  label(bytes: Bytes, start: number, end: number): void {
    this.isPositive = this.labels?.read(bytes, start, end) === 1;
  }

  weight(): void {}
  id(): void {}
  offset(): void {}

  private isMissing({ reading }: Column, bytes: Bytes, start: number, end: number): boolean {
    if (!this.missing.at(bytes, start, end)) return false;
    const isSign = reading.spelling === 'signs' && !this.spec.declared.missing && bytes.text(start, end) === '-';
    return !isSign;
  }

  private addCategory(column: ColumnValues, bytes: Bytes, start: number, end: number): void {
    if (mayNeedNormalizing(bytes.data, start, end, column.reading.spelling)) {
      this.addText(column, categoryName(bytes.text(start, end), column.reading));
      return;
    }
    hashBytes(this.key, 0, bytes.view, start, end, column);
    this.addHash(column, this.key[0]);
  }

  private addWords(column: ColumnValues, text: string): void {
    for (const [word] of text.toLowerCase().matchAll(WORDS)) {
      if (column.hashes.length === MAX_VALUES_IN_CELL) return;
      this.addText(column, word);
    }
  }

  private addText(column: ColumnValues, text: string): void {
    this.addHash(column, hashText(text, column).high);
  }

  private addHash(column: ColumnValues, hash: number): void {
    column.isPresent = true;
    if (column.hashes.length < MAX_VALUES_IN_CELL) column.hashes.push(hash >>> HASH_SHIFT);
  }

  private addNumber(column: ColumnValues, value: number): void {
    const { holdsIds, origin } = column.profiled;
    column.isPresent = true;
    if (holdsIds) this.addText(column, String(value));
    else if (column.bins.length < MAX_VALUES_IN_CELL) column.bins.push(binOf(value - origin));
  }

  /** Takes text in a column of numbers: a placeholder, a vector, an amount, a boolean or a code. */
  private addOtherNumber(column: ColumnValues, text: string): void {
    const { reading, role, isLenient } = column.profiled.source;
    if (isPlaceholder(text)) return;
    const items = reading.positions && itemsInCell(text);
    const amount = reading.readsAmounts ? plainAmount(text, reading) : undefined;
    const numbers = (items ?? [amount ?? String(booleanValueOf(text))]).map(toNumber).filter(Number.isFinite);
    for (const number of numbers) this.addNumber(column, number);
    if (items || numbers.length > 0) return;
    if (role === 'number' && !reading.hasTextCodes && !isLenient) throw malformed('a number was expected');
    this.addText(column, text);
  }
}
