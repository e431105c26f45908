// Writes features into the row, with the same keys as features/hash.ts. A name or an integer is queued: it goes
// into `tokens`, and its column's hash into `keys` as the seed. `finishKeys` then hashes four at a time.
import { padded } from './bytes';
import { fields, keys, tokens, values } from './memory';
import { Node } from './nodes';
import { MAX_VALUE } from './protocol';

/** A token has room for a name shorter than this. Its last word holds the count of its bytes and the name's full length. */
export const TOKEN_BYTES: usize = 12;
/** In place of that word, these say that the feature has its key already, or that the first word is an integer. */
const HAS_KEY: u32 = 16;
const IS_INTEGER: u32 = 32;

// V8 rebuilds a vector literal at each use, but loads these in one instruction.
const FIRST = memory.data<u32>([0x9e3779b1, 0x9e3779b1, 0x9e3779b1, 0x9e3779b1], 16);
const SECOND = memory.data<u32>([0x27d4eb2f, 0x27d4eb2f, 0x27d4eb2f, 0x27d4eb2f], 16);
const MIX_FIRST = memory.data<u32>([0x85ebca6b, 0x85ebca6b, 0x85ebca6b, 0x85ebca6b], 16);
const MIX_SECOND = memory.data<u32>([0xc2b2ae35, 0xc2b2ae35, 0xc2b2ae35, 0xc2b2ae35], 16);
const LENGTH_BITS = memory.data<u32>([0xff000000, 0xff000000, 0xff000000, 0xff000000], 16);

/** The first feature in the queue. */
let firstQueued: usize = 0;

export function startQueue(first: usize): void {
  firstQueued = first;
}

function tokenOf(feature: usize): usize {
  return (feature - firstQueued) << 4;
}

export function clampValue(value: f64): f32 {
  if (abs(value) > MAX_VALUE) return copysign<f64>(MAX_VALUE, value) as f32;
  return value as f32;
}

/** Like `addNamed`, for a name shorter than TOKEN_BYTES. */
export function addShortNamed(feature: usize, node: Node, start: usize, length: usize, value: f32): void {
  const token = inline.always(tokenOf(feature));
  store<u32>(feature << 2, node.field, fields);
  store<f32>(feature << 2, value, values);
  store<u64>(feature << 3, load<u64>(changetype<usize>(node)), keys);
  v128.store(token, inline.always(padded(start, length)), tokens);
  store<usize>(token, length * 0x01000001, tokens + TOKEN_BYTES);
}

/** Queues a feature that has a name. */
export function addNamed(feature: usize, node: Node, start: usize, length: usize, value: f32): void {
  if (length < TOKEN_BYTES) inline.always(addShortNamed(feature, node, start, length, value));
  else inline.always(addLongNamed(feature, node, start, length, value));
}

/** Hashes the whole words of a long name into its seed at once, so that the remaining bytes fit in a token. */
function addLongNamed(feature: usize, node: Node, start: usize, length: usize, value: f32): void {
  const token = inline.always(tokenOf(feature));
  store<u32>(feature << 2, node.field, fields);
  store<f32>(feature << 2, value, values);
  let a = node.high;
  let b = node.low;
  const rest = start + (length & ~3);
  for (let at = start; at < rest; at += 4) {
    a = (a ^ load<u32>(at)) * 0x9e3779b1;
    a ^= a >> 15;
    b = (b + a) * 0x27d4eb2f;
    b ^= b >> 13;
  }
  store<u32>(feature << 3, a, keys);
  store<u32>(feature << 3, b, keys + 4);
  v128.store(token, inline.always(padded(rest, length & 3)), tokens);
  store<usize>(token, (length << 24) | (length & 3), tokens + TOKEN_BYTES);
}

function mixWord(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/** Mixes two words into a feature's key. */
export function finishKey(feature: usize, a: u32, b: u32): void {
  const high = inline.always(mixWord(a + b));
  const low = inline.always(mixWord(b ^ high));
  store<u32>(feature << 3, high, keys);
  store<u32>(feature << 3, low + u32(low === 0), keys + 4);
}

/** Completes a feature in the queue whose key has been written. */
export function addKeyed(feature: usize, field: u32, value: f32): void {
  store<u32>(inline.always(tokenOf(feature)), HAS_KEY, tokens + TOKEN_BYTES);
  store<u32>(feature << 2, field, fields);
  store<f32>(feature << 2, value, values);
}

/** Queues the feature of a small integer, such as a bin, within one facet of a column. */
export function addInteger(feature: usize, node: Node, facet: u32, integer: i32, value: f32): void {
  const token = inline.always(tokenOf(feature));
  store<u32>(feature << 3, node.high, keys);
  store<u32>(feature << 3, node.low + facet * 0x9e3779b1, keys + 4);
  store<i32>(token, integer, tokens);
  store<u32>(token, IS_INTEGER, tokens + TOKEN_BYTES);
  store<u32>(feature << 2, node.field, fields);
  store<f32>(feature << 2, value, values);
}

/** Adds a raw number. Its field is 0, which distinguishes it from a category. */
export function addRaw(feature: usize, node: Node, facet: u32, value: f32): void {
  addInteger(feature, node, facet, 0, value);
  store<u32>(feature << 2, 0, fields);
}

function fold(x: v128, by: i32): v128 {
  return v128.xor(x, i32x4.shr_u(x, by));
}

function mix(value: v128): v128 {
  const x = i32x4.mul(inline.always(fold(value, 16)), v128.load(MIX_FIRST));
  return inline.always(fold(i32x4.mul(inline.always(fold(x, 13)), v128.load(MIX_SECOND)), 16));
}

/** Hashes the queued features, which end at `end`. It may overwrite the keys of the next three. */
export function finishKeys(end: usize): void {
  for (let feature = firstQueued, token: usize = 0; feature < end; feature += 4, token += 64) {
    const one = v128.load(token, tokens);
    const two = v128.load(token, tokens + 16);
    const three = v128.load(token, tokens + 32);
    const four = v128.load(token, tokens + 48);
    const fronts = v128.shuffle<i32>(one, two, 0, 4, 1, 5);
    const nextFronts = v128.shuffle<i32>(three, four, 0, 4, 1, 5);
    const backs = v128.shuffle<i32>(one, two, 2, 6, 3, 7);
    const nextBacks = v128.shuffle<i32>(three, four, 2, 6, 3, 7);
    const firstWord = v128.shuffle<i64>(fronts, nextFronts, 0, 2);
    const secondWord = v128.shuffle<i64>(fronts, nextFronts, 1, 3);
    const lengths = v128.shuffle<i64>(backs, nextBacks, 1, 3);
    const hasTwoWords = i32x4.shr_s(i32x4.shl(lengths, 28), 31);
    const hasOneWord = i32x4.shr_s(i32x4.shl(lengths, 29), 31);
    const hasWords = v128.or(hasOneWord, hasTwoWords);

    const seeds = v128.shuffle<i32>(v128.load(feature << 3, keys), v128.load(feature << 3, keys), 0, 2, 1, 3);
    const nextSeeds = v128.shuffle<i32>(
      v128.load(feature << 3, keys + 16),
      v128.load(feature << 3, keys + 16),
      0,
      2,
      1,
      3,
    );
    const a0 = v128.shuffle<i64>(seeds, nextSeeds, 0, 2);
    const b0 = v128.shuffle<i64>(seeds, nextSeeds, 1, 3);
    // The hash is computed for names of zero, one and two whole words. Each name's length then selects its result.
    const tail0 = v128.xor(a0, firstWord);
    const a1 = inline.always(fold(i32x4.mul(tail0, v128.load(FIRST)), 15));
    const b1 = inline.always(fold(i32x4.mul(i32x4.add(b0, a1), v128.load(SECOND)), 13));
    const tail1 = v128.xor(a1, secondWord);
    const a2 = inline.always(fold(i32x4.mul(tail1, v128.load(FIRST)), 15));
    const b2 = inline.always(fold(i32x4.mul(i32x4.add(b1, a2), v128.load(SECOND)), 13));
    const tail2 = v128.xor(a2, v128.shuffle<i64>(backs, nextBacks, 0, 2));
    const tail = v128.bitselect(tail2, v128.bitselect(tail1, tail0, hasWords), hasTwoWords);
    const b = v128.bitselect(b2, v128.bitselect(b1, b0, hasWords), hasTwoWords);

    const ofName = i32x4.mul(v128.xor(tail, v128.and(lengths, v128.load(LENGTH_BITS))), v128.load(FIRST));
    const isInteger = i32x4.shr_s(i32x4.shl(lengths, 26), 31);
    const last = v128.bitselect(v128.xor(a0, inline.always(mix(firstWord))), ofName, isInteger);
    const first = inline.always(mix(i32x4.add(last, b)));
    const second = inline.always(mix(v128.xor(b, first)));
    const hasKey = i32x4.shr_s(i32x4.shl(lengths, 27), 31);
    const high = v128.bitselect(a0, first, hasKey);
    const low = v128.bitselect(b0, i32x4.sub(second, i32x4.eq(second, i32x4.splat(0))), hasKey);
    v128.store(feature << 3, v128.shuffle<i32>(high, low, 0, 4, 1, 5), keys);
    v128.store(feature << 3, v128.shuffle<i32>(high, low, 2, 6, 3, 7), keys + 16);
  }
  firstQueued = end;
}
