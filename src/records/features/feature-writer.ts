import { type Bytes, Scratch } from '../../base/bytes.js';
import { AMOUNT, HOUR, MAGNITUDE, MAX_VALUE, STEP, WEEKDAY } from '../assembly/protocol.js';
import { type Rejection, tooLarge } from '../rejection.js';
import type { ModelSpec } from '../spec.js';
import type { Column } from './columns.js';
import { Crosses } from './crosses.js';
import { BIAS_KEY, hashBytes, hashInteger } from './hash.js';
import { magnitudeEdge } from './numbers.js';
import type { Rows } from './rows.js';
import { WEEKDAYS } from './times.js';

const RAW_NAME_SUFFIXES: Record<number, string> = { [AMOUNT]: '', [HOUR]: ':hour', [WEEKDAY]: ':weekday' };

export const clampValue = (value: number): number => Math.max(-MAX_VALUE, Math.min(MAX_VALUE, value));

/** Crosses leave out a number's standard score, unless it has no other feature. */
const hasOnlyScore = ({ reading }: Column): boolean => !reading.hasBins && !reading.hasCodes;

/** Hashes features into the unfinished row, names them if asked to, and adds their crosses. */
export class FeatureWriter {
  private readonly crosses: Crosses | undefined;
  private readonly scratch = new Scratch();

  constructor(
    readonly rows: Rows,
    private readonly spec: ModelSpec,
    /** If given, it receives the readable name of each feature, at the feature's index. */
    private readonly names?: string[],
  ) {
    this.crosses = spec.declared.crosses.length > 0 ? new Crosses(rows, spec.declared.crosses) : undefined;
  }

  begin(): void {
    this.crosses?.clear();
  }

  /** Adds the row's crosses and its bias. */
  finish(): void {
    if (this.crosses && !this.crosses.addToRow(this.names)) throw this.tooManyFeatures();
    if (!this.spec.bias) return;
    const { rows } = this;
    const at = rows.size++;
    rows.keys[2 * at] = BIAS_KEY.high;
    rows.keys[2 * at + 1] = BIAS_KEY.low;
    rows.values[at] = 1;
    rows.fields[at] = 0;
    if (this.names) this.names[at] = '(bias)';
  }

  addText(column: Column, text: string): void {
    const end = this.scratch.write(text);
    this.addToken(column, this.scratch.bytes, 0, end, 1);
  }

  addToken(column: Column, bytes: Bytes, start: number, end: number, value: number): void {
    const at = this.add(column.fieldHash, value);
    hashBytes(this.rows.keys, 2 * at, bytes.view, start, end, column);
    if (this.crosses) this.crosses.addFeature(column.crossTerms, at);
    if (this.names) this.names[at] = (column.name ? `${column.name}=` : '') + bytes.text(start, end);
  }

  addInteger(column: Column, facet: number, integer: number, value: number): void {
    if (value === 0) return;
    const at = this.add(column.fieldHash, value);
    hashInteger(this.rows.keys, 2 * at, facet, integer, column);
    if (this.crosses && (facet !== AMOUNT || hasOnlyScore(column))) this.crosses.addFeature(column.crossTerms, at);
    if (this.names) this.names[at] = facetName(column, facet, integer);
  }

  /** Adds a raw number, even if it is zero. Its field is 0, which distinguishes it from a category. */
  addRaw(column: Column, facet: number, value: number): void {
    const at = this.add(0, value);
    hashInteger(this.rows.keys, 2 * at, facet, 0, column);
    if (this.names) this.names[at] = column.name + RAW_NAME_SUFFIXES[facet];
  }

  private tooManyFeatures(): Rejection {
    return tooLarge(`the row has more than ${this.spec.limits.features} features`, 'features');
  }

  /** Appends a feature, and returns its index for the caller to write the key. */
  private add(field: number, value: number): number {
    const { rows } = this;
    if (rows.size === rows.limit) throw this.tooManyFeatures();
    const at = rows.size++;
    rows.values[at] = value;
    rows.fields[at] = field;
    return at;
  }
}

function facetName(column: Column, facet: number, integer: number): string {
  const describeBin = (value: number): string => `${column.name}≈${Number(value.toPrecision(4))}`;
  if (facet === MAGNITUDE) return describeBin(magnitudeEdge(integer));
  if (facet === STEP) return describeBin(column.center + integer / 2 / column.inverseScale);
  if (facet === HOUR) return `${column.name}:hour=${integer}`;
  return facet === WEEKDAY ? `${column.name}:weekday=${WEEKDAYS[integer]}` : column.name;
}
