import { grown } from '../../base/bytes.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import type { ModelBatch } from '../../learning/model-batch.js';
import { capacityOf, createBatch } from '../../learning/model-type.js';
import type { Rows } from '../../records/features/rows.js';
import { supports } from '../../records/model-input.js';
import { type Decoders, type ParseResult, Parser } from '../../records/parser.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import { MAX_MESSAGE_BYTES } from '../../runtime/grpc/protocol.js';
import { removeRows, type Sampling, sampleNegatives } from './negatives.js';

/** The keys and gradients of all models go in one message, which must leave room for scores and names. */
const MAX_PART_BYTES = (2 * MAX_MESSAGE_BYTES) / 3;

export interface SampledRows extends ParseResult {
  /** The count of negative rows that are not learned, and the indices of any that remain to be scored. */
  leftOut: number;
  onlyScored: number[];
  /** Whether any model has met a value in a column under review. */
  isUnderReview: boolean;
}

/** One parse of a batch, shared by the models that derive the same features from it. */
interface SharedParse {
  parser: Parser;
  batches: ModelBatch[];
  /** The rows' values as parsed, since each model scales them in place. */
  values: Float32Array;
  /** Whether `values` belong to the current batch. */
  hasValues?: boolean;
  /** The records that produced no row in this parse. */
  gaps: Pick<ParseResult, 'rejected' | 'filtered'>;
  /** The distinct keys for each shard. */
  keys: Int32Array[];
}

function keepValuesOf(shared: SharedParse): void {
  if (shared.hasValues) return;
  const { rows } = shared.parser.encoder;
  if (shared.values.length < rows.size) shared.values = grown(shared.values, rows.size);
  shared.values.set(rows.values.subarray(0, rows.size));
  shared.hasValues = true;
}

/** Returns equal keys for specs that turn records into the same rows, so that their models can share a parse. */
function parseKey(spec: ModelSpec): string {
  const { encoding, bias, columns, declared, supplied, leaves, fields, limits } = spec;
  const features = Math.min(limits.features, capacityOf(spec) - 1);
  return JSON.stringify([
    encoding,
    bias,
    columns,
    declared,
    supplied,
    leaves,
    fields,
    supports(spec.type, 'ownGradients'),
    supports(spec.type, 'denseKeys') && spec.type,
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

/** Keeps only the rows that `main` also has, and copies their labels and weights from `main`. */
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
 * Reusable buffers for parsing and scoring one batch with every model. The first model is the pipeline's own, and its
 * parse alone decides which records are examples. Models with the same features share a parse, and the search for its
 * distinct keys.
 */
export class BatchWorkspace {
  /** Each model's view of the batch. */
  readonly batches: ModelBatch[];
  /** Resolves when the previous batch no longer needs these buffers. */
  free: Promise<unknown> = Promise.resolve();
  /** The decisions about columns that the rows were read with. */
  decisions: InferredColumn[] | undefined;
  private readonly parses: SharedParse[];
  private readonly parseOf: SharedParse[];

  constructor(
    private readonly specs: ModelSpec[],
    decoders: Decoders,
  ) {
    const keys = specs.map((spec) => (specs.length > 1 ? parseKey(spec) : ''));
    const distinct = [...new Set(keys)];
    this.parses = distinct.map((key) => {
      const widest = specs
        .filter((_, model) => keys[model] === key)
        .reduce((a, b) => (capacityOf(b) < capacityOf(a) ? b : a));
      const gaps = { rejected: [], filtered: [] };
      return {
        parser: new Parser(widest, 'learn', decoders),
        batches: [],
        values: new Float32Array(0),
        gaps,
        keys: [],
      };
    });
    this.parseOf = keys.map((key) => this.parses[distinct.indexOf(key)]);
    this.batches = specs.map((spec, model) => createBatch(spec, this.parseOf[model].parser.encoder.rows));
    for (const [model, modelBatch] of this.batches.entries()) this.parseOf[model].batches.push(modelBatch);
  }

  /** Says which models learn in lanes. Call this only while no batch is in the workspace. */
  useLanes(lanes: boolean[]): void {
    for (const [model, old] of this.batches.entries()) {
      if (lanes[model] === Boolean(old.blend)) continue;
      const { batches } = this.parseOf[model];
      this.batches[model] = createBatch(this.specs[model], old.rows, lanes[model]);
      batches[batches.indexOf(old)] = this.batches[model];
    }
  }

  get encoder(): Parser['encoder'] {
    return this.parses[0].parser.encoder;
  }

  /** The keys by model and then by shard. Models that share a parse share the same array object. */
  get keys(): Int32Array[][] {
    return this.parseOf.map(({ keys }) => keys);
  }

  useDecisions(decisions: InferredColumn[]): void {
    if (decisions === this.decisions) return;
    this.decisions = decisions;
    for (const { parser } of this.parses) parser.encoder.startReview(decisions);
  }

  /** Reads as many records from `first` on as every model has room for, and finds their keys. */
  read(
    batch: Batch,
    first: number,
    shardCount: number,
    sampling: Sampling | undefined,
    scoresAll: boolean,
  ): SampledRows {
    const { rows } = this.encoder;
    for (let records = batch; ; ) {
      for (const { parser } of this.parses) parser.encoder.catalog.rowsUnderReview.clear();
      const outputs = this.parses.map(({ parser }) => parser.parse(records, first));
      const isUnderReview = this.parses.some(({ parser }) => parser.encoder.catalog.rowsUnderReview.size > 0);
      const [main] = outputs;
      let next = Math.min(...outputs.map((parsed) => parsed.next));
      if (outputs.every((parsed) => parsed.next === next)) {
        const leftOut = sampling ? sampleNegatives(batch, rows, sampling) : [];
        if (!scoresAll && leftOut.length > 0) removeRows(rows, leftOut);
        for (const [index, shared] of this.parses.entries()) this.begin(shared, outputs[index], main, shardCount);
        if (this.batches.length === 1 || next - first <= 1 || this.largestPushBytes() <= MAX_PART_BYTES)
          return { ...main, leftOut: leftOut.length, onlyScored: scoresAll ? leftOut : [], isUnderReview };
        next = first + ((next - first) >> 1);
      }
      records = { ...batch, count: next };
    }
  }

  /**
   * Loads a model's weights, and restores its rows as parsed. This overwrites the rows of any model that shares them.
   */
  activate(model: number, weights: Float32Array[]): ModelBatch {
    const modelBatch = this.batches[model];
    const { hasValues, values } = this.parseOf[model];
    if (hasValues) modelBatch.rows.values.set(values.subarray(0, modelBatch.rows.size));
    for (const [shard, pulled] of weights.entries()) modelBatch.receive(shard, pulled);
    return modelBatch;
  }

  /** Lets every model run more than once on the current rows. Call it before the first run. */
  keepValues(): void {
    for (const shared of this.parses) keepValuesOf(shared);
  }

  /** Aligns a model's scores with the rows of the first model. A row that this model is missing gets the label NaN. */
  aligned(model: number, scores: Float32Array): Float32Array {
    const { rows } = this.batches[model];
    const main = this.encoder.rows;
    if (rows.count === main.count) return scores;
    const spread = new Float32Array(SCORE_WIDTH * main.count);
    for (let at = 1; at < spread.length; at += SCORE_WIDTH) spread[at] = Number.NaN;
    pair(rows, main, (row, mainRow) =>
      spread.set(scores.subarray(SCORE_WIDTH * row, SCORE_WIDTH * (row + 1)), SCORE_WIDTH * mainRow),
    );
    return spread;
  }

  gapsOf(model: number): SharedParse['gaps'] {
    return this.parseOf[model].gaps;
  }

  /** Restores the label of negative rows that were only scored. */
  relabel(onlyScored: number[]): void {
    const main = this.encoder.rows;
    for (const row of onlyScored) main.labels[row] = 0;
    if (onlyScored.length > 0) this.conformParses();
  }

  /** Call it after changing the first model's labels or weights, or removing some of its rows. */
  conformParses(): void {
    for (const { batches } of this.parses.slice(1)) conform(batches[0].rows, this.encoder.rows);
  }

  private begin(shared: SharedParse, own: ParseResult, main: ParseResult, shardCount: number): void {
    const [leader, ...others] = shared.batches;
    const { rows } = leader;
    shared.gaps = own;
    if (own !== main) {
      conform(rows, this.encoder.rows);
      const known = new Set([...main.rejected.map(({ record }) => record), ...main.filtered]);
      const rejected = [...main.rejected, ...own.rejected.filter(({ record }) => !known.has(record))];
      shared.gaps = { rejected, filtered: [...main.filtered, ...own.filtered.filter((record) => !known.has(record))] };
    }
    leader.begin(shardCount);
    shared.keys = Array.from({ length: shardCount }, (_, shard) => leader.viewKeys(shard));
    shared.hasValues = false;
    if (others.length === 0) return;
    for (const modelBatch of others) modelBatch.follow(leader);
    keepValuesOf(shared);
  }

  private largestPushBytes(): number {
    const { keys } = this;
    const bytesFor = (shard: number): number =>
      this.batches.reduce((sum, { width }, model) => sum + 2 * keys[model][shard].length * (width + 3), 0);
    return Math.max(...keys[0].map((_, shard) => bytesFor(shard)));
  }
}
