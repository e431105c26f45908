import { quote } from '../../base/errors.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { epochToMilliseconds } from '../../records/features/times.js';
import { DROPPED, type KeyTimeInput, KeyTimeReader, VALID } from '../../records/key-time/reader.js';
import { MIN_EPOCH_TIME } from '../../records/key-time/values.js';
import type { Decoders } from '../../records/parser.js';
import { malformed, type Rejection } from '../../records/rejection.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout } from '../../records/spec.js';

/** A smaller number, such as 0 or -1, is a placeholder or a counter, and not a date. */
const MIN_DATE_NUMBER = 1e6;
const ROWS_FOR_COLUMNS = 100;

export const TIME_REMEDY =
  'write it as an epoch number or in ISO 8601, set input.dayFirst, or correct source.backfill.time';

/** The reader leaves a small number as it is. Here it may be a date such as 20240308, or seconds before 2001. */
function toTime(value: number): number {
  if (value >= MIN_EPOCH_TIME) return value;
  return value >= MIN_DATE_NUMBER ? epochToMilliseconds(value) : Number.NaN;
}

/** A file of ratings calls its time column `time`, whatever its header and the topic call it. */
function withTimeColumn(layout: Layout, column: string): Layout {
  if (layout.format !== 'ratings') return layout;
  return { ...layout, columns: layout.columns?.map((name) => (name === 'time' ? column : name)) };
}

/**
 * Reads the time column of records. The other methods describe the last read. The workers apply the user's filter, so
 * here it matters only for rows without a time.
 */
export class EventTimes {
  private readonly reader: KeyTimeReader;
  private readonly filteredReader: KeyTimeReader;
  private count = 0;

  constructor(
    private readonly column: string,
    input: InputConfig,
    decoders: Decoders,
  ) {
    const settings = { ...input, key: undefined, time: column };
    const unfiltered = { ...settings, filter: undefined };
    this.reader = new KeyTimeReader(unfiltered, { ...decoders, filter: undefined });
    this.filteredReader = new KeyTimeReader(settings, decoders);
  }

  /** Returns each row's time in epoch milliseconds, or NaN if it has none. The next call reuses the array. */
  async read(rows: KeyTimeInput): Promise<Float64Array> {
    await this.reader.read({ ...rows, layout: withTimeColumn(rows.layout, this.column) });
    const { statuses } = this.reader;
    this.count = rows.spans.count;
    const times = this.reader.times.subarray(0, this.count);
    for (let row = 0; row < this.count; row++) times[row] = statuses[row] === VALID ? toTime(times[row]) : Number.NaN;
    if (times.some(Number.isNaN)) await this.filteredReader.read(rows);
    return times;
  }

  /** Returns the times of the rows that pass the user's filter. */
  async readFiltered(rows: KeyTimeInput): Promise<Float64Array> {
    const times = await this.read(rows);
    await this.filteredReader.read(rows);
    return times.filter((_, row) => this.filteredReader.statuses[row] !== DROPPED);
  }

  /** Whether a row has no time, and needs none because it is blank or the user's filter drops it. */
  isDropped(row: number): boolean {
    return Number.isNaN(this.reader.times[row]) && this.filteredReader.statuses[row] === DROPPED;
  }

  /** Whether a row is well formed, but has no clear time. */
  isUndated(row: number): boolean {
    const status = this.reader.statuses[row];
    const isWellFormed = status === VALID || status === ExternalLabel.noTime;
    return isWellFormed && Number.isNaN(this.reader.times[row]) && !this.isDropped(row);
  }

  /** Explains why a row has no time. */
  rejectionOf(row: number): Rejection {
    if (!this.isUndated(row)) return this.reader.rejectionOf(row);
    return malformed(`the record has no clear time in ${quote(this.column)}; ${TIME_REMEDY}`);
  }

  /** Returns the other columns that have a value in the first rows. */
  otherColumns(): string[] {
    const columns = new Set<string>();
    for (let row = 0; row < Math.min(this.count, ROWS_FOR_COLUMNS); row++)
      for (const [column] of this.reader.otherCells(row)) columns.add(column);
    return [...columns];
  }
}
