import { Bytes } from '../base/bytes.js';
import { envelopeKeptBy } from '../records/envelopes/kept.js';
import { startOfJson } from '../records/envelopes/prefix.js';
import { mayBeWrapped, Unwrapper } from '../records/envelopes/unwrapper.js';
import { withoutLabel } from '../records/expressions/label-inputs.js';
import { foldName } from '../records/features/column-names.js';
import { Cells } from '../records/formats/delimited.js';
import { JSON_IN_STRING } from '../records/formats/detect.js';
import { skipSpaces, trimEnd } from '../records/formats/reader.js';
import type { Records } from '../records/parser.js';
import { Rejection } from '../records/rejection.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from '../records/spec.js';
import { eachMember, membersOf, stringOf } from './json-spans.js';
import { Refusal } from './refusal.js';

/** A request to score records, from any transport. Each record is a JSON object, or a line of the model's text format. */
export interface Query {
  records: Buffer[];
  /** The context's fields are added to each record that does not have them. */
  context?: Buffer;
  /** The name of the model that should answer; the champion by default. */
  model?: string;
  /** The request's field that held the records, for messages. Candidates are ranked as well. */
  noun: 'instances' | 'candidates';
  /** With candidates: the caller's name for this decision, and how many of them the ranking lists. */
  id?: string;
  top?: number;
  /** Whether the records are as on the topic, or as decoded. By default this is detected for each record. */
  form?: 'raw' | 'decoded';
  /** The records, and the context, that arrived as bytes. These are always treated as raw. */
  binary?: Set<Buffer>;
}

/** A record with its context. The parts are joined only when it is scored, so a queued request takes no extra memory. */
export interface PreparedInstance {
  layout: Layout;
  parts: Buffer[];
}

const JSON_LAYOUT: Layout = { format: 'json' };
const OPEN = Buffer.from('{');
const CLOSE = Buffer.from('}');
const COMMA = Buffer.from(',');
const SPACE = Buffer.from(' ');
const LF = 10;
const CR = 13;
const QUOTE = 34;
const BAR = 124;

export function isObject(record: Buffer): boolean {
  const open = skipSpaces(record, 0, record.length);
  const next = record[skipSpaces(record, open + 1, record.length)];
  return record[open] === OPEN[0] && (next === QUOTE || next === CLOSE[0]);
}

/** Whether a record is a JSON object inside a JSON string, or after the prefix of Confluent's wire format. */
function isWrappedObject(record: Buffer): boolean {
  if (record[0] === QUOTE) return JSON_IN_STRING.test(record.toString('utf8', 0, 2000));
  return startOfJson(record, 0, record.length) > 0;
}

function isSpeltAt(spelling: Buffer, data: Buffer, start: number): boolean {
  let at = 0;
  while (at < spelling.length && spelling[at] === data[start + at]) at++;
  return at === spelling.length;
}

/** Returns a function that adds the context's missing top-level fields to a record, as buffers to concatenate. */
export function objectJoiner(context: Buffer): (record: Buffer, place: string) => Buffer[] {
  const members = membersOf(context, 'context').map(({ name, whole }) => ({ name: foldName(name), whole }));
  const names = new Set(members.map(({ name }) => name));
  const opening = (kept: typeof members): Buffer =>
    Buffer.concat([OPEN, ...kept.flatMap(({ whole }) => [whole, COMMA])]);
  const wholeContext = opening(members);
  // Candidates mostly have the same keys in the same order, so a key is decoded only where it differs from the last one's.
  const keys: { spelling: Buffer; name: string; replaces: boolean }[] = [];
  return (record, place) => {
    let count = 0;
    let replaces = false;
    eachMember(record, place, (start, end) => {
      if (count === keys.length || !isSpeltAt(keys[count].spelling, record, start)) {
        const spelling = record.subarray(start, end);
        const name = foldName(stringOf(spelling, place));
        keys[count] = { spelling, name, replaces: names.has(name) };
      }
      if (keys[count].replaces) replaces = true;
      count++;
    });
    if (count === 0) return [context];
    const own = replaces ? new Set(keys.slice(0, count).map(({ name }) => name)) : undefined;
    const shared = own ? opening(members.filter(({ name }) => !own.has(name))) : wholeContext;
    return [shared, record.subarray(skipSpaces(record, 0, record.length) + 1)];
  };
}

/** Returns the result, or the Refusal that was thrown. The Refusal names the instance, or the context if there is none. */
function orRefusal<Value>(work: () => Value, instance?: number): Value | Refusal {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return new Refusal(error.code, error.message, instance, instance === undefined ? 'context' : undefined);
  }
}

/** Chooses the layout in which a model reads each record of a query, and attaches the context. */
export class InstanceReader {
  private readonly takesObjects: boolean;
  private readonly text: Layout | undefined;
  private readonly textWithoutLabel: Layout | undefined;
  private readonly cells: Cells | undefined;
  private readonly unwrapper: Unwrapper;

  constructor(readonly spec: ModelSpec) {
    const layouts = spec.feed ? [spec.feed, spec.layout] : [spec.layout];
    this.takesObjects = layouts.some(({ format }) => !isSparseFormat(format));
    this.text = layouts.find(({ format }) => isSparseFormat(format) || isDelimitedFormat(format));
    this.cells = this.text?.delimiter ? new Cells(this.text.delimiter) : undefined;
    const columns = this.text?.columns && withoutLabel(spec, this.text.columns);
    this.textWithoutLabel = this.text && columns && { ...this.text, columns };
    this.unwrapper = new Unwrapper(envelopeKeptBy(spec), spec.limits.depth);
  }

  /** Returns an instance for each record, or the Refusal of that record. */
  read({ records, context, noun }: Query): (PreparedInstance | Refusal)[] {
    const join = context && orRefusal(() => this.joiner(context));
    return records.map((record, index) => {
      if (join instanceof Refusal) return join;
      const place = `${noun}[${index}]`;
      return orRefusal(() => join?.(record, place) ?? { layout: this.layoutOf(record, place), parts: [record] }, index);
    });
  }

  private layoutOf(record: Buffer, place: string): Layout {
    const { text, textWithoutLabel } = this;
    const refuse = (problem: string): Refusal => new Refusal('invalid', `${place}: ${problem}.`);
    if (!text || isObject(record) || isWrappedObject(record)) {
      if (this.takesObjects) return JSON_LAYOUT;
      throw refuse(`this model reads ${text?.format} text; send each record as a string`);
    }
    const end = trimEnd(record, 0, record.length);
    if (end === 0) throw refuse('the record is empty');
    const cells = this.countCells(record);
    // Only a quoted cell may hold a line end.
    if (record.subarray(0, end).includes(LF) && !(cells && record.includes(QUOTE)))
      throw refuse('it has several lines; send one record in each string');
    return textWithoutLabel && cells === textWithoutLabel.columns?.length ? textWithoutLabel : text;
  }

  /** Counts the cells of a table's row. A row that cannot be split is left for the parser to reject with the reason. */
  private countCells(record: Buffer): number | undefined {
    try {
      return this.cells?.texts(new Bytes(record), 0, record.length).length;
    } catch {
      return undefined;
    }
  }

  private joiner(context: Buffer): (record: Buffer, place: string) => PreparedInstance {
    const layout = this.layoutOf(context, 'context');
    if (isDelimitedFormat(layout.format))
      throw new Refusal('invalid', 'context: rows of a table cannot be joined; send objects.');
    if (isSparseFormat(layout.format)) {
      const shared = context.subarray(0, trimEnd(context, 0, context.length));
      return (record, place) => {
        const startsWithNamespace = layout.format !== 'vw' || record[skipSpaces(record, 0, record.length)] === BAR;
        if (this.layoutOf(record, place) === layout && startsWithNamespace)
          return { layout, parts: [shared, SPACE, record] };
        throw new Refusal(
          'invalid',
          `${place}: it must continue where the context ends; in VW text, start it with "|".`,
        );
      };
    }
    const join = objectJoiner(this.unwrap(context, 'context'));
    return (record, place) => ({ layout, parts: join(this.unwrap(record, place), place) });
  }

  /** The parser opens envelopes too, but an envelope that has been joined with a context no longer is one. */
  private unwrap(record: Buffer, place: string): Buffer {
    const { unwrapper } = this;
    try {
      if (!mayBeWrapped(record, 0)) return record;
      const first = startOfJson(record, 0, record.length);
      if (unwrapper.unwrap(new Bytes(record), first, record.length) === 'plain') return record.subarray(first);
      return unwrapper.bytes.data.subarray(unwrapper.start, unwrapper.end);
    } catch (error) {
      throw error instanceof Rejection ? new Refusal('invalid', `${place}: ${error.message}.`) : error;
    }
  }
}

/** Concatenates instances of one layout into a batch for the parser. */
export function recordsOf(instances: PreparedInstance[]): Records {
  const { length: count } = instances;
  const starts = new Int32Array(count);
  const ends = new Int32Array(count);
  let size = 0;
  for (const { parts } of instances) for (const { length } of parts) size += length;
  const bytes = Buffer.allocUnsafe(size);
  for (let index = 0, at = 0; index < count; index++) {
    starts[index] = at;
    for (const part of instances[index].parts) {
      bytes.set(part, at);
      at += part.length;
    }
    // A line may arrive with its line ending, which the parser does not expect.
    let end = at;
    if (bytes[end - 1] === LF) end -= bytes[end - 2] === CR ? 2 : 1;
    ends[index] = Math.max(end, starts[index]);
  }
  return { layout: instances[0].layout, bytes, count, starts, ends };
}
