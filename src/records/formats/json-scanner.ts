import { QUOTE } from './delimited.js';
import { isSpace } from './reader.js';

const LF = 10;

/** Follows brackets and strings across chunks. It finds where records end, and leaves their checking to the reader. */
export class JsonScanner {
  inRecord = false;
  inArray = false;
  line = 1;
  private depth = 0;
  /** Whether each open bracket is an object's, to a depth past any that the reader accepts. */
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
        this.inString = this.escaped = false;
        this.depth = this.previous = 0;
        return at;
      }
    }
    return data.length;
  }

  /** Returns where the record ends, with `inRecord` cleared, or else the end of the data. */
  scanRecord(data: Uint8Array, from: number): number {
    for (let at = from; at < data.length; at++) {
      const byte = data[at];
      if (this.inString && byte !== LF) {
        this.inString = this.escaped || byte !== QUOTE;
        this.escaped = !this.escaped && byte === 92;
        continue;
      }
      this.inString = this.escaped = false;
      // Text outside any bracket is a bad record of its own. An object where a key belongs starts the next record,
      // so a record that lost its end takes no other with it.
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
