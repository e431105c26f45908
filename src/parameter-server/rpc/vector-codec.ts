import { floatsOf } from '../../base/vectors.js';

/*
 * A vector of rows of 32-bit words, lane by lane and byte by byte, so that like bytes lie together for the compressor:
 *   uint32 rows, uint32 lanes; then for each lane a byte of kind, a byte of width, its parameters, and `width` planes.
 */

/**
 * - `exact` keeps every bit.
 * - `signed` is fixed point, in units of the largest magnitude in each run of values. Zero stays zero.
 * - `magnitude` is for sums of squares, whose relative error matters: it keeps a float's upper bits.
 */
export type ColumnEncoding = (typeof LANES)[number];
const LANES = ['exact', 'signed', 'magnitude'] as const;

/** One large value costs only its run their precision. */
const RUN = 64;
const MANTISSA_BITS = 23;
const LARGEST_FLOAT_BITS = 0x7f7fffff;

interface Coded {
  kind: ColumnEncoding;
  width: number;
  parameters: Int32Array;
  codes: Int32Array;
}

function parameterCount(kind: ColumnEncoding, rows: number): number {
  if (kind === 'signed') return Math.ceil(rows / RUN);
  return kind === 'magnitude' ? 2 : 0;
}

/** Both lossy kinds round up with a probability equal to the fraction, so that a value's expectation is itself. */
function codeSigned(words: Int32Array, width: number, random: () => number): Coded | undefined {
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

/** Between two powers of two a float's bits count evenly, so rounding them is rounding the value. */
function codeMagnitudes(words: Int32Array, width: number, random: () => number): Coded | undefined {
  let least = LARGEST_FLOAT_BITS;
  let most = 0;
  for (let at = 0; at < words.length; at++) {
    const bits = words[at];
    if (bits < 0 || bits >= 0x7f000000) return undefined;
    if (bits > most) most = bits;
    if (bits < least && bits > 0) least = bits;
  }
  let shift = 0;
  while ((most >> shift) - (least >> shift) > 2 ** (8 * width) - 3) shift++;
  if (shift > MANTISSA_BITS) return undefined;
  const base = (least >> shift) - 1;
  const step = 2 ** shift;
  const codes = new Int32Array(words.length);
  for (let at = 0; at < words.length; at++)
    if (words[at] !== 0) codes[at] = ((words[at] + Math.floor(random() * step)) >> shift) - base;
  return { kind: 'magnitude', width, parameters: Int32Array.of(base, shift), codes };
}

/** A signed lane takes `width` bytes a value, and a lane of magnitudes one less. One that cannot be rounded stays exact. */
export function encodeVector(
  words: Int32Array,
  lanes: ColumnEncoding[],
  width: number,
  random = Math.random,
): Uint8Array {
  const rows = words.length / lanes.length;
  const parts: Uint8Array[] = [new Uint8Array(Uint32Array.of(rows, lanes.length).buffer)];
  for (const [lane, kind] of lanes.entries()) {
    const column = lanes.length === 1 ? words : new Int32Array(rows);
    for (let row = 0; column !== words && row < rows; row++) column[row] = words[row * lanes.length + lane];
    let coded: Coded | undefined;
    if (kind === 'signed') coded = codeSigned(column, width, random);
    if (kind === 'magnitude') coded = codeMagnitudes(column, Math.max(1, width - 1), random);
    coded ??= { kind: 'exact', width: 4, parameters: new Int32Array(0), codes: column };
    const { codes } = coded;
    const planes = new Uint8Array(coded.width * rows);
    for (let plane = 0; plane < coded.width; plane++)
      for (let row = 0, at = plane * rows; row < rows; row++) planes[at + row] = codes[row] >> (8 * plane);
    parts.push(Uint8Array.of(LANES.indexOf(coded.kind), coded.width), new Uint8Array(coded.parameters.buffer), planes);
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
  const [rows, lanes] = takeWords(2);
  if (rows < 0 || lanes < 1 || rows * lanes > encoded.length)
    throw new RangeError('a filtered vector has no such size');
  const words = new Int32Array(rows * lanes);
  const floats = floatsOf(words);
  for (let lane = 0; lane < lanes; lane++) {
    const [index, width] = take(2);
    const kind = LANES[index];
    if (!kind || width < 1 || width > 4) throw new RangeError('a filtered vector is of an unknown kind');
    const parameters = takeWords(parameterCount(kind, rows));
    const planes = take(width * rows);
    const units = floatsOf(parameters);
    for (let row = 0, at = lane; row < rows; row++, at += lanes) {
      let code = planes[row];
      for (let plane = 1; plane < width; plane++) code |= planes[plane * rows + row] << (8 * plane);
      if (kind === 'exact') words[at] = code;
      else if (kind === 'signed') floats[at] = ((code >>> 1) ^ -(code & 1)) * units[(row / RUN) | 0];
      else if (code !== 0) words[at] = (code + parameters[0]) << parameters[1];
    }
  }
  return words;
}
