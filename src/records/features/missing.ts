import type { Bytes } from '../../base/bytes.js';

export const DEFAULT_MISSING_TOKENS = ['NA', 'N/A', '#N/A', '<NA>', 'null', 'None', '?', '\\N'];

/** Recognises the tokens that mean "no value", ignoring case. Most other values are ruled out without creating a string. */
export class MissingValues {
  private readonly tokens: Set<string>;
  private readonly longest: number;
  /** For each first byte, a bit mask of the lengths of the tokens that start with it. */
  readonly lengths = new Int32Array(256);

  constructor(tokens: string[] = DEFAULT_MISSING_TOKENS) {
    this.tokens = new Set(tokens.map((token) => token.toLowerCase()));
    this.longest = Math.max(0, ...[...this.tokens].map(({ length }) => length));
    for (const token of tokens.flatMap((text) => [text.toLowerCase(), text.toUpperCase()])) {
      const bytes = Buffer.from(token);
      this.lengths[bytes[0]] |= 1 << bytes.length;
    }
  }

  at(bytes: Bytes, start: number, end: number): boolean {
    if (start === end) return true;
    return (this.lengths[bytes.data[start]] & (1 << (end - start))) !== 0 && this.has(bytes.text(start, end));
  }

  has(text: string): boolean {
    return text === '' || (text.length <= this.longest && this.tokens.has(text.toLowerCase()));
  }
}
