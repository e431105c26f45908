import { isDigit } from '../../base/bytes.js';
import type { Spelling } from '../spec.js';
import { plainSpelling } from './numbers.js';
import type { ValueReading } from './reading.js';

/* Gives the spellings of one category one name. assembly/categories.ts must agree with it. */

/** The ways to write yes and no. A column of booleans is named in the pair that its first values had. */
export const BOOLEAN_PAIRS = ['true/false', 'yes/no', 't/f', 'y/n', '1/0'] as const satisfies Spelling[];
export type BooleanPair = (typeof BOOLEAN_PAIRS)[number];

const BOOLEANS = new Map(
  BOOLEAN_PAIRS.flatMap((pair) => pair.split('/').map((word, side) => [word, { pair, side }] as const)),
);

/** The last part of such a value may count releases, and then 4.10 is not 4.1. */
export const VERSION_ENDING_IN_ZERO = /^(0|[1-9]\d*)\.[1-9]\d?0$/;

const booleanOf = (text: string): { pair: BooleanPair; side: number } | undefined =>
  BOOLEANS.get(plainSpelling(text) ?? text.toLowerCase());

export const booleanPairOf = (text: string): BooleanPair | undefined => booleanOf(text)?.pair;

/** Returns 1 for any spelling of yes, 0 for any spelling of no, and otherwise undefined. */
export function booleanValueOf(text: string): number | undefined {
  const found = booleanOf(text);
  return found && 1 - found.side;
}

export const isBooleanPair = (spelling: Spelling | undefined): spelling is BooleanPair =>
  BOOLEAN_PAIRS.includes(spelling as BooleanPair);

const isLetterPair = (pair: BooleanPair): boolean => pair === 't/f' || pair === 'y/n';

function booleanName(text: string, own: BooleanPair): string | undefined {
  const found = booleanOf(text);
  // A column of letters may have further letters, which its first values did not show.
  if (!found || (found.pair !== own && isLetterPair(found.pair) && isLetterPair(own))) return undefined;
  return own.split('/')[found.side];
}

export const withoutPadding = (text: string): string => text.replace(/^0+(?=\d+(\.0*)?$)/, '');

/** Returns the name of a category, given how its column is spelled. */
export function categoryName(text: string, { spelling, dropsTrailingZeros }: ValueReading): string {
  const boolean = isBooleanPair(spelling) ? booleanName(text, spelling) : undefined;
  if (boolean !== undefined) return boolean;
  if (!dropsTrailingZeros && VERSION_ENDING_IN_ZERO.test(text)) return text;
  const number = plainSpelling(spelling === 'digits' ? withoutPadding(text) : text);
  return number ?? (/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
}

/** A fast filter that accepts every value that `categoryName` changes, and few others. */
export function mayNeedNormalizing(
  data: Uint8Array,
  start: number,
  end: number,
  spelling: Spelling | undefined,
): boolean {
  const first = data[start];
  if (spelling === 'digits' ? first === 48 && end - start > 1 : isBooleanPair(spelling)) return true;
  // A value that starts with a letter could be "true" or "false". `| 32` converts an ASCII letter to lower case.
  if (first > 57)
    return (
      (data[end - 1] | 32) === 101 &&
      ((first | 32) === 116 ? end - start === 4 : (first | 32) === 102 && end - start === 5)
    );
  // Otherwise it could be "-0", or have a point, a plus sign or an exponent after its leading digits.
  let at = first === 45 ? start + 1 : start;
  while (at < end && isDigit(data[at])) at++;
  if (at === end) return first === 45 && end - start === 2;
  return data[at] === 46 || data[at] === 43 || ((data[at] | 32) === 101 && end - at <= 4);
}
