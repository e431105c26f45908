import { spend, spendOnText } from '../evaluation.js';
import { isIn } from '../operators.js';
import { Pattern } from '../patterns.js';
import { asNumber, asText, type Present, type Value, withoutPointZero } from '../value.js';
import { anyValue, define, items, type Parameter, type Signature, text } from './signature.js';

const SURROGATE = /[\ud800-\udfff]/;
const SCHEME = /^[a-z][a-z\d+.-]*:(?!\d)/i;
/** Stands for the host of a URL that has none. */
const NO_HOST = 'host.invalid';
const URL_STEPS = 20;
const LONG_PART = 256;

const pattern: Parameter<Pattern> = (value) => new Pattern(asText(value));
pattern.mustBeConstant = true;

/** CEL counts code points, which differ from JavaScript's units only in text with surrogates. */
const charactersOf = (whole: string): string | string[] => (SURROGATE.test(whole) ? [...whole] : whole);

function size(value: Present): number {
  if (Array.isArray(value)) return value.length;
  return value instanceof Map ? value.size : charactersOf(text(value)).length;
}

function substring(whole: string, start: number, end = Infinity): string {
  const part = charactersOf(whole).slice(start, end);
  return typeof part === 'string' ? part : part.join('');
}

/** A search for a long part may compare all of it at each position. */
function spendOnSearch(whole: string, part: string): void {
  spend(whole.length * Math.floor(part.length / LONG_PART));
}

function contains(whole: Present, part: Present): boolean {
  return Array.isArray(whole) ? isIn(part, whole) : find(text(whole), text(part)) >= 0;
}

function find(whole: string, part: string): number {
  spendOnSearch(whole, part);
  return whole.indexOf(part);
}

function indexOf(whole: string, part: string): number {
  const at = find(whole, part);
  return at < 0 ? at : size(whole.slice(0, at));
}

function split(whole: string, separator: string): string[] {
  spendOnSearch(whole, separator);
  const parts = separator === '' ? [...whole] : whole.split(separator);
  spend(parts.length);
  return parts;
}

/** The result's length is accounted for before it is built. */
function join(list: Present[], separator = ''): string {
  spendOnText(list.length * separator.length);
  return list.map(text).join(separator);
}

function extract(whole: string, wanted: Pattern): Value {
  const match = wanted.find(whole);
  return match && (match.length > 1 ? (match[1] ?? null) : match[0]);
}

/** Logs often leave out the scheme, or the host as well. */
function url(value: Present): URL | null {
  const written = text(value);
  spend(URL_STEPS);
  const isBareHost = !SCHEME.test(written) && !/^[/?#]/.test(written);
  return URL.parse(isBareHost ? `//${written}` : written, `http://${NO_HOST}`);
}

const hostOf = (parsed: URL | null): Value =>
  parsed?.hostname && parsed.hostname !== NO_HOST ? parsed.hostname.toLowerCase() : null;

export const TEXT_FUNCTIONS: Record<string, Signature> = {
  string: define('text', [text], withoutPointZero),
  size: define('number', [anyValue], size),
  contains: define('boolean', [anyValue, anyValue], contains),
  startsWith: define('boolean', [text, text], (whole, part) => whole.startsWith(part)),
  endsWith: define('boolean', [text, text], (whole, part) => whole.endsWith(part)),
  indexOf: define('number', [text, text], indexOf),
  substring: define('text', [text, asNumber, asNumber], substring, { required: 2 }),
  lower: define('text', [text], (whole) => whole.toLowerCase()),
  upper: define('text', [text], (whole) => whole.toUpperCase()),
  lowerAscii: define('text', [text], (whole) => whole.replace(/[A-Z]+/g, (letters) => letters.toLowerCase())),
  upperAscii: define('text', [text], (whole) => whole.replace(/[a-z]+/g, (letters) => letters.toUpperCase())),
  trim: define('text', [text], (whole) => whole.trim()),
  replace: define('text', [text, text, text], (whole, from, to) => join(split(whole, from), to)),
  split: define('list', [text, text], split),
  join: define('text', [items, text], join, { required: 1 }),
  matches: define('boolean', [text, pattern], (whole, wanted) => wanted.find(whole) !== null),
  extract: define('text', [text, pattern], extract),
  urlHost: define('text', [url], hostOf),
  urlPath: define('text', [url], (parsed) => parsed?.pathname ?? null),
  urlParam: define('text', [url, text], (parsed, name) => parsed?.searchParams.get(name) ?? null),
};
