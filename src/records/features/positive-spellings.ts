import { quote } from '../../base/errors.js';
import { booleanPairOf, booleanValueOf, withoutPadding } from './categories.js';
import { plainSpelling } from './numbers.js';

const MAX_REMEMBERED = 1000;
const MAX_LENGTH = 200;

/** Drops what differs between spellings of one label: accents, quotes, a final stop, and the marks between its words. */
function looseForm(label: string): string {
  const text = label
    .normalize('NFKD')
    .toLowerCase()
    .replace(/(?<=[a-z])\p{M}+/gu, '')
    .replace(/^['"\s]+|['"\s.,;:!]+$/g, '')
    .replace(/(?<=\p{L})[\s_-]+(?=\p{L})/gu, '');
  return plainSpelling(withoutPadding(text)) ?? (text || label);
}

/** Whether two labels are the same boolean, as "yes" and "Y" are. A letter beside a digit or a letter may be a class. */
function areOneBoolean(one: string, other: string): boolean {
  if (!booleanPairOf(one) || Math.max(one.length, other.length) === 1) return false;
  return booleanValueOf(one) === booleanValueOf(other);
}

export const secondSpellingProblem = (label: string, positive: string): string =>
  `the label ${quote(label)} looks like another spelling of ${quote(positive)}; add it to input.positive, or list it and the other negative labels in input.negative`;

/** Finds labels that are not listed in `input.positive`, but are almost certainly meant to be. */
export class PositiveSpellings {
  private readonly remembered = new Map<string, string | undefined>();

  constructor(private readonly positive: string[]) {}

  /** Returns the positive value that an unlisted label resembles, if there is one. */
  resembledBy(label: string): string | undefined {
    if (label.length > MAX_LENGTH) return undefined;
    if (!this.remembered.has(label)) {
      if (this.remembered.size === MAX_REMEMBERED) this.remembered.clear();
      const loose = looseForm(label);
      const resembled = this.positive.find((value) => looseForm(value) === loose || areOneBoolean(value, loose));
      this.remembered.set(label, resembled);
    }
    return this.remembered.get(label);
  }
}
