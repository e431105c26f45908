import { grown } from '../../base/bytes.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import type { ModelBatch } from '../../learning/model-batch.js';
import { capacityOf, createBatch } from '../../learning/model-type.js';
import { MAX_MESSAGE_BYTES } from '../../parameter-server/rpc/link.js';
import type { Rows } from '../../records/features/rows.js';
import { supports } from '../../records/model-input.js';
import { type Decoders, type Parsed, Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import { removeRows, type Sampling, sampleNegatives } from './negatives.js';

/** The keys and gradients of all models go in one message, which must leave room for scores and names. */
const MAX_PART_BYTES = (2 * MAX_MESSAGE_BYTES) / 3;

export interface Sampled extends Parsed {
  /** The negative rows that are not learned, and those of them that are still there to be scored. */
  leftOut: number;
  onlyScored: number[];
}

/** One parse of a batch, for the models that make the same features of it. */
interface Reading {
  parser: Parser;
  works: ModelBatch[];
  /** The rows' values as parsed, since each model scales them in place. */
  values: Float32Array;
  /** The records that have no row in it. */
  gaps: Pick<Parsed, 'rejected' | 'filtered'>;
  /** For each shard. */
  keys: Int32Array[];
}

/** Equal for specs under which records give the same rows, and whose models can work on them in turn. */
function readingKey(spec: ModelSpec): string {
  const { encoding, bias, columns, declared, leaves, fields, limits } = spec;
  const features = Math.min(limits.features, capacityOf(spec) - 1);
  return JSON.stringify([
    encoding,
    bias,
    columns,
    declared,
    leaves,
    fields,
    supports(spec.type, 'ownGradients'),
    features,
  ]);
}

/** Calls `visit` with each row, and the row of `main` that came from the same record, or -1. */
function pair(rows: Rows, main: Rows, visit: (row: number, mainRow: number) => void): void {
  for (let row = 0, at = 0; row < rows.count; row++) {
    while (at < main.count && main.records[at] < rows.records[row]) at++;
    visit(row, at < main.count && main.records[at] === rows.records[row] ? at : -1);
  }
}

/** Leaves the rows that `main` has too, with its labels and weights. */
function conform(rows: Rows, main: Rows): void {
  const unwanted: number[] = [];
  pair(rows, main, (row, mainRow) => {
    if (mainRow < 0) unwanted.push(row);
    else {
      rows.labels[row] = main.labels[mainRow];
      rows.weights[row] = main.weights[mainRow];
    }
  });
  if (unwanted.length > 0) removeRows(rows, unwanted);
}

/**
 * The room to work on one batch, for every model. The first is the pipeline's own, and its reading alone decides which
 * records are examples. Models with the same features share a parse, and the search for its distinct keys.
 */
export class BatchWorkspace {
  /** By model. */
  readonly works: ModelBatch[];
  /** Resolves when its last batch has left it. */
  free: Promise<unknown> = Promise.resolve();
  private readonly readings: Reading[];
  private readonly readingOf: Reading[];

  constructor(specs: ModelSpec[], decoders: Decoders) {
    const keys = specs.map((spec) => (specs.length > 1 ? readingKey(spec) : ''));
    const distinct = [...new Set(keys)];
    this.readings = distinct.map((key) => {
      const widest = specs
        .filter((_, at) => keys[at] === key)
        .reduce((a, b) => (capacityOf(b) < capacityOf(a) ? b : a));
      const gaps = { rejected: [], filtered: [] };
      return { parser: new Parser(widest, 'learn', decoders), works: [], values: new Float32Array(0), gaps, keys: [] };
    });
    this.readingOf = keys.map((key) => this.readings[distinct.indexOf(key)]);
    this.works = specs.map((spec, at) => createBatch(spec, this.readingOf[at].parser.encoder.rows));
    for (const [at, work] of this.works.entries()) this.readingOf[at].works.push(work);
  }

  get encoder(): Parser['encoder'] {
    return this.readings[0].parser.encoder;
  }

  /** By model and shard. Models that share a reading have the very same list. */
  get keys(): Int32Array[][] {
    return this.readingOf.map(({ keys }) => keys);
  }

  /** Reads as many records from `first` on as every model has room for, and finds their keys. */
  read(batch: Batch, first: number, shardCount: number, sampling: Sampling | undefined, scoresAll: boolean): Sampled {
    const { rows } = this.encoder;
    for (let records = batch; ; ) {
      const parses = this.readings.map(({ parser }) => parser.parse(records, first));
      const [main] = parses;
      let next = Math.min(...parses.map((parsed) => parsed.next));
      if (parses.every((parsed) => parsed.next === next)) {
        const left = sampling ? sampleNegatives(batch, rows, sampling) : [];
        if (!scoresAll && left.length > 0) removeRows(rows, left);
        for (const [at, reading] of this.readings.entries()) this.begin(reading, parses[at], main, shardCount);
        if (this.works.length === 1 || next - first <= 1 || this.bytes() <= MAX_PART_BYTES)
          return { ...main, leftOut: left.length, onlyScored: scoresAll ? left : [] };
        next = first + ((next - first) >> 1);
      }
      records = { ...batch, count: next };
    }
  }

  /** Gives a model its weights, and its rows as they were parsed. It ends the turn of any that shares them. */
  turnTo(model: number, weights: Float32Array[]): ModelBatch {
    const work = this.works[model];
    const { works, values } = this.readingOf[model];
    if (works.length > 1) work.rows.values.set(values.subarray(0, work.rows.size));
    for (const [shard, pulled] of weights.entries()) work.receive(shard, pulled);
    return work;
  }

  /** A model's scores, one for each row of the first model. Where it has no such row, the label is NaN. */
  aligned(model: number, scores: Float32Array): Float32Array {
    const { rows } = this.works[model];
    const main = this.encoder.rows;
    if (rows.count === main.count) return scores;
    const spread = new Float32Array(SCORE_WIDTH * main.count);
    for (let at = 1; at < spread.length; at += SCORE_WIDTH) spread[at] = Number.NaN;
    pair(rows, main, (row, mainRow) =>
      spread.set(scores.subarray(SCORE_WIDTH * row, SCORE_WIDTH * (row + 1)), SCORE_WIDTH * mainRow),
    );
    return spread;
  }

  gapsOf(model: number): Reading['gaps'] {
    return this.readingOf[model].gaps;
  }

  /** Gives back their label to negative rows that were only scored. */
  relabel(onlyScored: number[]): void {
    const main = this.encoder.rows;
    for (const row of onlyScored) main.labels[row] = 0;
    if (onlyScored.length > 0) for (const { works } of this.readings.slice(1)) conform(works[0].rows, main);
  }

  private begin(reading: Reading, own: Parsed, main: Parsed, shardCount: number): void {
    const [leader, ...others] = reading.works;
    const { rows } = leader;
    reading.gaps = own;
    if (own !== main) {
      conform(rows, this.encoder.rows);
      const known = new Set(main.rejected.map(({ record }) => record));
      const rejected = [...main.rejected, ...own.rejected.filter(({ record }) => !known.has(record))];
      reading.gaps = { rejected, filtered: main.filtered };
    }
    leader.begin(shardCount);
    reading.keys = Array.from({ length: shardCount }, (_, shard) => leader.viewKeys(shard));
    if (others.length === 0) return;
    for (const work of others) work.follow(leader);
    if (reading.values.length < rows.size) reading.values = grown(reading.values, rows.size);
    reading.values.set(rows.values.subarray(0, rows.size));
  }

  /** Of the largest push. */
  private bytes(): number {
    const { keys } = this;
    const bytesFor = (shard: number): number =>
      this.works.reduce((sum, { width }, model) => sum + 2 * keys[model][shard].length * (width + 3), 0);
    return Math.max(...keys[0].map((_, shard) => bytesFor(shard)));
  }
}
