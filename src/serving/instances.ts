import { Bytes } from '../base/bytes.js';
import { foldName } from '../records/features/columns.js';
import { Cells } from '../records/formats/delimited.js';
import { skipSpaces, trimEnd } from '../records/formats/reader.js';
import type { Records } from '../records/parser.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from '../records/spec.js';
import { eachMember, membersOf, stringOf } from './json-spans.js';
import { Refusal } from './refusal.js';

/** What a caller asks, whatever brought it. Each record is a JSON object, or a line of the model's text format. */
export interface Query {
  records: Buffer[];
  /** Its fields are added to each record that lacks them. */
  context?: Buffer;
  /** The name of the model that is to answer; the champion by default. */
  model?: string;
  /** What the caller calls the records. Candidates are ranked as well. */
  noun: 'instances' | 'candidates';
  /** Whether the records are as on the topic, or as decoded. Without it, each is taken for what it looks like. */
  form?: 'raw' | 'decoded';
  /** Those of the records, or the context, that came as bytes. They are raw whatever they look like. */
  binary?: Set<Buffer>;
}

/** A record with its context. The parts are joined only when it is scored, so a waiting one takes no extra room. */
export interface Instance {
  layout: Layout;
  parts: Buffer[];
}

const JSON_LAYOUT: Layout = { format: 'json' };
const [OPEN, CLOSE, COMMA, SPACE] = [...'{}, '].map((character) => Buffer.from(character));
const LF = 10;

export function isObject(record: Buffer): boolean {
  const open = skipSpaces(record, 0, record.length);
  const next = record[skipSpaces(record, open + 1, record.length)];
  return record[open] === OPEN[0] && (next === 34 || next === CLOSE[0]);
}

function isSpeltAt(spelling: Buffer, data: Buffer, start: number): boolean {
  let at = 0;
  while (at < spelling.length && spelling[at] === data[start + at]) at++;
  return at === spelling.length;
}

/** Gives each record the top-level fields of the context that it lacks, and returns the parts of the whole. */
export function objectJoiner(context: Buffer): (record: Buffer, place: string) => Buffer[] {
  const members = membersOf(context, 'context').map(({ name, whole }) => ({ name: foldName(name), whole }));
  const names = new Set(members.map(({ name }) => name));
  const opening = (kept: typeof members): Buffer =>
    Buffer.concat([OPEN, ...kept.flatMap(({ whole }) => [whole, COMMA])]);
  const usual = opening(members);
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
      if (keys[count++].replaces) replaces = true;
    });
    if (count === 0) return [context];
    const own = replaces ? new Set(keys.slice(0, count).map(({ name }) => name)) : undefined;
    const shared = own ? opening(members.filter(({ name }) => !own.has(name))) : usual;
    return [shared, record.subarray(skipSpaces(record, 0, record.length) + 1)];
  };
}

/** The result, or the Refusal that was thrown: of one instance, or else of the context. */
function attempt<Value>(work: () => Value, instance?: number): Value | Refusal {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return new Refusal(error.code, error.message, instance, instance === undefined ? 'context' : undefined);
  }
}

/** Finds how one model reads each record that a caller sends. */
export class InstanceReader {
  private readonly takesObjects: boolean;
  private readonly text: Layout | undefined;
  private readonly textWithoutLabel: Layout | undefined;
  private readonly cells: Cells | undefined;

  constructor(readonly spec: ModelSpec) {
    const layouts = spec.feed ? [spec.feed, spec.layout] : [spec.layout];
    this.takesObjects = layouts.some(({ format }) => !isSparseFormat(format));
    this.text = layouts.find(({ format }) => isSparseFormat(format) || isDelimitedFormat(format));
    this.cells = this.text?.delimiter ? new Cells(this.text.delimiter) : undefined;
    const columns = this.text?.columns?.filter((name) => foldName(name) !== foldName(spec.declared.label ?? ''));
    this.textWithoutLabel = this.text && columns && { ...this.text, columns };
  }

  /** An instance for each record, or the reason why it cannot be one. */
  read({ records, context, noun }: Query): (Instance | Refusal)[] {
    const join = context && attempt(() => this.joiner(context));
    return records.map((record, index) => {
      if (join instanceof Refusal) return join;
      const place = `${noun}[${index}]`;
      return attempt(() => join?.(record, place) ?? { layout: this.layoutOf(record, place), parts: [record] }, index);
    });
  }

  private layoutOf(record: Buffer, place: string): Layout {
    const { text, textWithoutLabel } = this;
    const refuse = (problem: string): Refusal => new Refusal('invalid', `${place}: ${problem}.`);
    if (!text || isObject(record)) {
      if (this.takesObjects) return JSON_LAYOUT;
      throw refuse(`this model reads ${text?.format} text; send each record as a string`);
    }
    const end = trimEnd(record, 0, record.length);
    if (end === 0) throw refuse('the record is empty');
    const cells = this.cellsOf(record);
    // Only a quoted cell may hold a line end.
    if (record.subarray(0, end).includes(LF) && !(cells && record.includes(34)))
      throw refuse('it has several lines; send one record in each string');
    return textWithoutLabel && cells === textWithoutLabel.columns?.length ? textWithoutLabel : text;
  }

  /** How many cells a row of a table has. One that cannot be split is left to its reader, which says why. */
  private cellsOf(record: Buffer): number | undefined {
    try {
      return this.cells?.texts(new Bytes(record), 0, record.length).length;
    } catch {
      return undefined;
    }
  }

  private joiner(context: Buffer): (record: Buffer, place: string) => Instance {
    const layout = this.layoutOf(context, 'context');
    if (isDelimitedFormat(layout.format))
      throw new Refusal('invalid', 'context: rows of a table cannot be joined; send objects.');
    if (isSparseFormat(layout.format)) {
      const shared = context.subarray(0, trimEnd(context, 0, context.length));
      return (record, place) => {
        const startsWell = layout.format !== 'vw' || record[skipSpaces(record, 0, record.length)] === 124;
        if (this.layoutOf(record, place) === layout && startsWell) return { layout, parts: [shared, SPACE, record] };
        throw new Refusal('invalid', `${place}: it must go on where the context ends; in VW text, start it with "|".`);
      };
    }
    const join = objectJoiner(context);
    return (record, place) => ({ layout, parts: join(record, place) });
  }
}

/** Lays instances of one layout end to end. */
export function recordsOf(instances: Instance[]): Records {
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
    // A line may come with its line end, which readers are never given.
    ends[index] = at - (bytes[at - 1] === LF ? (bytes[at - 2] === 13 ? 2 : 1) : 0);
    if (ends[index] < starts[index]) ends[index] = starts[index];
  }
  return { layout: instances[0].layout, bytes, count, starts, ends };
}
