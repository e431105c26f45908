import { floatsOf } from '../../base/vectors.js';

/*
 * Encodes a matrix of 32-bit words column by column, and each column as byte planes, so that similar bytes are adjacent
 * for the compressor. The layout is uint32 rows and uint32 columns. Then each column has a byte for its encoding, a
 * byte for its width, its parameters, and `width` planes.
 */

/**
 * - `exact` keeps every bit.
 * - `signed` is fixed point, in units of the largest magnitude in each run of values. Zero stays zero.
 * - `magnitude` is for sums of squares, whose relative error matters: it keeps a float's upper bits.
 */
export type ColumnEncoding = (typeof ENCODINGS)[number];
const ENCODINGS = ['exact', 'signed', 'magnitude'] as const;

/** Each run of this many values has its own scale, so one large value lowers the precision of only its run. */
const RUN = 64;
const MANTISSA_BITS = 23;
const LARGEST_FLOAT_BITS = 0x7f7fffff;

interface EncodedColumn {
  kind: ColumnEncoding;
  width: number;
  parameters: Int32Array;
  codes: Int32Array;
}

function parameterCount(kind: ColumnEncoding, rows: number): number {
  if (kind === 'signed') return Math.ceil(rows / RUN);
  return kind === 'magnitude' ? 2 : 0;
}

/** Both lossy encodings round up with a probability equal to the fraction, so the rounding is unbiased. */
function encodeSigned(words: Int32Array, width: number, random: () => number): EncodedColumn | undefined {
  const values = floatsOf(words);
  const units = new Float32Array(parameterCount('signed', values.length));
  const codes = new Int32Array(values.length);
  // One level is spare, for a unit that was rounded down.
  const levels = 2 ** (8 * width - 1) - 2;
  for (let run = 0; run < units.length; run++) {
    const end = Math.min(values.length, RUN * (run + 1));
    let largest = 0;
    for (let at = RUN * run; at < end; at++) largest = Math.max(largest, Math.abs(values[at]));
    if (!(largest < 1e38)) return undefined;
    units[run] = Math.max(largest / levels, 1e-37);
    const inverse = 1 / units[run];
    for (let at = RUN * run; at < end; at++) {
      const level = Math.floor(values[at] * inverse + random());
      codes[at] = (level << 1) ^ (level >> 31);
    }
  }
  return { kind: 'signed', width, parameters: new Int32Array(units.buffer), codes };
}

/** Between two powers of two, a float is linear in its bits, so rounding the bits rounds the value. */
function encodeMagnitudes(words: Int32Array, width: number, random: () => number): EncodedColumn | undefined {
  let min = LARGEST_FLOAT_BITS;
  let max = 0;
  for (let at = 0; at < words.length; at++) {
    const bits = words[at];
    if (bits < 0 || bits >= 0x7f000000) return undefined;
    if (bits > max) max = bits;
    if (bits < min && bits > 0) min = bits;
  }
  let shift = 0;
  while ((max >> shift) - (min >> shift) > 2 ** (8 * width) - 3) shift++;
  if (shift > MANTISSA_BITS) return undefined;
  const base = (min >> shift) - 1;
  const step = 2 ** shift;
  const codes = new Int32Array(words.length);
  for (let at = 0; at < words.length; at++)
    if (words[at] !== 0) codes[at] = ((words[at] + Math.floor(random() * step)) >> shift) - base;
  return { kind: 'magnitude', width, parameters: Int32Array.of(base, shift), codes };
}

/**
 * A signed column takes `width` bytes a value, and a magnitude column one less. A column that cannot be rounded stays
 * exact.
 */
export function encodeVector(
  words: Int32Array,
  columns: ColumnEncoding[],
  width: number,
  random = Math.random,
): Uint8Array {
  const rows = words.length / columns.length;
  const parts: Uint8Array[] = [new Uint8Array(Uint32Array.of(rows, columns.length).buffer)];
  for (const [column, kind] of columns.entries()) {
    const columnWords = columns.length === 1 ? words : new Int32Array(rows);
    for (let row = 0; columnWords !== words && row < rows; row++)
      columnWords[row] = words[row * columns.length + column];
    let coded: EncodedColumn | undefined;
    if (kind === 'signed') coded = encodeSigned(columnWords, width, random);
    if (kind === 'magnitude') coded = encodeMagnitudes(columnWords, Math.max(1, width - 1), random);
    coded ??= { kind: 'exact', width: 4, parameters: new Int32Array(0), codes: columnWords };
    const { codes } = coded;
    const planes = new Uint8Array(coded.width * rows);
    for (let plane = 0; plane < coded.width; plane++)
      for (let row = 0, at = plane * rows; row < rows; row++) planes[at + row] = codes[row] >> (8 * plane);
    parts.push(
      Uint8Array.of(ENCODINGS.indexOf(coded.kind), coded.width),
      new Uint8Array(coded.parameters.buffer),
      planes,
    );
  }
  return Buffer.concat(parts);
}

export function decodeVector(encoded: Uint8Array): Int32Array {
  let read = 0;
  const take = (length: number): Uint8Array => {
    if (read + length > encoded.length) throw new RangeError('a filtered vector is cut off');
    read += length;
    return encoded.subarray(read - length, read);
  };
  const takeWords = (count: number): Int32Array => new Int32Array(new Uint8Array(take(4 * count)).buffer);
  const [rows, columns] = takeWords(2);
  if (rows < 0 || columns < 1 || rows * columns > encoded.length)
    throw new RangeError('a filtered vector has no such size');
  const words = new Int32Array(rows * columns);
  const floats = floatsOf(words);
  for (let column = 0; column < columns; column++) {
    const [index, width] = take(2);
    const kind = ENCODINGS[index];
    if (!kind || width < 1 || width > 4) throw new RangeError('a filtered vector is of an unknown kind');
    const parameters = takeWords(parameterCount(kind, rows));
    const planes = take(width * rows);
    const units = floatsOf(parameters);
    for (let row = 0, at = column; row < rows; row++, at += columns) {
      let code = planes[row];
      for (let plane = 1; plane < width; plane++) code |= planes[plane * rows + row] << (8 * plane);
      if (kind === 'exact') words[at] = code;
      else if (kind === 'signed') floats[at] = ((code >>> 1) ^ -(code & 1)) * units[(row / RUN) | 0];
      else if (code !== 0) words[at] = (code + parameters[0]) << parameters[1];
    }
  }
  return words;
}
