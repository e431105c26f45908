/** The powers that writing a double can need. */
export const LOWEST_POWER = -292;
const HIGHEST_POWER = 324;

/** Each entry is the first 128 bits of a power of ten, rounded up, in little-endian order. */
export const POWER_BYTES = 16;

function leadingBits(exponent: number): bigint {
  const power = 10n ** BigInt(Math.abs(exponent));
  const bits = BigInt(Math.floor(Math.abs(exponent) * Math.log2(10)) + 1);
  const numerator = exponent < 0 ? 1n << (127n + bits) : power << 128n;
  const denominator = exponent < 0 ? power : 1n << bits;
  return (numerator + denominator - 1n) / denominator;
}

/** Returns the table with which assembly/shortest.ts converts floats. */
export function powersOfTen(): Uint8Array {
  const halves = new BigUint64Array(2 * (HIGHEST_POWER - LOWEST_POWER + 1));
  for (let exponent = LOWEST_POWER; exponent <= HIGHEST_POWER; exponent++) {
    const bits = leadingBits(exponent);
    halves[2 * (exponent - LOWEST_POWER)] = bits;
    halves[2 * (exponent - LOWEST_POWER) + 1] = bits >> 64n;
  }
  return new Uint8Array(halves.buffer);
}
