import { isEarly } from './early-labels.js';
import { type DerivingPurpose, deriving } from './expressions/deriving-sink.js';
import { ExternalLabel, externalLabelRejection, labelOfSum } from './external-labels.js';
import { foldName } from './features/column-names.js';
import { declaredRole } from './features/columns.js';
import { Encoder, type EncodingPurpose } from './features/encoder.js';
import { defaultMissingTokens } from './features/missing.js';
import type { Rows } from './features/rows.js';
import type { LeafEncoder } from './model-input.js';
import { leafFeaturesOf, modelInputOf } from './model-input.js';
import { type Decoders, type ReadStatus, RecordReader, type Records } from './record-reader.js';
import { type Reason, Rejection } from './rejection.js';
import type { ModelSpec } from './spec.js';

export type { Decoders, Records };

export interface Rejected {
  record: number;
  reason: Reason;
  message: string;
}

export interface ParseResult {
  /** The index of the first record that was not read. */
  next: number;
  rejected: Rejected[];
  /** Indices of the records that the filter or the user's module dropped. */
  filtered: number[];
}

export const derivingPurpose = (purpose: EncodingPurpose, { filtersPredictions }: Decoders): DerivingPurpose =>
  purpose === 'predict' && filtersPredictions ? 'scoreFiles' : purpose;

/** Returns whether the encoder remembers a column's cell beyond its row: as a new column, or as a new class. */
function leavesTraceIn({ columns, declared, loss, classes }: ModelSpec): (name: string) => boolean {
  let known: Set<string> | undefined;
  return (name) => {
    const role = declaredRole(declared, name);
    if (role === 'label') return loss === 'softmax' && !classes;
    known ??= new Set(columns.map((column) => foldName(column.name)));
    return role === undefined && !known.has(foldName(name));
  };
}

/** Turns records into rows of hashed features. Training and prediction both use it, so they cannot disagree. */
export class Parser {
  readonly encoder: Encoder;
  private readonly reader: RecordReader;
  private readonly loss: ModelSpec['loss'];
  private readonly capacity: number;
  /** With `model.leaves`, a fitted model supplies features. Each record is then also parsed with that model's spec. */
  private readonly leafModel: { parser: Parser; leaves: LeafEncoder } | undefined;

  /**
   * If `names` is given, it receives each feature's name. That disables the scanner. `computedBy` is the spec whose
   * expressions apply, for a caller that encodes some of a model's columns in its own way.
   */
  constructor(spec: ModelSpec, purpose: EncodingPurpose, decoders: Decoders = {}, names?: string[], computedBy = spec) {
    this.loss = spec.loss;
    this.capacity = modelInputOf(spec.type).rowCapacity?.(spec) ?? Infinity;
    const features = Math.min(spec.limits.features, this.capacity - 1);
    this.encoder = new Encoder({ ...spec, limits: { ...spec.limits, features } }, purpose, names);
    const sink = deriving(this.encoder, computedBy, derivingPurpose(purpose, decoders), {
      waitsForFilter: leavesTraceIn(spec),
    });
    this.reader = new RecordReader(sink, spec.limits, decoders, spec);
    this.leafModel = spec.leaves && {
      parser: new Parser(leafModelSpec(spec.leaves, spec), 'predict', {
        decode: decoders.decode?.bind(decoders),
      }),
      leaves: leafFeaturesOf(spec.leaves).createEncoder(spec.leaves, names),
    };
  }

  /** Reads records from `first` on into `encoder.rows`, as many as fit. */
  parse(records: Records, first = 0): ParseResult {
    const { encoder, reader, leafModel } = this;
    const parsed: ParseResult = { next: first, rejected: [], filtered: [] };
    // In VW text, a line without a label is valid: it is scored and not learned.
    const { labels } = records;
    const needsLabel = records.layout.format !== 'vw' && !labels;
    encoder.rows.clear();
    encoder.rowsWithNewColumns = [];
    if (encoder.needsNewReader) reader.forgetLayout();
    encoder.needsNewReader = false;
    reader.open(records);
    leafModel?.parser.reader.open(records);
    let record = first;
    for (; ; record++) {
      encoder.begin();
      if (!leafModel && !labels) record = reader.scanAhead(record);
      if (record >= records.count || encoder.rows.isFull || !this.fits(encoder.rows.count)) break;
      try {
        encoder.begin();
        const status = labels
          ? this.readWithExternalLabel(record, labels[record], records.labelValues?.[record])
          : reader.read(record);
        if (records.labelWeights) encoder.rows.weights[encoder.rows.count] *= records.labelWeights[record];
        if (status === 'row' && leafModel) leafModel.leaves.add(leafModel.parser.readSingleRow(record), encoder.rows);
        if (status === 'row') encoder.finish(record, needsLabel);
        else if (status === 'filtered' && !isEarly(records.early, record)) parsed.filtered.push(record);
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        if (!isEarly(records.early, record))
          parsed.rejected.push({ record, reason: error.reason, message: error.message });
      }
    }
    encoder.begin();
    parsed.next = record;
    return this.fits(encoder.rows.count) ? parsed : this.truncateToCapacity(parsed);
  }

  /** Parses the record first, so that a malformed one is rejected as malformed and not for its missing key. */
  private readWithExternalLabel(record: number, label: number, sum: number | undefined): ReadStatus {
    if (label === ExternalLabel.heartbeat) return 'filtered';
    const status = this.reader.read(record);
    if (status === 'row' && label === ExternalLabel.dropped) return 'filtered';
    if (status === 'row' && label > ExternalLabel.positive) throw externalLabelRejection(label);
    const { labels, count } = this.encoder.rows;
    labels[count] = sum === undefined ? label : labelOfSum(sum, this.loss);
    return status;
  }

  private readSingleRow(record: number): Rows {
    const { encoder, reader } = this;
    encoder.rows.clear();
    encoder.rowsWithNewColumns = [];
    encoder.begin();
    reader.read(record);
    encoder.finish(record, false);
    return encoder.rows;
  }

  private fits(count: number): boolean {
    return Math.max(count, this.encoder.rows.starts[count]) <= this.capacity;
  }

  /** Drops the rows beyond the model's capacity. The next call parses their records again. */
  private truncateToCapacity({ rejected, filtered }: ParseResult): ParseResult {
    const { rows } = this.encoder;
    let { count } = rows;
    while (!this.fits(count)) count--;
    const next = rows.records[count];
    rows.truncate(count);
    return {
      next,
      rejected: rejected.filter(({ record }) => record < next),
      filtered: filtered.filter((record) => record < next),
    };
  }
}

/**
 * Returns the spec for parsing as the leaf model does. It adds the pipeline's limits, `missing` and `dayFirst`, because
 * the messages of rejected records tell users to change those settings.
 */
function leafModelSpec(leafModel: ModelSpec, { declared, limits }: ModelSpec): ModelSpec {
  const { missing: own, dayFirst = declared.dayFirst } = leafModel.declared;
  const missing = declared.missing ? [...(own ?? defaultMissingTokens(leafModel)), ...declared.missing] : own;
  return { ...leafModel, limits, declared: { ...leafModel.declared, missing, dayFirst } };
}
