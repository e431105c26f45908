import { type Bytes, isDigit, Scratch } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { supports } from '../model-input.js';
import { malformed, Rejection, tooLarge } from '../rejection.js';
import type { ModelSpec } from '../spec.js';
import { type Column, ColumnCatalog } from './columns.js';
import { Crosses } from './crosses.js';
import { BIAS_KEY, finishKey, hashBytes, hashInteger } from './hash.js';
import { BOOLEAN_WORDS, LabelReader, readWeight } from './labels.js';
import { LaterColumns } from './later-columns.js';
import { MissingValues } from './missing.js';
import { magnitudeBin, magnitudeEdge, NON_FINITE, parseNumber, plainSpelling } from './numbers.js';
import { Rows } from './rows.js';
import { Scanner } from './scanner.js';
import type { RecordSink } from './sink.js';
import { epochToMilliseconds, hourOf, parseTime, WEEKDAYS, weekdayOf } from './times.js';

/** Facets: the families of features that a number or a time expands into. These numbers are hashed into the keys. */
const MAGNITUDE = 1;
const AMOUNT = 2;
const STEP = 3;
const HOUR = 4;
const WEEKDAY = 5;
const RAW_NAME_SUFFIXES: Record<number, string> = { [AMOUNT]: '', [HOUR]: ':hour', [WEEKDAY]: ':weekday' };

/** Standardised numbers are clipped at this many standard deviations. */
const MAX_DEVIATIONS = 4;
/** Integers up to this each have a magnitude bin to themselves. */
const LARGEST_LONE_INTEGER = 3;
const MAX_VALUE = 1e30;
const WORDS = /[\p{L}\p{M}\p{N}]+/gu;

/** Whether labels and weights are read (`learn`) or skipped (`predict`). */
export type EncodingPurpose = 'learn' | 'predict';

/** A value of a new column. Its features are those of `rows` from `start` up to `end`. */
export interface NewValue {
  column: Column;
  start: number;
  end: number;
}

/** A row that has values of new columns. */
export interface RowWithNewColumns {
  row: number;
  values: NewValue[];
  /** Whether the row also has features of known columns. */
  hasOthers: boolean;
}

/** Turns the values of records into rows of hashed keys. A row depends on nothing but its record and the spec. */
export class Encoder implements RecordSink {
  readonly rows: Rows;
  readonly catalog: ColumnCatalog;
  readonly scanner: Scanner | undefined;

  /** The rows that have new columns, when predicting. The caller resets it whenever it clears the rows. */
  rowsWithNewColumns: RowWithNewColumns[] = [];
  /** The new columns of the examples so far, when learning. */
  readonly laterColumns = new LaterColumns();
  /** Set when a new column has become known and the scanner could handle it. Only a new reader registers it there. */
  needsNewReader = false;

  readonly labels: LabelReader;
  private newValues: NewValue[] = [];
  private readonly missing: MissingValues;
  private readonly crosses: Crosses | undefined;
  private readonly scratch = new Scratch();
  private readonly learning: boolean;
  /** Set if the model takes numbers without scaling or binning. */
  private readonly isRaw: boolean;

  constructor(
    private readonly spec: ModelSpec,
    purpose: EncodingPurpose,
    /** If given, it receives the readable name of each feature, at the feature's index. */
    private readonly names?: string[],
  ) {
    this.rows = new Rows();
    this.learning = purpose === 'learn';
    this.isRaw = supports(spec.type, 'rawValues');
    this.catalog = new ColumnCatalog(spec);
    this.labels = new LabelReader(spec.loss, spec.declared, spec.classes);
    this.missing = new MissingValues(spec.declared.missing);
    this.scanner = names ? undefined : new Scanner(this.rows, this.missing, spec, this.learning);
    this.crosses = spec.declared.crosses.length > 0 ? new Crosses(spec.declared.crosses) : undefined;
  }

  /** Starts a row, and discards the previous one if it was not finished. */
  begin(): void {
    const { rows } = this;

    rows.size = rows.starts[rows.count];
    rows.labels[rows.count] = Number.NaN;
    rows.weights[rows.count] = 1;
    rows.offsets[rows.count] = 0;
    if (rows.ids.size > 0) rows.ids.delete(rows.count);
    this.crosses?.clear();
    if (this.newValues.length > 0) this.newValues = [];
    rows.limit = rows.size + this.spec.limits.features;
  }

  finish(record: number, needsLabel: boolean): void {
    const { rows } = this;
    if (needsLabel && this.learning && Number.isNaN(rows.labels[rows.count])) {
      const name = quote(this.spec.declared.label ?? 'label');
      throw new Rejection(
        'label',
        `no value for the label ${name}; if another column holds it, name that with --label`,
      );
    }
    if (this.newValues.length > 0) this.trackNewColumns();
    this.crosses?.forEach(this.addCross);
    if (this.spec.bias) {
      const at = rows.size++;
      rows.keys[2 * at] = BIAS_KEY.high;
      rows.keys[2 * at + 1] = BIAS_KEY.low;
      rows.values[at] = 1;
      rows.fields[at] = 0;
      if (this.names) this.names[at] = '(bias)';
    }
    rows.records[rows.count] = record;
    rows.count++;
    rows.starts[rows.count] = rows.size;
  }

  column(name: string): Column {
    return this.catalog.column(name, false);
  }

  namespace(name: string): Column {
    return this.catalog.column(name, true);
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    const first = this.rows.size;
    if (column.role === 'category') {
      const name = this.missing.at(bytes, start, end) ? '' : this.category(column, bytes, start, end);
      this.scanner?.rememberSpelling(bytes, start, end, name);
    } else if (column.role !== 'ignored') this.otherCell(column, bytes, start, end);
    if (column.isNew && !this.missing.at(bytes, start, end))
      this.newValues.push({ column, start: first, end: this.rows.size });
  }

  fraction(column: Column, value: number): void {
    this.quantity(column, value);
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void {
    if (value === 0) return;
    const first = this.rows.size;
    if (namespace.role !== 'ignored') this.addToken(namespace, bytes, start, end, value === 1 ? 1 : clampValue(value));
    if (namespace.isNew) this.newValues.push({ column: namespace, start: first, end: this.rows.size });
  }

  label(bytes: Bytes, start: number, end: number): void {
    const { labels, count } = this.rows;
    if (!Number.isNaN(labels[count])) throw new Rejection('label', 'the record has more than one label; send one');
    if (this.learning) labels[count] = this.labels.read(bytes, start, end);
    this.scanner?.rememberLabel(bytes, start, end, labels[count]);
  }

  weight(bytes: Bytes, start: number, end: number): void {
    if (this.learning) this.rows.weights[this.rows.count] = readWeight(bytes, start, end);
  }

  id(bytes: Bytes, start: number, end: number): void {
    this.rows.ids.set(this.rows.count, bytes.text(start, end));
  }

  offset(value: number): void {
    this.rows.offsets[this.rows.count] = clampValue(value);
  }

  /** Only finished rows get here, so a rejected record cannot make a column known. */
  private trackNewColumns(): void {
    const { rows, newValues: values } = this;
    if (!this.learning) {
      const newFeatures = values.reduce((sum, { start, end }) => sum + end - start, 0);
      this.rowsWithNewColumns.push({
        row: rows.count,
        values,
        hasOthers: rows.size - rows.starts[rows.count] > newFeatures,
      });
      return;
    }
    if (Number.isNaN(rows.labels[rows.count])) return;
    for (const { column } of values) {
      if (!column.isNew) continue;
      column.isNew = false;
      if (this.laterColumns.add(column.name) && column.role !== 'auto') this.needsNewReader = true;
    }
  }

  private otherCell(column: Column, bytes: Bytes, start: number, end: number): void {
    const { role } = column;
    if (role === 'id') this.id(bytes, start, end);
    else if (this.missing.at(bytes, start, end)) return;
    else if (role === 'label') this.label(bytes, start, end);
    else if (role === 'number') this.number(column, bytes, start, end);
    else if (role === 'weight') this.weight(bytes, start, end);
    else if (role === 'time') this.time(column, bytes, start, end);
    else if (role === 'text') this.words(column, bytes.text(start, end));
    else if (looksNumeric(bytes, start, end)) this.number(column, bytes, start, end);
    else this.category(column, bytes, start, end);
  }

  /** Adds a categorical feature. It returns the normalised value, or undefined if the bytes were hashed as they are. */
  private category(column: Column, bytes: Bytes, start: number, end: number): string | undefined {
    if (mayNeedNormalizing(bytes.data, start, end)) return this.normalizeCategory(column, bytes.text(start, end));
    this.addToken(column, bytes, start, end, 1);
    return undefined;
  }

  private normalizeCategory(column: Column, text: string): string {
    const name = plainSpelling(text) ?? (/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
    this.addText(column, name);
    return name;
  }

  private number(column: Column, bytes: Bytes, start: number, end: number): void {
    let value = parseNumber(bytes, start, end);
    if (!Number.isFinite(value)) value = this.booleanOrReject(column, bytes.text(start, end), value);
    else if (!this.isRaw && column.exact && Number.isInteger(value) && Math.abs(value) > LARGEST_LONE_INTEGER)
      this.category(column, bytes, start, end);
    this.quantity(column, value);
  }

  private quantity(column: Column, value: number): void {
    if (this.isRaw) {
      this.addRaw(column, AMOUNT, clampValue(value));
      return;
    }
    this.addInteger(column, MAGNITUDE, magnitudeBin(value), 1);
    if (column.inverseScale === 0) return;
    const deviations = Math.max(
      -MAX_DEVIATIONS,
      Math.min(MAX_DEVIATIONS, (value - column.center) * column.inverseScale),
    );
    // A column that stays far from zero falls into very few magnitude bins, so it gets even steps as well.
    if (Math.abs(column.center) * column.inverseScale > 1.5)
      this.addInteger(column, STEP, Math.round(2 * deviations), 1);
    this.addInteger(column, AMOUNT, 0, deviations);
  }

  private booleanOrReject(column: Column, text: string, parsed: number): number {
    const flag = BOOLEAN_WORDS.get(text.toLowerCase());
    if (flag !== undefined) return flag;
    const place = `column ${quote(column.name)} holds ${quote(text)}`;
    if (!Number.isNaN(parsed) || NON_FINITE.test(text)) {
      throw new Rejection('non_finite', `${place}, which is not finite; leave it empty, or list it in input.missing`);
    }
    throw malformed(
      `${place}, which is not a number; declare the column categorical, or list the text in input.missing`,
    );
  }

  private time(column: Column, bytes: Bytes, start: number, end: number): void {
    const count = parseNumber(bytes, start, end);
    const time = Number.isNaN(count) ? parseTime(bytes.text(start, end), column.dayFirst) : epochToMilliseconds(count);
    if (Number.isNaN(time) || (count > 0 && count < 1e6)) {
      const remedy = 'write ISO 8601 or epoch time, or set input.dayFirst for dates such as 01/02/2024';
      throw malformed(
        `column ${quote(column.name)} holds ${quote(bytes.text(start, end))}, which is not a clear time; ${remedy}`,
      );
    }
    if (this.isRaw) {
      this.addRaw(column, HOUR, hourOf(time));
      this.addRaw(column, WEEKDAY, weekdayOf(time));
    } else {
      this.addInteger(column, HOUR, hourOf(time), 1);
      this.addInteger(column, WEEKDAY, weekdayOf(time), 1);
    }
  }

  private words(column: Column, text: string): void {
    for (const [word] of text.toLowerCase().matchAll(WORDS)) this.addText(column, word);
  }

  private addText(column: Column, text: string): void {
    const end = this.scratch.write(text);
    this.addToken(column, this.scratch.bytes, 0, end, 1);
  }

  private addToken(column: Column, bytes: Bytes, start: number, end: number, value: number): void {
    const at = this.add(column.low, value);
    hashBytes(this.rows.keys, 2 * at, bytes.view, start, end, column);
    if (this.crosses) this.crosses.addFeature(column.crossTerms, at);
    if (this.names) this.names[at] = (column.name ? `${column.name}=` : '') + bytes.text(start, end);
  }

  private addInteger(column: Column, facet: number, integer: number, value: number): void {
    if (value === 0) return;
    const at = this.add(column.low, value);
    hashInteger(this.rows.keys, 2 * at, facet, integer, column);
    if (this.crosses && facet !== AMOUNT) this.crosses.addFeature(column.crossTerms, at);
    if (this.names) this.names[at] = facetName(column, facet, integer);
  }

  /** Adds a raw number, even if it is zero. Its field is 0, which distinguishes it from a category. */
  private addRaw(column: Column, facet: number, value: number): void {
    const at = this.add(0, value);
    hashInteger(this.rows.keys, 2 * at, facet, 0, column);
    if (this.names) this.names[at] = column.name + RAW_NAME_SUFFIXES[facet];
  }

  /** The key comes from the sum of the members' keys, so neither column order nor term order matters. */
  private readonly addCross = (first: number, second: number, third: number): void => {
    const isTriple = third >= 0;
    const product = this.rows.values[first] * this.rows.values[second] * (isTriple ? this.rows.values[third] : 1);
    const at = this.add(0, clampValue(product));
    const { keys, fields } = this.rows;
    const high = keys[2 * first] + keys[2 * second] + (isTriple ? keys[2 * third] : 0);
    const low = keys[2 * first + 1] + keys[2 * second + 1] + (isTriple ? keys[2 * third + 1] : 0);
    finishKey(keys, 2 * at, high | 0, low | 0);
    fields[at] = fields[first] + fields[second] + (isTriple ? fields[third] : 0);
    if (!this.names) return;
    this.names[at] = `${this.names[first]} × ${this.names[second]}`;
    if (isTriple) this.names[at] += ` × ${this.names[third]}`;
  };

  /** Appends a feature, and returns its index for the caller to write the key. */
  private add(field: number, value: number): number {
    const { rows } = this;
    if (rows.size === rows.limit)
      throw tooLarge(`the row has more than ${this.spec.limits.features} features`, 'features');
    const at = rows.size++;
    rows.values[at] = value;
    rows.fields[at] = field;
    return at;
  }
}

const clampValue = (value: number): number => Math.max(-MAX_VALUE, Math.min(MAX_VALUE, value));

function looksNumeric(bytes: Bytes, start: number, end: number): boolean {
  return (
    Number.isFinite(parseNumber(bytes, start, end)) || (end - start <= 9 && NON_FINITE.test(bytes.text(start, end)))
  );
}

/** A fast filter that accepts every number or boolean with a non-canonical spelling, and few other values. */
function mayNeedNormalizing(data: Uint8Array, start: number, end: number): boolean {
  const first = data[start];
  // A value that starts with a letter could be "true" or "false". `| 32` converts an ASCII letter to lower case.
  if (first > 57)
    return (
      (data[end - 1] | 32) === 101 &&
      ((first | 32) === 116 ? end - start === 4 : (first | 32) === 102 && end - start === 5)
    );
  // Otherwise it could be "-0", or have a point, a plus sign or an exponent after its leading digits.
  let at = first === 45 ? start + 1 : start;
  while (at < end && isDigit(data[at])) at++;
  if (at === end) return first === 45 && end - start === 2;
  return data[at] === 46 || data[at] === 43 || ((data[at] | 32) === 101 && end - at <= 4);
}

function facetName(column: Column, facet: number, integer: number): string {
  const describeBin = (value: number): string => `${column.name}≈${Number(value.toPrecision(4))}`;
  if (facet === MAGNITUDE) return describeBin(magnitudeEdge(integer));
  if (facet === STEP) return describeBin(column.center + integer / 2 / column.inverseScale);
  if (facet === HOUR) return `${column.name}:hour=${integer}`;
  return facet === WEEKDAY ? `${column.name}:weekday=${WEEKDAYS[integer]}` : column.name;
}
