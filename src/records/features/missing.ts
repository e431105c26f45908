import type { Bytes } from '../../base/bytes.js';
import { readsValuesByColumn } from './hash.js';

export const DEFAULT_MISSING_TOKENS = ['NA', 'N/A', '#N/A', '<NA>', 'null', 'None', '?', '\\N'];
const FEATURE_MISSING_TOKENS = [...DEFAULT_MISSING_TOKENS, 'NaN', '-', '--', '---', '–', '—'];

/** Returns the tokens that mean "no value" in a model's features, unless `input.missing` replaces them. */
export const defaultMissingTokens = (spec: { encoding: number }): string[] =>
  readsValuesByColumn(spec) ? FEATURE_MISSING_TOKENS : DEFAULT_MISSING_TOKENS;

/** Recognises the tokens that mean "no value", ignoring case. Most other values are ruled out without creating a string. */
export class MissingValues {
  private readonly tokens: Set<string>;
  private readonly longest: number;
  /** For each first byte, a bit mask of the lengths of the tokens that start with it. */
  readonly lengths = new Int32Array(256);
  /** The same for each last byte. It rules out values such as "NY" and "-1". */
  readonly lengthsByEnd = new Int32Array(256);

  constructor(tokens: string[] = DEFAULT_MISSING_TOKENS) {
    this.tokens = new Set(tokens.map((token) => token.toLowerCase()));
    this.longest = Math.max(0, ...[...this.tokens].map(({ length }) => length));
    for (const token of tokens.flatMap((text) => [text.toLowerCase(), text.toUpperCase()])) {
      const bytes = Buffer.from(token);
      this.lengths[bytes[0]] |= 1 << bytes.length;
      this.lengthsByEnd[bytes[bytes.length - 1]] |= 1 << bytes.length;
    }
  }

  at(bytes: Bytes, start: number, end: number): boolean {
    if (start === end) return true;
    const lengths = this.lengths[bytes.data[start]] & this.lengthsByEnd[bytes.data[end - 1]];
    return (lengths & (1 << (end - start))) !== 0 && this.has(bytes.text(start, end));
  }

  has(text: string): boolean {
    return text === '' || (text.length <= this.longest && this.tokens.has(text.toLowerCase()));
  }
}

/** What statistics programs, databases and spreadsheets write in place of a number or a time. */
const PLACEHOLDER =
  /^([+-]?nan|nat|n\.a\.|\(null\)|\.{1,3}|#(div\/0|value|num|ref|null)!|#name\?|0000-00-00([ T]00:00:00)?)$/i;
const usualTokens = new MissingValues(FEATURE_MISSING_TOKENS);

/** Whether text is a missing number or time. It could mean nothing else there, so `input.missing` cannot change this. */
export const isPlaceholder = (text: string): boolean => usualTokens.has(text) || PLACEHOLDER.test(text);
