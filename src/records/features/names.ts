/*
 * Messages and files hold feature names in blocks. Each entry has the key's high and low halves as little-endian int32,
 * one byte of length, and that many bytes of UTF-8. Concatenating two blocks gives a valid block.
 */

/** A limit on the number of names that means "all of them". */
export const ALL_NAMES = 2 ** 30;

/** This many of the longest names still fit in one message. */
export const MAX_NAMES = 500_000;

const HEAD_BYTES = 9;
/** A longer name is truncated, and ends in an ellipsis. */
const MAX_NAME_BYTES = 160;
const ELLIPSIS_BYTES = 3;

/** Returns 53 bits of a key, for use in sets and maps. At worst, a collision gives a key the wrong name. */
export const fingerprintOf = (high: number, low: number): number => (high >> 11) * 2 ** 32 + (low >>> 0);

/** Ranking this many names takes about two milliseconds. */
export const NAMES_PER_PIECE = 4096;

/** Splits a block, so that a thread can do other work between the pieces. */
export function* piecesOf(block: Uint8Array): Iterable<Uint8Array> {
  for (let start = 0, end = 0; start < block.length; start = end) {
    for (let count = 0; count < NAMES_PER_PIECE && end < block.length; count++)
      end += HEAD_BYTES + (block[end + HEAD_BYTES - 1] ?? 0);
    yield block.subarray(start, end);
  }
}

/** Builds a block. Bytes that `block` has returned never change, so they can be written out while names are added. */
export class NameWriter {
  private bytes = Buffer.allocUnsafeSlow(1024);
  private used = 0;

  get block(): Uint8Array {
    return this.bytes.subarray(0, this.used);
  }

  add(high: number, low: number, name: string): void {
    this.reserve(HEAD_BYTES + MAX_NAME_BYTES + 4);
    const { bytes, used } = this;
    const start = used + HEAD_BYTES;
    let length = bytes.write(name, start, MAX_NAME_BYTES + 4);
    if (length > MAX_NAME_BYTES) {
      length = bytes.write(name, start, MAX_NAME_BYTES - ELLIPSIS_BYTES);
      length += bytes.write('…', start + length);
    }
    bytes.writeInt32LE(high, used);
    bytes.writeInt32LE(low, used + 4);
    bytes[start - 1] = length;
    this.used = start + length;
  }

  copy({ bytes, starts }: NameList, index: number): void {
    const end = starts[index + 1];
    this.reserve(end - starts[index]);
    for (let at = starts[index]; at < end; at++) this.bytes[this.used++] = bytes[at];
  }

  dropFirst(bytes: number): void {
    this.bytes = this.bytes.subarray(bytes);
    this.used -= bytes;
  }

  private reserve(more: number): void {
    if (this.used + more <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.used + more));
    this.bytes.copy(larger, 0, 0, this.used);
    this.bytes = larger;
  }
}

/** An index of a block's entries. A name is decoded only when it is requested. */
export class NameList {
  readonly bytes: Buffer;
  readonly count: number;
  /** Where each entry starts, and where the last ends. */
  readonly starts = [0];
  /** The key of each entry, as two halves. */
  readonly keys: Int32Array;

  constructor(block: Uint8Array) {
    const bytes = Buffer.from(block.buffer, block.byteOffset, block.length);
    this.bytes = bytes;
    for (let at = 0; at + HEAD_BYTES <= bytes.length; ) {
      at += HEAD_BYTES + bytes[at + HEAD_BYTES - 1];
      if (at <= bytes.length) this.starts.push(at);
    }
    this.count = this.starts.length - 1;
    this.keys = new Int32Array(2 * this.count);
    for (let index = 0; index < this.count; index++) {
      this.keys[2 * index] = bytes.readInt32LE(this.starts[index]);
      this.keys[2 * index + 1] = bytes.readInt32LE(this.starts[index] + 4);
    }
  }

  /** False if the block ends in the middle of an entry. */
  get isWhole(): boolean {
    return this.starts[this.count] === this.bytes.length;
  }

  nameAt(index: number): string {
    return this.bytes.toString('utf8', this.starts[index] + HEAD_BYTES, this.starts[index + 1]);
  }

  /** Returns a block of the entries that `keep` accepts. */
  filter(keep: (index: number) => boolean): Uint8Array {
    const writer = new NameWriter();
    for (let index = 0; index < this.count; index++) if (keep(index)) writer.copy(this, index);
    return writer.block;
  }

  /** Returns a function that finds a name by its key. */
  lookup(): (high: number, low: number) => string | undefined {
    const indices = new Map<number, number>();
    for (let index = 0; index < this.count; index++)
      indices.set(fingerprintOf(this.keys[2 * index], this.keys[2 * index + 1]), index);
    return (high, low) => {
      const index = indices.get(fingerprintOf(high, low));
      return index === undefined ? undefined : this.nameAt(index);
    };
  }
}
