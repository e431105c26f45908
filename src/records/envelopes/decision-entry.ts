import { crc32 } from 'node:zlib';
import { endOfValue } from '../formats/json-walk.js';
import { skipSpaces } from '../formats/reader.js';
import { malformed, type Rejection } from '../rejection.js';
import type { SuppliedColumn } from '../spec.js';

/*
 * An entry of a decision log is an envelope. Readers see only the chosen record inside it, so its other members are
 * never features, and their names cannot collide with the record's columns.
 */

/** Every entry opens with this member. Its name still comes first after a tool has sorted the keys. */
export const ENTRY_MARK = '"_freshet":"decision"';
export const ENTRY_OPENING = /^\s*\{\s*"_freshet"\s*:\s*"decision"/;
/** As the key of a join, this name stands for an entry's id, and not for a column of its record. */
export const DECISION_KEY = 'id';

const OPENING_BYTES = 48;
const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const CLOSE_OBJECT = 125;

export type LoggedValues = Record<string, number | string | null>;

/** The members of an entry that learning needs. The buffers are parts of the entry, and hold JSON. */
export interface DecisionEntry {
  id: string;
  /** In epoch milliseconds. */
  time: number;
  record: Buffer;
  /** The values of the supplied columns that the record was scored with, and the fingerprints of those columns. */
  history?: Buffer;
  definitions?: Buffer;
}

const damaged = (problem: string): Rejection => malformed(`the entry of the decision log is damaged: ${problem}`);
const expected = (what: string, at: number): Rejection => damaged(`expected ${what} at byte ${at + 1}`);

export function parseEntryJson<Value>(json: Buffer): Value {
  try {
    return JSON.parse(json.toString());
  } catch {
    throw damaged('it is not valid JSON');
  }
}

/** Returns the members of an entry. Given `required`, it stops once it has those, and so skips the candidates. */
export function membersOfEntry(entry: Buffer, required?: string[]): Map<string, Buffer> {
  const members = new Map<string, Buffer>();
  let at = skipSpaces(entry, 0, entry.length);
  do {
    const nameStart = skipSpaces(entry, at + 1, entry.length);
    const nameEnd = endOfValue(entry, nameStart, expected);
    const colon = skipSpaces(entry, nameEnd, entry.length);
    if (entry[nameStart] !== QUOTE || entry[colon] !== COLON) throw expected('a key', nameStart);
    const start = skipSpaces(entry, colon + 1, entry.length);
    const end = endOfValue(entry, start, expected);
    members.set(entry.toString('latin1', nameStart + 1, nameEnd - 1), entry.subarray(start, end));
    if (required?.every((name) => members.has(name))) return members;
    at = skipSpaces(entry, end, entry.length);
  } while (entry[at] === COMMA);
  if (entry[at] !== CLOSE_OBJECT) throw expected('"," or "}"', at);
  if (required) throw damaged(`it has no "${required.find((name) => !members.has(name))}"`);
  return members;
}

/** Returns undefined if the text is no entry, and throws a Rejection for a damaged one. */
export function readDecisionEntry(text: Buffer): DecisionEntry | undefined {
  if (!ENTRY_OPENING.test(text.toString('latin1', 0, OPENING_BYTES))) return undefined;
  const members = membersOfEntry(text, ['id', 'ts', 'record']);
  const id = parseEntryJson(members.get('id') as Buffer);
  const time = parseEntryJson(members.get('ts') as Buffer);
  if (typeof id !== 'string' || typeof time !== 'number') throw damaged('"id" must be text, and "ts" a number');
  const record = members.get('record') as Buffer;
  return { id, time, record, history: members.get('history'), definitions: members.get('definitions') };
}

/** A logged value is used only for a column that is still computed in the same way, whatever its name is now. */
export function fingerprintOf({ name, definition = name }: SuppliedColumn): string {
  return crc32(definition).toString(16).padStart(8, '0');
}

/** Returns the logged value for each fingerprint, or undefined where the entry has none. */
export function loggedValuesFor(
  fingerprints: string[],
  values: LoggedValues | null,
  definitions: Record<string, string> | null,
): (LoggedValues[string] | undefined)[] {
  const names = new Map(Object.entries(definitions ?? {}).map(([name, fingerprint]) => [fingerprint, name]));
  return fingerprints.map((fingerprint) => {
    const name = names.get(fingerprint);
    const value = name === undefined ? undefined : values?.[name];
    if (value === undefined || value === null || ['number', 'string'].includes(typeof value)) return value;
    throw damaged('a value of its history is neither a number nor text');
  });
}
