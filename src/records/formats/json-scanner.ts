import { QUOTE } from './delimited.js';
import { isSpace } from './reader.js';

const LF = 10;

/**
 * Finds where JSON records end, by tracking brackets and strings across chunks. Validation is left to the reader. The
 * byte values are ASCII: 44 is a comma, 58 a colon, 92 a backslash, 91 and 93 are brackets, and 123 and 125 are braces.
 */
export class JsonScanner {
  inRecord = false;
  inArray = false;
  line = 1;
  private depth = 0;
  /** For each depth, whether the open bracket starts an object. It covers more depth than the reader accepts. */
  private readonly isObject = new Uint8Array(512);
  private inString = false;
  private escaped = false;
  private previous = 0;

  skipToRecord(data: Uint8Array, from: number): number {
    for (let at = from; at < data.length; at++) {
      const byte = data[at];
      if (byte === LF) this.line++;
      else if (byte === (this.inArray ? 93 : 91)) this.inArray = !this.inArray;
      else if (byte !== 44 && !isSpace(byte)) {
        this.inRecord = true;
        this.inString = false;
        this.escaped = false;
        this.depth = 0;
        this.previous = 0;
        return at;
      }
    }
    return data.length;
  }

  /** Returns where the record ends, and clears `inRecord`. If the record is incomplete, it returns the end of the data. */
  scanRecord(data: Uint8Array, from: number): number {
    for (let at = from; at < data.length; at++) {
      const byte = data[at];
      if (this.inString && byte !== LF) {
        this.inString = this.escaped || byte !== QUOTE;
        this.escaped = !this.escaped && byte === 92;
        continue;
      }
      this.inString = false;
      this.escaped = false;
      // Text outside any bracket is a bad record of its own. An object in the place of a key starts the next record, so
      // that a truncated record does not swallow the following one.
      const endsBefore =
        this.depth === 0
          ? this.previous !== 0 && (byte === 44 || byte === LF || byte === 93 || byte === 123)
          : byte === 123 && this.previous !== 58 && this.isObject[this.depth] === 1;
      if (endsBefore) return this.close(at);
      if (byte === LF) this.line++;
      else if (byte === QUOTE) this.inString = true;
      else if (byte === 123 || byte === 91) this.isObject[++this.depth] = Number(byte === 123);
      else if ((byte === 125 || byte === 93) && this.depth > 0 && --this.depth === 0) return this.close(at + 1);
      if (!isSpace(byte)) this.previous = byte || 1;
    }
    return data.length;
  }

  private close(at: number): number {
    this.inRecord = false;
    return at;
  }
}
