// Computes the same hash as `hashBytes` in features/hash.ts, for four features at once. A scanner queues each feature:
// its name goes into `tokens`, and its column's hash into `keys` as the seed. `finishKeys` then hashes the whole run.
import { fields, keys, tokens, values } from './memory';

/** A token has room for a name shorter than this. Its last word holds the count of its bytes and the name's full length. */
export const TOKEN_BYTES: usize = 12;

/** Loading sixteen bytes from `MASKS + 16 - n` gives a mask of the first n. */
const MASKS = memory.data<i64>([-1, -1, 0, 0], 32);
// V8 rebuilds a vector literal at each use, but loads these in one instruction.
const FIRST = memory.data<u32>([0x9e3779b1, 0x9e3779b1, 0x9e3779b1, 0x9e3779b1], 16);
const SECOND = memory.data<u32>([0x27d4eb2f, 0x27d4eb2f, 0x27d4eb2f, 0x27d4eb2f], 16);
const MIX_FIRST = memory.data<u32>([0x85ebca6b, 0x85ebca6b, 0x85ebca6b, 0x85ebca6b], 16);
const MIX_SECOND = memory.data<u32>([0xc2b2ae35, 0xc2b2ae35, 0xc2b2ae35, 0xc2b2ae35], 16);
const LENGTH_BITS = memory.data<u32>([0xff000000, 0xff000000, 0xff000000, 0xff000000], 16);
const ONES = memory.data<f32>([1, 1, 1, 1], 16);

/** Loads up to sixteen bytes, padded with zeros. */
export function padded(start: usize, length: usize): v128 {
  return v128.and(v128.load(start), v128.load(16 - length, MASKS));
}

function storeSeed(feature: usize, seed: usize): void {
  store<u32>(feature << 2, load<u32>(seed, 4), fields);
  store<u64>(feature << 3, load<u64>(seed), keys);
}

/** Like `queueFeature`, for a name shorter than TOKEN_BYTES. */
export function queueShortFeature(feature: usize, token: usize, seed: usize, start: usize, length: usize): void {
  inline.always(storeSeed(feature, seed));
  v128.store(token, inline.always(padded(start, length)), tokens);
  store<usize>(token, length * 0x01000001, tokens + TOKEN_BYTES);
}

/** Queues a feature for hashing. `token` is a byte offset in `tokens`, and `seed` is the address of the column's hash. */
export function queueFeature(feature: usize, token: usize, seed: usize, start: usize, length: usize): void {
  if (length < TOKEN_BYTES) inline.always(queueShortFeature(feature, token, seed, start, length));
  else {
    inline.always(storeSeed(feature, seed));
    inline.always(queueLongName(feature, token, start, length));
  }
}

/** Hashes the whole words of a long name into its seed at once, so that the remaining bytes fit in a token. */
function queueLongName(feature: usize, token: usize, start: usize, length: usize): void {
  let a = load<u32>(feature << 3, keys);
  let b = load<u32>(feature << 3, keys + 4);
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

function fold(x: v128, by: i32): v128 {
  return v128.xor(x, i32x4.shr_u(x, by));
}

function mix(value: v128): v128 {
  const x = i32x4.mul(inline.always(fold(value, 16)), v128.load(MIX_FIRST));
  return inline.always(fold(i32x4.mul(inline.always(fold(x, 13)), v128.load(MIX_SECOND)), 16));
}

/** Hashes the features from `first` up to `end`, and sets their values to 1. It may overwrite the next three features. */
export function finishKeys(first: usize, end: usize): void {
  for (let feature = first, token: usize = 0; feature < end; feature += 4, token += 64) {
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

    const last = i32x4.mul(v128.xor(tail, v128.and(lengths, v128.load(LENGTH_BITS))), v128.load(FIRST));
    const high = inline.always(mix(i32x4.add(last, b)));
    const mixed = inline.always(mix(v128.xor(b, high)));
    const low = i32x4.sub(mixed, i32x4.eq(mixed, i32x4.splat(0)));
    v128.store(feature << 3, v128.shuffle<i32>(high, low, 0, 4, 1, 5), keys);
    v128.store(feature << 3, v128.shuffle<i32>(high, low, 2, 6, 3, 7), keys + 16);
    v128.store(feature << 2, v128.load(ONES), values);
  }
}
