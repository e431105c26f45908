/** Bytes that readers scan in place, one at a time or a word at a time. */
export class Bytes {
  readonly data: Buffer;
  readonly view: DataView;

  constructor(data: Uint8Array) {
    this.data = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    this.view = new DataView(data.buffer, data.byteOffset, data.byteLength);
  }

  text(start: number, end: number): string {
    return this.data.toString('utf8', start, end);
  }
}

/** Reusable room for a value that has to be rewritten before it is read. */
export class Scratch {
  bytes = new Bytes(new Uint8Array(256));

  /** Puts text at the start of `bytes` and returns where it ends. */
  write(text: string): number {
    if (text.length * 3 > this.bytes.data.length) this.bytes = new Bytes(new Uint8Array(text.length * 4));
    return this.bytes.data.write(text);
  }
}

export const isDigit = (byte: number): boolean => byte >= 48 && byte <= 57;

/** A copy of a typed array with room for at least `length` items. */
export function grown<T extends Int32Array | Float32Array | Float64Array | Uint8Array>(array: T, length: number): T {
  const larger = new (array.constructor as new (length: number) => T)(Math.max(length, array.length * 2));
  larger.set(array);
  return larger;
}

/** Copies bytes into or out of shared memory. V8's own `set` goes a byte at a time there, and `fill` is a plain memcpy. */
export function copyBytes(source: Uint8Array, target: Uint8Array, at: number): void {
  if (source.length > 0) Buffer.prototype.fill.call(target, source, at, at + source.length);
}
