import { Rejection, tooLarge } from '../rejection.js';

/** A value that is JSON already. */
export class JsonText {
  constructor(readonly text: string) {}
}

/** Whether this object can be left to `JSON.stringify`, which is several times faster. */
function isFlat(object: object): boolean {
  if (Object.getPrototypeOf(object) !== Object.prototype) return false;
  for (const key in object) {
    const item = (object as Record<string, unknown>)[key];
    if (typeof item !== 'string' && typeof item !== 'boolean' && item !== null && !Number.isFinite(item)) return false;
  }
  return true;
}

/** Text without these characters needs no escape. */
const MAY_NEED_ESCAPE = /[^ !#-[\]-\ud7ff]/;

/** For short text, this is several times faster than `JSON.stringify`. */
const quoted = (text: string): string => (MAY_NEED_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`);

function objectText(entries: Iterable<[unknown, unknown]>, maxDepth: number, depth: number): string {
  let text = '';
  for (const [key, item] of entries) {
    if (text) text += ',';
    text += `${quoted(String(key))}:${toJsonText(item, maxDepth, depth + 1)}`;
  }
  return `{${text}}`;
}

function arrayText(items: Iterable<unknown>, maxDepth: number, depth: number): string {
  let text = '';
  for (const item of items) {
    if (text) text += ',';
    text += toJsonText(item, maxDepth, depth + 1);
  }
  return `[${text}]`;
}

/**
 * Writes a decoded record as JSON, so that one reader handles every decoded format. Unlike `JSON.stringify`, it keeps
 * BigInts exact and does not turn NaN into null.
 */
export function toJsonText(value: unknown, maxDepth: number, depth = 0): string {
  if (value === null || value === undefined) return 'null';
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (typeof value === 'string') return quoted(value);
  if (value instanceof Date) return JSON.stringify(value);
  if (typeof value !== 'object')
    throw new Rejection('malformed', `a decoded record holds a ${typeof value}; return plain data`);
  if (value instanceof JsonText) return value.text;
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
  if (depth >= maxDepth) throw tooLarge(`the record is nested more than ${maxDepth} deep`, 'depth');
  if (value instanceof Map) return objectText(value, maxDepth, depth);
  if (isFlat(value)) return JSON.stringify(value);
  if (Array.isArray(value) || value instanceof Set) return arrayText(value, maxDepth, depth);
  if (ArrayBuffer.isView(value)) return arrayText(Array.from(value as Float64Array), maxDepth, depth);
  return objectText(Object.entries(value), maxDepth, depth);
}

/** Python writes NaN into JSON for a missing number, which `JSON.parse` refuses. */
export const withNullForNaN = (json: string): string =>
  json.includes('NaN') ? json.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|-?NaN/g, (_, string) => string ?? 'null') : json;

/** Writes a time in ISO 8601, from which inference recognises a time column. It returns null outside a Date's range. */
export const isoTime = (milliseconds: number): string | null => new Date(milliseconds).toJSON();

/** Returns the shortest decimal that gives the same 32-bit float: 0.1, and not 0.10000000149. */
export function shortFloat(value: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}
