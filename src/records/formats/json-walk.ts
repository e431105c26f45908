import { isSpace, skipSpaces } from './reader.js';

/* Finds the parts of JSON without parsing them, so that numbers keep every digit. */

const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const BACKSLASH = 92;
/** Setting bit 5 turns a square bracket into the curly one. */
const opens = (byte: number): boolean => (byte | 32) === 123;
const closes = (byte: number): boolean => (byte | 32) === 125;

/** Returns the error to throw when the JSON does not have `what` at a position. */
export type Expected = (what: string, at: number) => unknown;
/** Receives the positions of a member's name, with its quotes, and of its value. */
export type MemberVisitor = (start: number, nameEnd: number, valueStart: number, end: number) => void;

export function endOfValue(data: Buffer, start: number, expected: Expected): number {
  let at = start;
  let depth = 0;
  while (at < data.length) {
    const byte = data[at];
    if (depth === 0 && (byte === COMMA || closes(byte) || isSpace(byte))) break;
    at++;
    if (byte === QUOTE) {
      while (at < data.length && data[at] !== QUOTE) at += data[at] === BACKSLASH ? 2 : 1;
      if (at++ >= data.length) throw expected('a closing quote', data.length);
    } else if (opens(byte)) depth++;
    else if (closes(byte)) depth--;
    else continue;
    if (depth === 0) break;
  }
  if (depth > 0 || at === start) throw expected(depth > 0 ? 'a closing bracket' : 'a value', at);
  return at;
}

/** Calls `visit` with the start of each item of a list or an object. `visit` returns where that item ends. */
function walk(data: Buffer, expected: Expected, visit: (start: number) => number): void {
  const { length } = data;
  let at = skipSpaces(data, 0, length);
  // In ASCII, each closing bracket comes two after its opening one.
  const closer = data[at] + 2;
  at = skipSpaces(data, at + 1, length);
  if (data[at] !== closer) {
    at = skipSpaces(data, visit(at), length);
    while (data[at] === COMMA) at = skipSpaces(data, visit(skipSpaces(data, at + 1, length)), length);
    if (data[at] !== closer) throw expected(`"," or "${String.fromCharCode(closer)}"`, at);
  }
  at = skipSpaces(data, at + 1, length);
  if (at < length) throw expected('nothing more', at);
}

/** The caller makes sure that `list` opens with a square bracket. */
export function walkItems(list: Buffer, expected: Expected, visit: (start: number, end: number) => void): void {
  walk(list, expected, (start) => {
    const end = endOfValue(list, start, expected);
    visit(start, end);
    return end;
  });
}

/** The caller makes sure that `object` opens with a curly bracket. */
export function walkMembers(object: Buffer, expected: Expected, visit: MemberVisitor): void {
  walk(object, expected, (start) => {
    if (object[start] !== QUOTE) throw expected('a key in double quotes', start);
    const nameEnd = endOfValue(object, start, expected);
    const colon = skipSpaces(object, nameEnd, object.length);
    if (object[colon] !== COLON) throw expected('":"', colon);
    const valueStart = skipSpaces(object, colon + 1, object.length);
    const end = endOfValue(object, valueStart, expected);
    visit(start, nameEnd, valueStart, end);
    return end;
  });
}
