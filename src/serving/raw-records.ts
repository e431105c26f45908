import { messageOf, quote } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { within } from '../base/waiting.js';
import type { LoadedDecoders } from '../records/decoders.js';
import { outermostOf } from '../records/features/later-columns.js';
import { malformed, Rejection } from '../records/rejection.js';
import type { InputConfig } from '../records/settings.js';
import { isDelimitedFormat, isSparseFormat, type ModelSpec } from '../records/spec.js';
import { isObject, objectJoiner, type Query } from './instances.js';
import { isNull, membersOf } from './json-spans.js';
import { knownFieldsOf } from './known-fields.js';
import { lateRefusal, Refusal } from './refusal.js';

/** Decodes a raw record to the JSON that training would see, or returns the Refusal of that record. */
export function decodeRecord(
  record: Buffer,
  decode: NonNullable<LoadedDecoders['decode']>,
  spec: ModelSpec | undefined,
): Buffer | Refusal {
  try {
    const text = decode(record, spec);
    return text === undefined ? new Refusal('invalid', 'input.module dropped the record.') : Buffer.from(text);
  } catch (error) {
    if (error instanceof Rejection) return new Refusal('invalid', `${error.message}.`);
    throw error;
  }
}

const formatOf = (spec: ModelSpec): string => (spec.feed ?? spec.layout).format;

/**
 * Given a record of the wrong kind, `input.module` often returns one with no values, which would be scored as an empty
 * record. An empty result is accepted only if the raw record has no keys other than those seen in training.
 */
function decodedToNothing(raw: Buffer, decoded: Buffer, spec: ModelSpec): boolean {
  if (!isObject(decoded)) return false;
  const known = knownFieldsOf(spec);
  const filled = membersOf(decoded, 'record').filter(({ value }) => !isNull(value));
  if (filled.some(({ name }) => known.hasTopLevel(name) || !known.knows(name))) return false;
  return !isObject(raw) || keysOf(raw).some((key) => !spec.rawFields?.includes(key));
}

/** Returns a decoder that also rejects records of the wrong kind. Training notices those by their missing label. */
export function decodeForScoring(
  { decode, format }: LoadedDecoders,
  spec: ModelSpec | undefined,
): LoadedDecoders['decode'] {
  if (!decode || !spec || format !== 'module') return decode;
  return (record) => {
    const text = decode(record, spec);
    if (text === undefined || !decodedToNothing(record, Buffer.from(text), spec)) return text;
    const excerpt = quote(record.toString('utf8', 0, 100));
    throw malformed(`input.module finds no field of the model in ${excerpt}; send a record as it is in training`);
  };
}

/** A record to decode. The context has no index. */
interface RawInstance {
  bytes: Buffer;
  index?: number;
}

/**
 * Decodes the raw records of a request, which are in the form that they have on the topic. Only this process's `input`
 * settings choose the decoder, so a model file can never cause code to run.
 */
export class RawRecordDecoder {
  private readonly canDecode: boolean;
  private loading: Promise<LoadedDecoders> | undefined;

  constructor(
    private readonly input: InputConfig | undefined,
    private readonly log: Log,
  ) {
    this.canDecode = Boolean(input?.module || input?.schema || input?.registry);
  }

  /** Returns false for an ordinary request, which can then skip `decode`. */
  mayApply({ form, binary }: Query, spec: ModelSpec): boolean {
    return binary !== undefined || form === 'raw' || (form === undefined && formatOf(spec) === 'module');
  }

  /** Returns the query with each raw record replaced by its JSON. */
  async decode(given: Query, spec: ModelSpec, deadline: number): Promise<Query> {
    const query = this.withRawObjectsJoined(given, spec);
    const raws: RawInstance[] = query.records.map((bytes, index) => ({ bytes, index }));
    if (query.context) raws.push({ bytes: query.context });
    const wanted = raws.filter(({ bytes }) => this.isRaw(bytes, query, spec));
    if (wanted.length === 0) return given;
    const decoders = await this.decoders();
    if (!decoders?.decode) {
      // For a model that reads text, raw records need no decoding.
      if (!['module', 'avro', 'protobuf'].includes(formatOf(spec))) return given;
      const setting = formatOf(spec) === 'module' ? 'input.module' : 'input.schema or input.registry';
      const problem = `it is a raw record, and nothing here decodes one. Set ${setting} as in training`;
      throw refusalOf(query, wanted[0], `${problem}, or send the decoded object.`);
    }
    await this.fetchSchemas(decoders, wanted, deadline);
    const decoded: Query = { ...query, records: [...query.records] };
    // With a context, a record may legitimately have no values of its own.
    const decode = (query.context ? undefined : decodeForScoring(decoders, spec)) ?? decoders.decode;
    for (const raw of wanted) {
      const result = decodeRecord(raw.bytes, decode, spec);
      if (result instanceof Refusal) throw refusalOf(query, raw, result.message);
      if (raw.index === undefined) decoded.context = result;
      else decoded.records[raw.index] = result;
    }
    return decoded;
  }

  /** If raw records are JSON, the context and a candidate are two parts of one record, and `input.module` needs both. */
  private withRawObjectsJoined(query: Query, spec: ModelSpec): Query {
    const { context, records, noun, form, binary } = query;
    if (!context || binary || !(spec.rawFields || form === 'raw') || ![context, ...records].every(isObject))
      return query;
    const join = objectJoiner(context);
    const joined = records.map((record, index) => Buffer.concat(join(record, `${noun}[${index}]`)));
    return { ...query, context: undefined, records: joined };
  }

  private isRaw(record: Buffer, { form, binary }: Query, spec: ModelSpec): boolean {
    if (binary?.has(record)) return true;
    if (form !== undefined) return form === 'raw';
    if (formatOf(spec) !== 'module') return false;
    if (isObject(record)) return this.isRawObject(record, spec);
    // Without a decoder, a model that was first learned from a table or from sparse text still accepts such lines.
    return this.canDecode || !(isDelimitedFormat(spec.layout.format) || isSparseFormat(spec.layout.format));
  }

  /** Compares the number of keys that only raw records have with the number that only decoded records have. */
  private isRawObject(record: Buffer, spec: ModelSpec): boolean {
    const { rawFields } = spec;
    if (!rawFields) return false;
    const known = knownFieldsOf(spec);
    const keys = keysOf(record);
    const onlyRaw = keys.filter(
      (key) => rawFields.includes(key) && !known.hasTopLevel(key) && !known.knows(key),
    ).length;
    const onlyDecoded = keys.filter((key) => !rawFields.includes(key) && known.hasTopLevel(key)).length;
    if (onlyRaw !== onlyDecoded) return onlyRaw > onlyDecoded;
    // If the record has only keys that both forms share, it is assumed to be raw.
    return onlyDecoded === 0 && keys.some((key) => rawFields.includes(key));
  }

  /** Loads the decoders on first use, so a server that gets no raw record needs neither their files nor registry secrets. */
  private async decoders(): Promise<LoadedDecoders | undefined> {
    const { input, log } = this;
    if (!input || !this.canDecode) return undefined;
    this.loading ??= import('../records/decoders.js').then(({ loadRequestDecoders }) =>
      loadRequestDecoders(input, log),
    );
    try {
      return await this.loading;
    } catch (error) {
      throw new Refusal('unavailable', `Raw records cannot be decoded here. ${messageOf(error)}`);
    }
  }

  private async fetchSchemas({ prepare }: LoadedDecoders, raws: RawInstance[], deadline: number): Promise<void> {
    if (!prepare) return;
    const bytes = Buffer.concat(raws.map((raw) => raw.bytes));
    const starts = new Int32Array(raws.length);
    const ends = new Int32Array(raws.length);
    for (const [index, raw] of raws.entries()) {
      starts[index] = ends[index - 1] ?? 0;
      ends[index] = starts[index] + raw.bytes.length;
    }
    const fetching = prepare({ layout: { format: 'avro' }, bytes, count: raws.length, starts, ends }).then(
      () => true,
      (error: unknown) => {
        throw new Refusal('unavailable', `The record's schema cannot be fetched: ${messageOf(error)}`);
      },
    );
    const isFetched = await (Number.isFinite(deadline) ? within(deadline - performance.now(), fetching) : fetching);
    if (!isFetched) throw lateRefusal();
  }
}

/** Returns an object's top-level keys. Invalid JSON has none, and is left for the parser to reject with the reason. */
function keysOf(record: Buffer): string[] {
  try {
    return membersOf(record, 'record').map(({ name }) => outermostOf(name) || name);
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

function refusalOf({ noun }: Query, { index }: RawInstance, problem: string): Refusal {
  if (index === undefined) return new Refusal('invalid', `context: ${problem}`, undefined, 'context');
  return new Refusal('invalid', `${noun}[${index}]: ${problem}`, index);
}
