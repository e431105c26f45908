import { Bytes, grown } from '../../base/bytes.js';
import { closingQuote, QUOTE } from './delimited.js';
import { JsonScanner } from './json-scanner.js';
import { isSpace, skipSpaces } from './reader.js';

/** How a stream of bytes divides into records. */
export type Framing =
  | { kind: 'lines'; delimiter?: string; lineEnd?: number }
  /** JSON objects that may span lines, alone or in one array. */
  | { kind: 'json' }
  /** Each record follows its length as a varint, as Protobuf's `writeDelimitedTo` writes them. */
  | { kind: 'prefixed' };

/** Spans of records within some bytes. The arrays are reused. */
export class Spans {
  count = 0;
  starts: Int32Array;
  ends: Int32Array;
  /**
   * Where each record came from. In a file, these are its byte offset and line. On Kafka, they are the Kafka offset and
   * the row within that Kafka record.
   */
  offsets: Float64Array;
  places: Float64Array;

  constructor(capacity = 1024) {
    this.starts = new Int32Array(capacity || 1);
    this.ends = new Int32Array(capacity || 1);
    this.offsets = new Float64Array(capacity || 1);
    this.places = new Float64Array(capacity || 1);
  }

  add(start: number, end: number, offset: number, place: number): void {
    if (this.count === this.starts.length) {
      this.starts = grown(this.starts, 0);
      this.ends = grown(this.ends, 0);
      this.offsets = grown(this.offsets, 0);
      this.places = grown(this.places, 0);
    }
    const at = this.count++;
    this.starts[at] = start;
    this.ends[at] = end;
    this.offsets[at] = offset;
    this.places[at] = place;
  }

  /** Drops up to `maxCount` records from the front, and returns how many. */
  dropFirst(maxCount: number): number {
    const dropped = Math.min(maxCount, this.count);
    if (dropped > 0)
      for (const array of [this.starts, this.ends, this.offsets, this.places]) array.copyWithin(0, dropped, this.count);
    this.count -= dropped;
    return dropped;
  }
}

const HEADROOM_BYTES = 1 << 16;
const BUFFERS_WITH_HEADROOM = new WeakSet<ArrayBufferLike>();

/**
 * Allocates a buffer for a chunk, with headroom before it. A Framer puts the previous chunk's partial record there, and
 * so avoids copying the chunk.
 */
export function roomForChunk(bytes: number): Buffer {
  const buffer = Buffer.allocUnsafeSlow(HEADROOM_BYTES + bytes);
  BUFFERS_WITH_HEADROOM.add(buffer.buffer);
  return buffer.subarray(HEADROOM_BYTES);
}

const TAB = 9;
const LF = 10;
const NEEDS_MORE = -1;

/**
 * Rules out most lines by their last few bytes. Doubled quotes neither open nor close a cell for long, so a line can end
 * inside quotes only if its last odd run of quotes stands at the start of a cell.
 */
function mayEndInQuotes(data: Uint8Array, start: number, end: number, separator: number): boolean {
  let quotes = 0;
  for (let at = end - 1; at >= start; at--) {
    if (data[at] === QUOTE) quotes++;
    else if (quotes % 2 === 1) return data[at] === separator || isSpace(data[at]);
  }
  return quotes % 2 === 1;
}

/**
 * Splits a byte stream into records, with the same result wherever its chunks end. Blank lines are dropped. A record
 * longer than `maxBytes` is truncated just past that length, so that the parser rejects it and the rest is never
 * buffered.
 */
export class Framer {
  /** `bytes` and `spans` are valid until the next `push`, and only while the caller leaves the chunk unchanged. */
  bytes = new Bytes(new Uint8Array(0));
  readonly spans = new Spans();
  /** The offset in the stream of the first byte that no record covers yet. */
  offset = 0;
  line = 1;

  private buffer = Buffer.allocUnsafeSlow(0);
  private remainder: Uint8Array = new Uint8Array(0);
  /** The bytes of an oversized record that remain to be skipped, or Infinity if its end has yet to be found. */
  private discarding = 0;
  private readonly json = new JsonScanner();

  constructor(
    private readonly framing: Framing,
    private readonly maxBytes: number,
  ) {}

  /** Takes the next chunk, and leaves the records that it completes in `spans`. */
  push(chunk: Uint8Array, isLast: boolean): void {
    const kept = this.remainder.length;
    const joined = this.join(chunk);
    this.bytes = new Bytes(joined);
    this.spans.count = 0;
    let used: number;
    if (this.framing.kind === 'lines') used = this.splitLines(this.framing, isLast);
    else used = this.framing.kind === 'json' ? this.splitJson(kept, isLast) : this.splitPrefixed();
    this.offset += used;
    // The caller may reuse the chunk, so a remainder that lies in it is copied.
    this.remainder =
      joined.buffer === this.buffer.buffer ? joined.subarray(used) : new Uint8Array(joined.subarray(used));
  }

  /** Returns the previous chunk's remainder followed by this chunk. It avoids copying the chunk if it can. */
  private join(chunk: Uint8Array): Uint8Array {
    const { remainder } = this;
    const length = remainder.length + chunk.length;
    if (remainder.length === 0) return chunk;
    if (BUFFERS_WITH_HEADROOM.has(chunk.buffer) && remainder.length <= chunk.byteOffset) {
      const joined = new Uint8Array(chunk.buffer, chunk.byteOffset - remainder.length, length);
      joined.set(remainder);
      return joined;
    }
    if (length > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(Math.ceil(1.25 * length));
    this.buffer.set(remainder);
    this.buffer.set(chunk, remainder.length);
    return this.buffer.subarray(0, length);
  }

  private emit(start: number, end: number): void {
    this.spans.add(start, Math.min(end, start + this.maxBytes + 1), this.offset + start, this.line);
  }

  private splitLines({ delimiter, lineEnd = LF }: Framing & { kind: 'lines' }, isLast: boolean): number {
    const { data } = this.bytes;
    const { length } = data;
    const find = (byte: number, from: number): number => {
      const found = data.indexOf(byte, from);
      return found < 0 ? length : found;
    };
    let nextQuote = delimiter ? find(QUOTE, 0) : length;
    let at = 0;
    while (at < length) {
      let stop = find(lineEnd, at);
      const isWhole = stop < length || isLast;
      let lines = 1;
      if (this.discarding > 0) this.discarding = isWhole ? 0 : Infinity;
      else if (stop - at > this.maxBytes) {
        this.emit(at, stop);
        this.discarding = isWhole ? 0 : Infinity;
      } else if (!isWhole) break;
      else {
        if (nextQuote < at) nextQuote = find(QUOTE, at);
        if (delimiter && nextQuote < stop && mayEndInQuotes(data, at, stop, delimiter.charCodeAt(0))) {
          let quotedStop = this.endOfQuotedRecord(at, stop, delimiter.charCodeAt(0), lineEnd, isLast);
          if (quotedStop === NEEDS_MORE) break;
          if (quotedStop > stop && delimiter === '\t' && this.areWholeRows(at, quotedStop, lineEnd)) quotedStop = stop;
          for (; stop < quotedStop; stop = find(lineEnd, stop + 1)) lines++;
        }
        if (skipSpaces(data, at, stop) < stop) this.emit(at, data[stop - 1] === 13 ? stop - 1 : stop);
      }
      if (isWhole) this.line += lines;
      at = stop + 1;
    }
    return Math.min(at, length);
  }

  /**
   * Finds the end of a record whose quoted cells may span lines. If a quote does not close properly, the record ends
   * with its first line, so that one stray quote cannot swallow the following rows.
   */
  private endOfQuotedRecord(
    start: number,
    firstStop: number,
    separator: number,
    lineEnd: number,
    isLast: boolean,
  ): number {
    const { data } = this.bytes;
    const searchEnd = Math.min(data.length, start + this.maxBytes + 1);
    const isCutShort = searchEnd < start + this.maxBytes + 1;
    const skipPadding = (from: number): number => {
      let at = from;
      while (at < searchEnd && isSpace(data[at]) && data[at] !== separator && data[at] !== lineEnd) at++;
      return at;
    };
    for (let at = start; ; at++) {
      at = skipPadding(at);
      if (at < searchEnd && data[at] === QUOTE) {
        const close = closingQuote(this.bytes, at, searchEnd);
        if (close === searchEnd) return isCutShort && !isLast ? NEEDS_MORE : firstStop;
        const after = skipPadding(close + 1);
        if (after === searchEnd || data[after] === separator || data[after] === lineEnd) at = after;
        else if (close > firstStop) return firstStop;
      }
      while (at < searchEnd && data[at] !== separator && data[at] !== lineEnd) at++;
      if (at === searchEnd && !isCutShort) return firstStop;
      if (at === searchEnd) return isLast ? at : NEEDS_MORE;
      if (data[at] === lineEnd) return at;
    }
  }

  /**
   * Whether each line has as many tabs as the first. Tab-separated text is often unquoted, so such lines are separate
   * rows even if two quotes in them happen to pair up.
   */
  private areWholeRows(start: number, end: number, lineEnd: number): boolean {
    const tabs = [0];
    for (const byte of this.bytes.data.subarray(start, end)) {
      if (byte === lineEnd) tabs.push(0);
      else if (byte === TAB) tabs[tabs.length - 1]++;
    }
    return tabs[0] > 0 && tabs.every((count) => count === tabs[0]) && this.bytes.data[start] !== QUOTE;
  }

  /** The first `scanned` bytes are the start of a record that the scanner has already been through. */
  private splitJson(scanned: number, isLast: boolean): number {
    const { data } = this.bytes;
    const { json } = this;
    let start = 0;
    for (let at = scanned; at < data.length || (isLast && json.inRecord); ) {
      if (!json.inRecord) {
        at = json.skipToRecord(data, at);
        start = at;
        this.line = json.line;
        if (at === data.length) break;
      }
      at = json.scanRecord(data, at);
      if (isLast) json.inRecord &&= at < data.length;
      const isDecided = !json.inRecord || at - start > this.maxBytes;
      if (isDecided && this.discarding === 0) this.emit(start, at);
      if (isDecided || this.discarding > 0) {
        this.discarding = json.inRecord ? Infinity : 0;
        start = at;
      }
    }
    return start;
  }

  /**
   * Whether the stream ended inside a JSON array or a prefixed record, as a truncated file does. Read it after the last
   * chunk.
   */
  get isUnfinished(): boolean {
    return this.framing.kind === 'prefixed' ? this.remainder.length > 0 || this.discarding > 0 : this.json.inArray;
  }

  private splitPrefixed(): number {
    const { data } = this.bytes;
    let at = 0;
    while (at < data.length) {
      if (this.discarding > 0) {
        const skipped = Math.min(this.discarding, data.length - at);
        this.discarding -= skipped;
        at += skipped;
        continue;
      }
      let start = at;
      let length = 0;
      let byte = 128;
      for (let scale = 1; byte >= 128 && start < data.length && start < at + 5; scale *= 128) {
        byte = data[start++];
        length += (byte & 127) * scale;
      }
      const wanted = byte >= 128 && start < at + 5 ? Infinity : Math.min(length, this.maxBytes + 1);
      if (start + wanted > data.length) break;
      this.spans.add(start, start + wanted, this.offset + at, this.line);
      this.line++;
      this.discarding = length - wanted;
      at = start + wanted;
    }
    return at;
  }
}

/** Chooses line framing if the lines are whole objects. That is faster, and limits any damage to one line. */
export function jsonFraming(text: string, lineEnd?: number): Framing {
  const lines = text.split(/[\r\n]+/, 20);
  const isLines =
    !/^\s*\[\s*[{\]]/.test(text) &&
    lines.some((line) => /^\{.*\},?\s*$/s.test(line) && line.lastIndexOf('{') < line.lastIndexOf('}'));
  return isLines ? { kind: 'lines', lineEnd } : { kind: 'json' };
}
