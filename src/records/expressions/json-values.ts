import type { Bytes } from '../../base/bytes.js';
import type { MissingValues } from '../features/missing.js';
import { findByte, isSpace } from '../formats/reader.js';
import { Fields, finite, parseNumeric, type Value } from './value.js';

const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const OPEN_ARRAY = 91;
const BACKSLASH = 92;
const CLOSE_ARRAY = 93;
const OPEN_OBJECT = 123;
const CLOSE_OBJECT = 125;

/**
 * Builds the value of a JSON list or object that the format's reader has already accepted. `JSON.parse` would round
 * long ids, and refuse the trailing commas that the reader allows.
 */
export class JsonValues {
  private at = 0;

  constructor(private readonly missing: MissingValues) {}

  read(bytes: Bytes, start: number): Value {
    this.at = start;
    return this.value(bytes);
  }

  private value(bytes: Bytes): Value {
    const first = this.next(bytes);
    if (first === OPEN_ARRAY) return this.list(bytes);
    if (first === OPEN_OBJECT) return this.object(bytes);
    if (first !== QUOTE) return this.word(bytes);
    const text = this.string(bytes).trim();
    return this.missing.has(text) ? null : text;
  }

  private list(bytes: Bytes): Value[] {
    const items: Value[] = [];
    this.at++;
    while (this.next(bytes) !== CLOSE_ARRAY) items.push(this.value(bytes));
    this.at++;
    return items;
  }

  private object(bytes: Bytes): Fields {
    const fields = new Fields();
    this.at++;
    while (this.next(bytes) !== CLOSE_OBJECT) fields.set(this.string(bytes), this.value(bytes));
    this.at++;
    return fields;
  }

  /** Moves past spaces and separators, and returns the byte that follows them. */
  private next({ data }: Bytes): number {
    while (isSpace(data[this.at]) || data[this.at] === COMMA || data[this.at] === COLON) this.at++;
    return data[this.at];
  }

  private string(bytes: Bytes): string {
    const { data } = bytes;
    const open = this.at;
    let close = open + 1;
    while (data[close] !== QUOTE) close += data[close] === BACKSLASH ? 2 : 1;
    this.at = close + 1;
    if (findByte(bytes, BACKSLASH, open, close) === close) return bytes.text(open + 1, close);
    return (JSON.parse(bytes.text(open, close + 1)) as string).normalize('NFC');
  }

  private word(bytes: Bytes): Value {
    const { data } = bytes;
    const start = this.at;
    // `| 32` turns a closing bracket into a closing brace.
    while (data[this.at] !== COMMA && (data[this.at] | 32) !== CLOSE_OBJECT && !isSpace(data[this.at])) this.at++;
    const text = bytes.text(start, this.at);
    if (this.missing.has(text)) return null;
    if (text === 'true' || text === 'false') return text === 'true';
    const numeric = parseNumeric(text);
    return typeof numeric === 'bigint' ? numeric : finite(numeric);
  }
}
