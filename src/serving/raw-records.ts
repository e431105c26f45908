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

/** The JSON that training would make of a record, or the reason why there is none. */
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
 * A module that is given the wrong thing often returns a record with nothing in it, which would be scored as an empty one.
 * That is right only where the raw record has the usual keys and no other.
 */
function cameToNothing(raw: Buffer, decoded: Buffer, spec: ModelSpec): boolean {
  if (!isObject(decoded)) return false;
  const known = knownFieldsOf(spec);
  const filled = membersOf(decoded, 'record').filter(({ value }) => !isNull(value));
  if (filled.some(({ name }) => known.hasTopLevel(name) || !known.knows(name))) return false;
  return !isObject(raw) || keysOf(raw).some((key) => !spec.rawFields?.includes(key));
}

/** How whole records are decoded for scoring. In training, a missing label would have shown that one is of the wrong kind. */
export function decodeForScoring(
  { decode, format }: LoadedDecoders,
  spec: ModelSpec | undefined,
): LoadedDecoders['decode'] {
  if (!decode || !spec || format !== 'module') return decode;
  return (record) => {
    const text = decode(record, spec);
    if (text === undefined || !cameToNothing(record, Buffer.from(text), spec)) return text;
    const excerpt = quote(record.toString('utf8', 0, 100));
    throw malformed(`input.module finds no field of the model in ${excerpt}; send a record as it is in training`);
  };
}

/** A record to decode, which is the context if it has no index. */
interface Raw {
  bytes: Buffer;
  index?: number;
}

/**
 * Decodes those records of a request that are as they were on the topic. It goes by this process's `input` settings alone:
 * a model file names no code, and none is run on its word.
 */
export class RawRecords {
  private readonly canDecode: boolean;
  private loading: Promise<LoadedDecoders> | undefined;

  constructor(
    private readonly input: InputConfig | undefined,
    private readonly log: Log,
  ) {
    this.canDecode = Boolean(input?.module || input?.schema || input?.registry);
  }

  /** False for the usual request, which then costs nothing here. */
  mayApply({ form, binary }: Query, spec: ModelSpec): boolean {
    return binary !== undefined || form === 'raw' || (form === undefined && formatOf(spec) === 'module');
  }

  /** The same query, with JSON in the place of each raw record. */
  async decode(given: Query, spec: ModelSpec, deadline: number): Promise<Query> {
    const query = this.withRawObjectsJoined(given, spec);
    const raws: Raw[] = query.records.map((bytes, index) => ({ bytes, index }));
    if (query.context) raws.push({ bytes: query.context });
    const wanted = raws.filter(({ bytes }) => this.isRaw(bytes, query, spec));
    if (wanted.length === 0) return given;
    const decoders = await this.decoders();
    if (!decoders?.decode) {
      // A model that reads text has no other form than the raw one.
      if (!['module', 'avro', 'protobuf'].includes(formatOf(spec))) return given;
      const setting = formatOf(spec) === 'module' ? 'input.module' : 'input.schema or input.registry';
      const problem = `it is a raw record, and nothing here decodes one. Set ${setting} as in training`;
      throw refusalOf(query, wanted[0], `${problem}, or send the decoded object.`);
    }
    await this.fetchSchemas(decoders, wanted, deadline);
    const decoded: Query = { ...query, records: [...query.records] };
    // Beside a context, a record may well have nothing of its own.
    const decode = (query.context ? undefined : decodeForScoring(decoders, spec)) ?? decoders.decode;
    for (const raw of wanted) {
      const result = decodeRecord(raw.bytes, decode, spec);
      if (result instanceof Refusal) throw refusalOf(query, raw, result.message);
      if (raw.index === undefined) decoded.context = result;
      else decoded.records[raw.index] = result;
    }
    return decoded;
  }

  /** Where a raw record is JSON, a context and a candidate are two parts of one, and the module needs the whole. */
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
    // A model that began on a table or on sparse text takes its lines too, where no module is at hand.
    return this.canDecode || !(isDelimitedFormat(spec.layout.format) || isSparseFormat(spec.layout.format));
  }

  /** An object goes by its keys: those that only raw records have, against those that only decoded ones have. */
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
    // Keys that both forms have tell nothing, and then the record is taken to be as it is on the topic.
    return onlyDecoded === 0 && keys.some((key) => rawFields.includes(key));
  }

  /** They are loaded at the first raw record, so a server that gets none needs neither the files nor the registry's secret. */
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

  private async fetchSchemas({ prepare }: LoadedDecoders, raws: Raw[], deadline: number): Promise<void> {
    if (!prepare) return;
    const bytes = Buffer.concat(raws.map((raw) => raw.bytes));
    let end = 0;
    const ends = Int32Array.from(raws, (raw) => (end += raw.bytes.length));
    const starts = ends.map((at, index) => at - raws[index].bytes.length);
    const fetching = prepare({ layout: { format: 'avro' }, bytes, count: raws.length, starts, ends }).then(
      () => true,
      (error: unknown) => {
        throw new Refusal('unavailable', `The record's schema cannot be had: ${messageOf(error)}`);
      },
    );
    const isFetched = await (Number.isFinite(deadline) ? within(deadline - performance.now(), fetching) : fetching);
    if (!isFetched) throw lateRefusal();
  }
}

/** An object that is not valid JSON has none, and is left to the model's reader, which says what is wrong with it. */
function keysOf(record: Buffer): string[] {
  try {
    return membersOf(record, 'record').map(({ name }) => outermostOf(name) || name);
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

function refusalOf({ noun }: Query, { index }: Raw, problem: string): Refusal {
  if (index === undefined) return new Refusal('invalid', `context: ${problem}`, undefined, 'context');
  return new Refusal('invalid', `${noun}[${index}]: ${problem}`, index);
}
