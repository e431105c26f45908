import { type Bytes, isDigit, Scratch } from '../../base/bytes.js';

const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/**
 * Parses a decimal number with correct rounding, so that every spelling gives the same value. Other text gives NaN. The
 * byte values are ASCII: 43 is "+", 45 is "-", 46 is ".", 48 is "0" and 101 is "e".
 */
export function parseNumber(bytes: Bytes, start: number, end: number): number {
  const { data } = bytes;
  let at = start;
  const negative = data[at] === 45;
  if (negative || data[at] === 43) at++;
  let mantissa = 0;
  let digits = 0;
  let exponent = 0;
  for (; at < end && isDigit(data[at]); at++, digits++) mantissa = mantissa * 10 + (data[at] - 48);
  if (at < end && data[at] === 46) {
    for (at++; at < end && isDigit(data[at]); at++, digits++, exponent--) mantissa = mantissa * 10 + (data[at] - 48);
  }
  if (digits === 0) return Number.NaN;
  if (at < end) {
    if ((data[at++] | 32) !== 101 || at === end) return Number.NaN;
    const sign = data[at] === 45 ? -1 : 1;
    if ((sign < 0 || data[at] === 43) && ++at === end) return Number.NaN;
    let written = 0;
    for (; at < end; at++) {
      if (!isDigit(data[at])) return Number.NaN;
      written = written * 10 + (data[at] - 48);
    }
    exponent += sign * written;
  }
  // One operation on two exact doubles rounds correctly (Clinger's fast path). Other numbers are left to `Number`.
  if (mantissa > Number.MAX_SAFE_INTEGER || exponent < -22 || exponent > 22) return Number(bytes.text(start, end));
  const value = exponent < 0 ? mantissa / POWERS_OF_TEN[-exponent] : mantissa * POWERS_OF_TEN[exponent];
  return negative ? -value : value;
}

const scratch = new Scratch();

export function toNumber(text: string): number {
  const end = scratch.write(text);
  return parseNumber(scratch.bytes, 0, end);
}

export const NON_FINITE = /^[+-]?(nan|inf|infinity)$/i;

const DECIMAL = /^([+-]?)(0|[1-9]\d*)?(?:\.(\d*))?(?:[eE]([+-]?\d{1,2}))?$/;

/**
 * Returns the canonical spelling of a number that is used as a category: `5.0`, `+5` and `0.5e1` all become `5`. It
 * works on the digits, so long ids stay exact. It returns undefined for other text, and for codes with leading zeros.
 */
export function plainSpelling(text: string): string | undefined {
  const match = text.length <= 64 ? DECIMAL.exec(text) : null;
  if (!match || (!match[2] && !match[3])) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0'] = match;
  const point = whole.length + Number(exponent);
  const digits = '0'.repeat(Math.max(0, -point)) + (whole + fraction).padEnd(point, '0');
  const before = digits.slice(0, Math.max(0, point)).replace(/^0+/, '') || '0';
  const after = digits.slice(Math.max(0, point)).replace(/0+$/, '');
  const magnitude = after ? `${before}.${after}` : before;
  return sign === '-' && magnitude !== '0' ? `-${magnitude}` : magnitude;
}

const float = new DataView(new ArrayBuffer(4));

/** Returns a number's bin, read from its float bits. Each doubling of the magnitude has two bins, and zero has its own. */
export function magnitudeBin(value: number): number {
  float.setFloat32(0, Math.abs(value));
  const bin = float.getUint32(0) >>> 22;
  return value < 0 ? -bin : bin;
}

/** Returns the edge of a `magnitudeBin` bin that is nearer to zero. */
export function magnitudeEdge(bin: number): number {
  float.setUint32(0, Math.abs(bin) << 22);
  return Math.sign(bin) * float.getFloat32(0);
}
