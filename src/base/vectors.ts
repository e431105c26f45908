/* Vectors are sent and stored as bytes. These functions convert between the two by viewing the same memory. */

export const bytesOf = (vector: ArrayBufferView): Uint8Array =>
  new Uint8Array(vector.buffer, vector.byteOffset, vector.byteLength);

/** Views bytes as words, copying only where a decoder left them unaligned. */
export function wordsOf(bytes: Uint8Array): Int32Array {
  const aligned = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  return new Int32Array(aligned.buffer, aligned.byteOffset, aligned.byteLength >>> 2);
}

export function floatsOf(bytes: Uint8Array | Int32Array): Float32Array {
  const words = bytes instanceof Int32Array ? bytes : wordsOf(bytes);
  return new Float32Array(words.buffer, words.byteOffset, words.length);
}
