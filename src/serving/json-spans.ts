import { quote } from '../base/errors.js';
import { isSpace, skipSpaces } from '../records/formats/reader.js';
import { Refusal } from './refusal.js';

/* Splits JSON into its parts without parsing them, so that records reach the model's reader with every digit. */

const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const BACKSLASH = 92;
const LIST = 91;
const OBJECT = 123;
/** Setting bit 5 turns a square bracket into the curly one. */
const opens = (byte: number): boolean => (byte | 32) === OBJECT;
const closes = (byte: number): boolean => (byte | 32) === 125;

export interface JsonMember {
  name: string;
  value: Buffer;
  /** The bytes from the start of the name to the end of the value. */
  whole: Buffer;
}

function expected(what: string, data: Buffer, at: number, place: string, remedy = 'Send valid JSON'): Refusal {
  const found = at < data.length ? quote(data.toString('utf8', at, at + 20)) : 'its end';
  return new Refusal('invalid', `${place}: expected ${what} at byte ${at + 1}, found ${found}. ${remedy}.`);
}

function endOfValue(data: Buffer, start: number, place: string): number {
  let at = start;
  let depth = 0;
  while (at < data.length) {
    const byte = data[at];
    if (depth === 0 && (byte === COMMA || closes(byte) || isSpace(byte))) break;
    at++;
    if (byte === QUOTE) {
      while (at < data.length && data[at] !== QUOTE) at += data[at] === BACKSLASH ? 2 : 1;
      if (at++ >= data.length) throw expected('a closing quote', data, data.length, place);
    } else if (opens(byte)) depth++;
    else if (closes(byte)) depth--;
    else continue;
    if (depth === 0) break;
  }
  if (depth > 0 || at === start) throw expected(depth > 0 ? 'a closing bracket' : 'a value', data, at, place);
  return at;
}

/** Calls `visit` with the start of each item of a list or an object. `visit` returns where that item ends. */
function walk(data: Buffer, opener: number, place: string, visit: (start: number) => number): void {
  const { length } = data;
  // In ASCII, each closing bracket comes two after its opening one.
  const closer = opener + 2;
  let at = skipSpaces(data, 0, length);
  if (data[at] !== opener)
    throw expected(opener === LIST ? 'a list' : 'an object', data, at, place, 'See /openapi.json for the shape');
  at = skipSpaces(data, at + 1, length);
  if (data[at] !== closer) {
    at = skipSpaces(data, visit(at), length);
    while (data[at] === COMMA) at = skipSpaces(data, visit(skipSpaces(data, at + 1, length)), length);
    if (data[at] !== closer) throw expected(`"," or "${String.fromCharCode(closer)}"`, data, at, place);
  }
  at = skipSpaces(data, at + 1, length);
  if (at < length) throw expected('nothing more', data, at, place);
}

export const isNull = (value: Buffer): boolean => value.length === 4 && value.toString() === 'null';
export const isString = (value: Buffer): boolean => value[0] === QUOTE;

export function stringOf(value: Buffer, place: string): string {
  try {
    return JSON.parse(value.toString());
  } catch {
    throw expected('a string with valid escapes', value, 0, place);
  }
}

/** Returns the items of a list, but at most `limit` + 1 of them, which is enough to show that there are too many. */
export function itemsOf(list: Buffer, place: string, limit: number): Buffer[] {
  const items: Buffer[] = [];
  walk(list, LIST, place, (start) => {
    const end = endOfValue(list, start, place);
    if (items.length <= limit) items.push(list.subarray(start, end));
    return end;
  });
  return items;
}

/** Calls `visit` with the positions of each member's name and value. */
export function eachMember(
  object: Buffer,
  place: string,
  visit: (start: number, nameEnd: number, valueStart: number, end: number) => void,
): void {
  walk(object, OBJECT, place, (start) => {
    if (object[start] !== QUOTE) throw expected('a key in double quotes', object, start, place);
    const nameEnd = endOfValue(object, start, place);
    const colon = skipSpaces(object, nameEnd, object.length);
    if (object[colon] !== COLON) throw expected('":"', object, colon, place);
    const valueStart = skipSpaces(object, colon + 1, object.length);
    const end = endOfValue(object, valueStart, place);
    visit(start, nameEnd, valueStart, end);
    return end;
  });
}

export function membersOf(object: Buffer, place: string): JsonMember[] {
  const members: JsonMember[] = [];
  eachMember(object, place, (start, nameEnd, valueStart, end) => {
    members.push({
      name: stringOf(object.subarray(start, nameEnd), place),
      value: object.subarray(valueStart, end),
      whole: object.subarray(start, end),
    });
  });
  return members;
}
