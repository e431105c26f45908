import { quote } from '../base/errors.js';
import { nearestTo } from '../base/suggest.js';
import { envelopeKeptBy } from '../records/envelopes/kept.js';
import { Definitions, rawColumnsOf, rawColumnsRead } from '../records/expressions/definitions.js';
import { featureInputsOf } from '../records/expressions/label-inputs.js';
import { foldName } from '../records/features/column-names.js';
import { declaredRole, listedColumns } from '../records/features/columns.js';
import { MAP_KEYS, outermostOf, TOP_LEVEL_MAP_KEYS } from '../records/features/later-columns.js';
import { FieldNames } from '../records/field-names.js';
import type { Decoders, Records } from '../records/parser.js';
import { RecordReader } from '../records/record-reader.js';
import { Rejection } from '../records/rejection.js';
import { isSparseFormat, type Layout, type ModelSpec } from '../records/spec.js';

/** The numbers of unknown and of known fields that a message lists at most. */
const MAX_UNKNOWN_LISTED = 10;
const MAX_KNOWN_LISTED = 20;
/** The search for a similar name is bounded, since every record of a topic may be wrong. */
const MAX_COMPARED = 100;

function listOf(names: string[], most: number): string {
  const listed = names.slice(0, most).map(quote).join(', ');
  return names.length > most ? `${listed} and ${names.length - most} more` : listed;
}

/** Returns the dotted names of one record's fields. */
export function fieldsOf(records: Records, record: number, spec: ModelSpec, { decode }: Decoders): string[] {
  const sink = new FieldNames();
  const reader = new RecordReader(sink, spec.limits, { decode, keptEnvelope: envelopeKeptBy(spec) });
  reader.open(records);
  try {
    reader.read(record);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
  }
  return sink.names;
}

/** Which fields of a request one version of a model knows. For sparse text, the fields are the namespaces. */
export class KnownFields {
  /** The columns that give features, by their folded names. The label, the id and ignored columns are not among them. */
  private readonly features = new Map<string, string>();
  /** The id and the ignored columns. */
  private readonly unlearned = new Set<string>();
  /** Every column that the model has seen. */
  private readonly columns = new Set<string>();
  /** For each top-level object, how many of the columns that give features are nested in it. */
  private readonly objects = new Map<string, number>();
  private readonly isTopLevelMap: boolean;
  private lastRejection = { listed: '', message: '' };

  constructor(private readonly spec: ModelSpec) {
    this.addColumnsOf(spec);
    if (spec.leaves) this.addColumnsOf(spec.leaves);
    for (const name of this.features.keys()) {
      const outermost = outermostOf(name);
      if (outermost) this.objects.set(outermost, (this.objects.get(outermost) ?? 0) + 1);
    }
    this.isTopLevelMap = (spec.laterColumns ?? []).filter((name) => !outermostOf(name)).length >= TOP_LEVEL_MAP_KEYS;
  }

  /** Whether the model has seen this column, or the column is a new key of an object that acts as a map. */
  knows(name: string): boolean {
    const folded = foldName(name);
    if (this.columns.has(folded)) return true;
    const outermost = outermostOf(folded);
    return outermost ? (this.objects.get(outermost) ?? 0) >= MAP_KEYS : this.isTopLevelMap;
  }

  /**
   * Whether a record with these fields is of the kind that the model scores. A label is no evidence, as any data set has
   * one. An id or an ignored column is evidence, unless the record also has the features wrapped in an extra object.
   */
  recognises(fields: string[]): boolean {
    if (fields.some((name) => this.yieldsFeatures(name))) return true;
    return fields.some((name) => this.unlearned.has(foldName(name))) && !fields.some((name) => this.isWrapped(name));
  }

  /** Whether a top-level key is a column that gives features, or an object that holds some. */
  hasTopLevel(key: string): boolean {
    const folded = foldName(key);
    return this.features.has(folded) || this.objects.has(folded);
  }

  /** Explains why a record with only these fields cannot be scored. The last message is cached, as records repeat. */
  rejectionMessage(unknown: string[]): string {
    const listed = listOf(unknown, MAX_UNKNOWN_LISTED);
    if (listed !== this.lastRejection.listed) {
      const noun = isSparseFormat(this.format) ? 'namespaces' : 'fields';
      const message = `the model knows none of its ${noun}: ${listed}. ${this.remedyFor(unknown.slice(0, MAX_UNKNOWN_LISTED))}`;
      this.lastRejection = { listed, message };
    }
    return this.lastRejection.message;
  }

  /** A new key in a known object counts, as that object may be a small map. */
  private yieldsFeatures(name: string): boolean {
    const folded = foldName(name);
    if (this.features.has(folded)) return true;
    const outermost = outermostOf(folded);
    return outermost ? this.objects.has(outermost) : this.isTopLevelMap && !this.columns.has(folded);
  }

  private isWrapped(name: string): boolean {
    const outermost = outermostOf(name);
    return outermost !== '' && this.features.has(foldName(name.slice(outermost.length + 1)));
  }

  private remedyFor(unknown: string[]): string {
    const choices = [...this.features.values()];
    const wrapped = unknown.find((name) => this.isWrapped(name));
    const compared = choices.slice(0, MAX_COMPARED);
    const nearest = unknown.map((name) => nearestTo(name, compared)).find((name) => name !== undefined);
    const sentences: string[] = [];
    if (wrapped) sentences.push(`Send what is inside ${quote(outermostOf(wrapped))} as the record.`);
    else if (nearest !== undefined) sentences.push(`Did you mean ${quote(nearest)}?`);
    if (this.format === 'module') sentences.push('To have input.module decode a record, add "form": "raw".');
    sentences.push(`It knows ${listOf(choices, MAX_KNOWN_LISTED) || 'no column yet'}`);
    return sentences.join(' ');
  }

  private get format(): Layout['format'] {
    return (this.spec.feed ?? this.spec.layout).format;
  }

  private addColumnsOf(spec: ModelSpec): void {
    const computed = new Definitions(spec);
    const inferred = rawColumnsOf(spec).map(({ name, kind }) => ({ name, isIgnored: kind === 'ignored' }));
    const others = [...listedColumns(spec.declared), ...(spec.laterColumns ?? [])];
    const fold = isSparseFormat(spec.layout.format) ? String : foldName;
    for (const { name, isIgnored } of [...inferred, ...others.map((name) => ({ name, isIgnored: false }))]) {
      // A caller cannot set a computed column.
      if (computed.named(name)) continue;
      const folded = foldName(name);
      const role = declaredRole(spec.declared, name, fold) ?? (isIgnored ? 'ignored' : 'auto');
      const yieldsFeatures = !['ignored', 'label', 'weight', 'id'].includes(role);
      if (yieldsFeatures && !this.features.has(folded)) this.features.set(folded, name);
      if (role === 'id' || role === 'ignored') this.unlearned.add(folded);
      this.columns.add(folded);
    }
    for (const name of featureInputsOf(spec)) this.features.set(foldName(name), name);
    for (const name of rawColumnsRead(spec)) this.columns.add(foldName(name));
  }
}

const bySpec = new WeakMap<ModelSpec, KnownFields>();

/** Builds the index on first use. Requests with only the usual fields never need it. */
export function knownFieldsOf(spec: ModelSpec): KnownFields {
  const known = bySpec.get(spec) ?? new KnownFields(spec);
  bySpec.set(spec, known);
  return known;
}
