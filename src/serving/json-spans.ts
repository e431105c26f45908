import { quote } from '../base/errors.js';
import { type Expected, type MemberVisitor, walkItems, walkMembers } from '../records/formats/json-walk.js';
import { skipSpaces } from '../records/formats/reader.js';
import { Refusal } from './refusal.js';

/* Splits JSON into its parts without parsing them, so that records reach the model's reader with every digit. */

const QUOTE = 34;
const LIST = 91;
const OBJECT = 123;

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

const failIn =
  (data: Buffer, place: string): Expected =>
  (what, at) =>
    expected(what, data, at, place);

function checkOpener(data: Buffer, opener: number, place: string): void {
  const at = skipSpaces(data, 0, data.length);
  if (data[at] !== opener)
    throw expected(opener === LIST ? 'a list' : 'an object', data, at, place, 'See /openapi.json for the shape');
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
  checkOpener(list, LIST, place);
  walkItems(list, failIn(list, place), (start, end) => {
    if (items.length <= limit) items.push(list.subarray(start, end));
  });
  return items;
}

/** Calls `visit` with the positions of each member's name and value. */
export function eachMember(object: Buffer, place: string, visit: MemberVisitor): void {
  checkOpener(object, OBJECT, place);
  walkMembers(object, failIn(object, place), visit);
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
