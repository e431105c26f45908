// Finds the shortest decimal that reads back as the same float, by Giulietti's Schubfach method. A 32-bit float is
// judged by its own precision, so 0.1f gives 0.1.

/** The latest decimal is its digits times ten to this power. The digits may end with zeros. */
export let shortestExponent = 0;

/** The address of the entry for 10⁰ in the table of powers of ten, which ../powers-of-ten.ts describes. */
let powers: usize = 0;

export function usePowersOfTen(address: usize): void {
  powers = address;
}

/** Returns the upper half of a 128-bit product. */
function multiplyHigh(a: u64, b: u64): u64 {
  const aLow = a & 0xffffffff;
  const bLow = b & 0xffffffff;
  const middle = (a >> 32) * bLow + ((aLow * bLow) >> 32);
  const otherMiddle = aLow * (b >> 32) + (middle & 0xffffffff);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (otherMiddle >> 32);
}

/** Returns the top 64 bits of a power's product with a factor. The last bit is set if they are not exact. */
function scaled(power: usize, factor: u64): u64 {
  const high = load<u64>(power, 8);
  const carried = inline.always(multiplyHigh(load<u64>(power), factor));
  const middle = high * factor + carried;
  const top = inline.always(multiplyHigh(high, factor)) + u64(middle < carried);
  return top | u64(middle > 1);
}

function withExponent(digits: u64, exponent: i32): u64 {
  shortestExponent = exponent;
  return digits;
}

/** Converts `significand` × 2^`exponent`. At a power of two, the float below is nearer than the one above. */
function convert(significand: u64, exponent: i32, isLowerNearer: bool): u64 {
  // These are the floors of log10(2^exponent), or of three quarters of that power, and of log2(10^-decimalExponent).
  const decimalExponent = (exponent * 1262611 - (isLowerNearer ? 524031 : 0)) >> 22;
  const shift = (exponent + ((-decimalExponent * 1741647) >> 19) + 1) as u64;
  const power = powers - (decimalExponent << 4);
  // The float, and the bounds of the numbers that round to it, in quarters of the last digit.
  const isOdd = significand & 1;
  const quarters = significand << 2;
  const value = inline.always(scaled(power, quarters << shift));
  const lowest = inline.always(scaled(power, (quarters - 2 + u64(isLowerNearer)) << shift)) + isOdd;
  const highest = inline.always(scaled(power, (quarters + 2) << shift)) - isOdd;
  const below = value >> 2;
  if (below >= 10) {
    const shorter = below / 10;
    const shorterAboveFits = 40 * shorter + 40 <= highest;
    const shorterBelowFits = lowest <= 40 * shorter;
    if (shorterAboveFits !== shorterBelowFits)
      return withExponent(shorter + u64(shorterAboveFits), decimalExponent + 1);
  }
  const aboveFits = 4 * below + 4 <= highest;
  const belowFits = lowest <= 4 * below;
  // If both fit, the nearer one is taken, and at a tie the even one.
  const isAboveNearer = value + (below & 1) > 4 * below + 2;
  const roundsUp = select<bool>(isAboveNearer, aboveFits, aboveFits === belowFits);
  return withExponent(below + u64(roundsUp), decimalExponent);
}

/** Returns the digits of a finite IEEE 754 float of any width, without its sign. */
export function shortestDigits(bits: u64, exponentBits: i32, fractionBits: i32): u64 {
  const fraction = bits & (((1 as u64) << fractionBits) - 1);
  const maxExponent = (1 << exponentBits) - 1;
  const storedExponent = ((bits >> fractionBits) as i32) & maxExponent;
  if (storedExponent === 0 && fraction === 0) return withExponent(0, 0);
  const significand = fraction | (u64(storedExponent !== 0) << fractionBits);
  const exponent = max(storedExponent, 1) - (maxExponent >> 1) - fractionBits;
  const isSmallInteger = exponent <= 0 && (ctz(significand) as i32) >= -exponent;
  if (isSmallInteger) return withExponent(significand >> -exponent, 0);
  return convert(significand, exponent, fraction === 0 && storedExponent > 1);
}

/** Most amounts have few decimals. Up to 15 digits, a decimal that reads back as the double is its shortest. */
export function shortestDigitsOfDouble(value: f64): u64 {
  const magnitude = abs(value);
  const millionths = nearest(magnitude * 1e6);
  const isShort = magnitude < 1e9 && magnitude > 0 && millionths / 1e6 === magnitude;
  return isShort ? withExponent(millionths as i64, -6) : shortestDigits(reinterpret<u64>(value), 11, 52);
}
