import type { Bytes } from '../../../base/bytes.js';
import { quote } from '../../../base/errors.js';
import { envelopeKeptByNames } from '../../../records/envelopes/kept.js';
import { deriving } from '../../../records/expressions/deriving-sink.js';
import { foldName } from '../../../records/features/column-names.js';
import { Column } from '../../../records/features/columns.js';
import { NON_FINITE, parseNumber } from '../../../records/features/numbers.js';
import type { RecordSink } from '../../../records/features/sink.js';
import { RATING_COLUMN_NAMES } from '../../../records/formats/ratings.js';
import { type Decoders, derivingPurpose, type ParseResult, type Records } from '../../../records/parser.js';
import { RecordReader } from '../../../records/record-reader.js';
import { malformed, Rejection } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { MAX_ID_BYTES } from '../id-table.js';

const MAX_RATING = 1e12;

/** When several columns could supply a field, the one with the higher priority wins. */
const UNSET = 0;
const USUAL_NAME = 1;
const DECLARED_NAME = 2;

/** One field of the current record. Its text is the first `length` bytes of `data`. */
class RatingField {
  readonly data = Buffer.alloc(MAX_ID_BYTES);
  length = 0;
  /** The priority of the column that supplied the text. */
  priority = UNSET;

  constructor(
    readonly name: string | undefined,
    readonly usual?: RegExp,
  ) {}

  get isSet(): boolean {
    return this.priority !== UNSET;
  }

  get text(): string {
    return this.data.toString('utf8', 0, this.length);
  }
}

class RatingColumn extends Column {
  field: RatingField | undefined = undefined;
  priority = UNSET;
}

/** Reads a user, an item and a rating from each record, in any format that names its values. */
export class RatingReader implements RecordSink {
  readonly user: RatingField;
  readonly item: RatingField;
  /** The column that `input.id` names. */
  readonly tag: RatingField;
  value = 0;
  /** When predicting, the current record's unused columns that the first training records did not have. */
  readonly newColumns = new Set<string>();
  private readonly firstColumns: Set<string>;
  private readonly rating: RatingField;
  private readonly fields: RatingField[];
  private readonly reader: RecordReader;

  constructor(
    spec: ModelSpec,
    private readonly purpose: 'learn' | 'predict',
    decoders: Decoders = {},
  ) {
    const { declared, limits, columns } = spec;
    const [user, item] = declared.categorical;
    this.firstColumns = new Set(columns.map(({ name }) => foldName(name)));
    this.user = new RatingField(user, RATING_COLUMN_NAMES.user);
    this.item = new RatingField(item, RATING_COLUMN_NAMES.item);
    this.rating = new RatingField(declared.label, RATING_COLUMN_NAMES.rating);
    this.tag = new RatingField(declared.id);
    this.fields = [this.user, this.item, ...(purpose === 'learn' ? [this.rating] : [this.tag])];
    const sink = deriving(this, spec, derivingPurpose(purpose, decoders));
    this.reader = new RecordReader(sink, limits, { ...decoders, keptEnvelope: envelopeKeptByNames([user, item]) });
  }

  /** Calls `onRating` for each valid record. The fields hold that record's values during the call. */
  read(records: Records, onRating: (record: number) => void): Omit<ParseResult, 'next'> {
    const { reader, user, item, rating, tag } = this;
    const parsed: Omit<ParseResult, 'next'> = { rejected: [], filtered: [] };
    reader.open(records);
    for (let record = 0; record < records.count; record++) {
      try {
        user.priority = UNSET;
        item.priority = UNSET;
        rating.priority = UNSET;
        tag.priority = UNSET;
        if (this.newColumns.size > 0) this.newColumns.clear();
        const status = reader.read(record);
        if (status === 'filtered') parsed.filtered.push(record);
        if (status !== 'row') continue;
        this.check();
        onRating(record);
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        parsed.rejected.push({ record, reason: error.reason, message: error.message });
      }
    }
    return parsed;
  }

  column(name: string): Column {
    const column = new RatingColumn(name, name);
    const own = this.fields.find((field) => field.name !== undefined && foldName(field.name) === foldName(name));
    column.field = own ?? this.fields.find(({ usual }) => usual?.test(name.trim()));
    column.priority = own ? DECLARED_NAME : USUAL_NAME;
    if (!column.field) column.role = 'ignored';
    column.isNew = this.purpose === 'predict' && !column.field && !this.firstColumns.has(foldName(name));
    return column;
  }

  namespace(name: string): Column {
    return this.column(name);
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    const { field, priority } = column as RatingColumn;
    if (column.isNew) this.newColumns.add(column.name);
    if (!field || priority < field.priority || start === end) return;
    if (priority === field.priority)
      throw malformed(`column ${quote(column.name)} gives a second value; send one user, item and rating a record`);
    if (end - start > MAX_ID_BYTES)
      throw new Rejection('too_large', `column ${quote(column.name)} has more than ${MAX_ID_BYTES} bytes; shorten it`);
    field.priority = priority;
    field.length = end - start;
    const { data } = bytes;
    for (let at = start; at < end; at++) field.data[at - start] = data[at];
    if (field === this.rating) this.value = parseNumber(bytes, start, end);
  }

  feature(): void {}
  label(): void {}
  weight(): void {}
  id(): void {}
  offset(): void {}

  private check(): void {
    const { user, item, rating } = this;
    if (!user.isSet && !item.isSet && this.newColumns.size > 0) {
      const unknown = [...this.newColumns].slice(0, 5).map(quote).join(', ');
      const wanted = `${quote(user.name ?? '')} and ${quote(item.name ?? '')}`;
      throw malformed(`the model knows none of its fields: ${unknown}. Give ${wanted}`);
    }
    if (!user.isSet || !item.isSet) {
      const missing = user.isSet ? item : user;
      throw malformed(`column ${quote(missing.name ?? '')} has no id; give a user and an item`);
    }
    if (this.purpose === 'predict') return;
    if (!rating.isSet) throw new Rejection('label', `column ${quote(rating.name ?? '')} has no rating; give one`);
    if (Math.abs(this.value) <= MAX_RATING) return;
    throw new Rejection(
      NON_FINITE.test(rating.text) ? 'non_finite' : 'label',
      `the rating ${quote(rating.text)} is not a number within ±${MAX_RATING.toExponential()}; check the label column`,
    );
  }
}
