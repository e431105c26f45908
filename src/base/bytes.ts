/** Two views of the same memory, so that readers can scan it in place by the byte or by the word. */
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

/** A reusable buffer for a value that must be rewritten before it is read, such as a string with escapes. */
export class Scratch {
  bytes = new Bytes(new Uint8Array(256));

  /** Writes text at the start of `bytes`, and returns its length in bytes. */
  write(text: string): number {
    if (text.length * 3 > this.bytes.data.length) this.bytes = new Bytes(new Uint8Array(text.length * 4));
    return this.bytes.data.write(text);
  }
}

export const isDigit = (byte: number): boolean => byte >= 48 && byte <= 57;

/** Returns a copy of a typed array that is twice as long, or `length` items long if that is more. */
export function grown<T extends Int32Array | Float32Array | Float64Array | Uint8Array>(array: T, length: number): T {
  const larger = new (array.constructor as new (length: number) => T)(Math.max(length, array.length * 2));
  larger.set(array);
  return larger;
}

/** Copies bytes into or out of shared memory. There, V8's `set` copies one byte at a time, while `fill` uses memcpy. */
export function copyBytes(source: Uint8Array, target: Uint8Array, at: number): void {
  if (source.length > 0) Buffer.prototype.fill.call(target, source, at, at + source.length);
}
