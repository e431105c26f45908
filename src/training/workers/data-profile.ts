import { wordsOf } from '../../base/vectors.js';
import { type Column, ColumnCatalog } from '../../records/features/columns.js';
import { withDecisions } from '../../records/features/later-columns.js';
import type { Rows } from '../../records/features/rows.js';
import { readTimeValue } from '../../records/features/time-spellings.js';
import type { Decoders, Records } from '../../records/parser.js';
import { type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { CellReader } from './cell-reader.js';
import { Namer } from './namer.js';

/** What a worker should measure in a batch, besides learning it. */
export interface ProfileRequest {
  /**
   * Each shard reports which of its `keys` strongest keys have no name. Up to `records` records are reread to name
   * them.
   */
  names?: { keys: number; records: number };
  /** Requests an event time: from the column `time`, or else the source's own `eventTime`. */
  watch?: {
    time?: string;
    eventTime?: number;
  };
}

export interface Findings {
  /** Epoch milliseconds. */
  eventTime?: number;
}

const MAX_WATCHED_COLUMNS = 500;
const ROWS_FOR_TIME = 3;
const TIME_EVERY_MS = 100;

/** Visits one random row in each of at most `maxRows` equal intervals. */
function sampleRows(count: number, maxRows: number, visit: (row: number) => void): void {
  const stride = Math.max(1, count / maxRows);
  if (stride === 1) for (let row = 0; row < count; row++) visit(row);
  else for (let at = 0; at < maxRows; at++) visit(Math.floor((at + Math.random()) * stride));
}

const columnIn = (spec: ModelSpec, name: string, catalog = new ColumnCatalog(spec)): Column =>
  catalog.column(name, isSparseFormat((spec.feed ?? spec.layout).format));

/** Returns the columns that the model started with and takes features from. */
export function watchedColumns(spec: ModelSpec): Column[] {
  const catalog = new ColumnCatalog(spec);
  return spec.columns
    .map(({ name }) => columnIn(spec, name, catalog))
    .filter(({ role }) => !['ignored', 'label', 'weight', 'id'].includes(role))
    .slice(0, MAX_WATCHED_COLUMNS);
}

/** Collects feature names and data metrics on a worker. It only reads, so it cannot change what is learned. */
export class DataProfile {
  private readonly decoders: Decoders;
  private decisions: InferredColumn[] = [];
  private namer: Namer | undefined;
  private times: CellReader | undefined;
  private timedAt = -Infinity;

  constructor(
    private readonly spec: ModelSpec,
    decoders: Decoders,
  ) {
    // Only records that became rows are reread, and they have already passed the user's filter.
    this.decoders = { decode: decoders.decode?.bind(decoders) };
  }

  /** Takes the decisions about columns that the next rows were read with. */
  useDecisions(decisions: InferredColumn[]): void {
    if (decisions === this.decisions || decisions.length + this.decisions.length === 0) return;
    this.decisions = decisions;
    this.namer = undefined;
  }

  private get revisedSpec(): ModelSpec {
    return withDecisions(this.spec, this.decisions);
  }

  /** Returns, for each shard, the names that the shard requested in its answer to the pull. */
  names(
    request: ProfileRequest | undefined,
    records: Records,
    rows: Rows,
    unnamed: (Uint8Array | undefined)[],
  ): Uint8Array[] | undefined {
    if (!request?.names || !unnamed.some((keys) => keys?.length)) return undefined;
    this.namer ??= new Namer(this.revisedSpec, this.decoders);
    const lists = unnamed.map((keys) => wordsOf(keys ?? new Uint8Array(0)));
    return this.namer.name(records, rows, lists, request.names.records);
  }

  findings(request: ProfileRequest | undefined, records: Records, rows: Rows): Findings | undefined {
    if (rows.count === 0 || !request?.watch) return undefined;
    const { time, eventTime } = request.watch;
    return { eventTime: time === undefined ? eventTime : this.readTime(time, records, rows) };
  }

  /** Returns the median time of a few rows, so that one record with a wrong time has no effect. */
  private readTime(name: string, records: Records, rows: Rows): number | undefined {
    if (performance.now() - this.timedAt < TIME_EVERY_MS) return undefined;
    this.timedAt = performance.now();
    this.times ??= new CellReader(name, this.spec, this.decoders);
    const { dayFirst, reading } = columnIn(this.spec, name);
    const found: number[] = [];
    sampleRows(rows.count, ROWS_FOR_TIME, (row) => {
      const text = this.times?.read(records, rows.records[row]);
      if (!text) return;
      const time = readTimeValue(text, { dayFirst, timeDigits: reading.timeDigits });
      if (Number.isFinite(time)) found.push(time);
    });
    return found.sort((a, b) => a - b)[found.length >> 1];
  }
}
