import { addValues, compare } from '../operators.js';
import { asNumber, booleanOf, finite, numericOf, type Present, type Value } from '../value.js';
import { anyValue, define, items, type Signature } from './signature.js';

const EARTH_RADIUS_KM = 6371.0088;
const RADIANS_PER_DEGREE = Math.PI / 180;

const ofNumber = (calculate: (x: number) => number): Signature =>
  define('number', [asNumber], (x) => finite(calculate(x)));

/** A long whole number is already rounded, and stays exact. */
const rounding = (round: (x: number) => number): Signature =>
  define('number', [anyValue], (x) => (typeof x === 'bigint' ? x : finite(round(asNumber(x)))));

/** Rounds halves away from zero, as CEL does. */
function round(x: number, digits = 0): Value {
  const scale = 10 ** Math.abs(digits);
  const rounded = Math.sign(x) * Math.round(digits < 0 ? Math.abs(x) / scale : Math.abs(x) * scale);
  return finite(digits < 0 ? rounded * scale : rounded / scale);
}

function extreme(sign: 1 | -1): Signature {
  const pick = (...lists: Present[][]): Value => {
    let best: Value = null;
    for (const list of lists) for (const item of list) if (best === null || sign * compare(item, best) > 0) best = item;
    return best;
  };
  return define('any', [items], pick, { isVariadic: true });
}

function sum(list: Present[]): Value {
  let total: Value = 0;
  for (const item of list) total = total === null ? null : addValues(total, item);
  return total;
}

function mean(list: Present[]): Value {
  const total = sum(list);
  return total === null ? null : finite(asNumber(total) / list.length);
}

/** Returns the great-circle distance in kilometres, by the haversine formula. */
function distance(latitude1: number, longitude1: number, latitude2: number, longitude2: number): Value {
  if (Math.abs(latitude1) > 90 || Math.abs(latitude2) > 90) return null;
  const haversine = (degrees: number): number => Math.sin((degrees * RADIANS_PER_DEGREE) / 2) ** 2;
  const cosines = Math.cos(latitude1 * RADIANS_PER_DEGREE) * Math.cos(latitude2 * RADIANS_PER_DEGREE);
  const chord = haversine(latitude2 - latitude1) + cosines * haversine(longitude2 - longitude1);
  return finite(2 * EARTH_RADIUS_KM * Math.asin(Math.sqrt(Math.min(1, chord))));
}

function bucket(x: number, edges: Present[]): Value {
  return Number.isNaN(x) ? null : items(edges).filter((edge) => asNumber(edge) <= x).length;
}

function toWhole(value: Present): Value {
  const numeric = numericOf(value);
  return typeof numeric === 'bigint' ? numeric : finite(Math.trunc(numeric));
}

export const NUMBER_FUNCTIONS: Record<string, Signature> = {
  log: ofNumber(Math.log),
  log2: ofNumber(Math.log2),
  log10: ofNumber(Math.log10),
  log1p: ofNumber(Math.log1p),
  exp: ofNumber(Math.exp),
  sqrt: ofNumber(Math.sqrt),
  sin: ofNumber(Math.sin),
  cos: ofNumber(Math.cos),
  abs: ofNumber(Math.abs),
  sign: ofNumber(Math.sign),
  pow: define('number', [asNumber, asNumber], (base, exponent) => finite(base ** exponent)),
  floor: rounding(Math.floor),
  ceil: rounding(Math.ceil),
  round: define('number', [asNumber, asNumber], round, { required: 1 }),
  clamp: define('number', [asNumber, asNumber, asNumber], (x, low, high) => finite(Math.max(low, Math.min(high, x)))),
  bucket: define('number', [asNumber, items], bucket),
  distance: define('number', [asNumber, asNumber, asNumber, asNumber], distance),
  min: extreme(-1),
  max: extreme(1),
  sum: define('number', [items], sum),
  mean: define('number', [items], mean),
  int: define('number', [anyValue], toWhole, { expects: 'a number' }),
  double: define('number', [anyValue], (value) => finite(Number(numericOf(value))), { expects: 'a number' }),
  bool: define('boolean', [anyValue], (value) => booleanOf(value) ?? null, { expects: 'true or false' }),
};
