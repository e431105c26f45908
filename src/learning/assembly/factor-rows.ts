// Stores the factors of a batch's keys, lists those of one row, and takes one step of learning.
import { actives, homes, ids, order, values, wideValues, wireCounts, work } from '../../records/assembly/memory';
import { clampLanes, clear, padded, sumOfLanes } from './groups';

// A group's home in `work` holds its factors as pulled, its local factors and its gradients, each `span` bytes long.
// Three floats follow: the accumulator that damps local steps, the squared gradients, and the accumulator as pulled. A
// key that has no factors yet has no home.
export let span: usize = 0;
export let groupBytes: usize = 0;
let groups: usize = 0;
let rank: usize = 0;
let penalty: f32 = 0;
/** The bytes that precede a key's groups in a pull and a push. */
let headBytes: usize = 0;

/** Copies each key's pulled factors to its home. `width` is the floats of a key in the pull. */
export function spreadFactors(size: usize, width: usize, groupCount: usize, groupSize: usize, l2: f32): void {
  penalty = l2;
  groups = groupCount;
  rank = groupSize;
  const bytes = padded(groupSize);
  span = bytes;
  groupBytes = 3 * bytes + 16;
  const wireGroup = (groupSize + 1) << 2;
  headBytes = (width << 2) - groupCount * wireGroup;
  const lastLanes = i32x4.lt_s(i32x4(0, 1, 2, 3), i32x4.splat((((groupSize - 1) & 3) + 1) as i32));
  let home = work;
  store<usize>(homes, 0);
  for (let place: usize = 0; place < size; place++) {
    let wire = wideValues + place * (width << 2) + headBytes;
    const hasFactors = load<f32>(wire + wireGroup - 4) > 0;
    store<usize>(load<usize>(place << 2, order) << 2, hasFactors ? home : 0, homes);
    if (!hasFactors) continue;
    for (let group: usize = 0; group < groupCount; group++, wire += wireGroup, home += 3 * bytes + 16) {
      for (let at: usize = 0; at < bytes; at += 16) {
        let factors = v128.load(wire + at);
        if (at + 16 === bytes) factors = v128.and(factors, lastLanes);
        v128.store(home + at, factors);
        v128.store(home + bytes + at, factors);
        v128.store(home + 2 * bytes + at, f32x4.splat(0));
      }
      v128.store(home + 3 * bytes, v128.load32_zero(wire + wireGroup - 4));
      store<f32>(home + 3 * bytes, load<f32>(wire + wireGroup - 4), 8);
    }
  }
}

/**
 * Replaces a group's gradient by the one that makes the shard's single step end where the local pass ended. The rate of
 * new factors falls quickly, so one step on their summed gradients would end elsewhere.
 */
export function matchLocalPass(home: usize, count: f32, rate: f32, beta: f32, concurrency: f32): void {
  const bytes = span;
  const sums = home + 3 * bytes;
  const step = beta > 0 ? rate / (beta + sqrt(load<f32>(sums, 8) + load<f32>(sums, 4))) : rate;
  const shrinking = penalty * count;
  const byMove = f32x4.splat((1 / step + shrinking) / concurrency);
  for (let at = home; at < home + bytes; at += 16) {
    const pulled = v128.load(at);
    const moved = f32x4.mul(f32x4.sub(pulled, v128.load(at + bytes)), byMove);
    v128.store(at + 2 * bytes, f32x4.sub(moved, f32x4.mul(pulled, f32x4.splat(shrinking))));
  }
}

/** Writes the groups of the push. The heads and counts must be there already. */
export function collectFactors(size: usize, rate: f32, beta: f32, concurrency: f32): void {
  const bytes = span;
  const wireGroup = (rank + 1) << 2;
  const bound = f32x4.splat(1e15);
  for (let place: usize = 0, wire = wideValues; place < size; place++) {
    wire += headBytes;
    // A vector store may spill past a key's last group, into the next key's head.
    const nextHead = v128.load(wire + groups * wireGroup);
    let home = load<usize>(load<usize>(place << 2, order) << 2, homes);
    if (!home) {
      inline.always(clear(wire, groups * wireGroup));
      wire += groups * wireGroup;
      v128.store(wire, nextHead);
      continue;
    }
    for (let group: usize = 0; group < groups; group++, wire += wireGroup, home += groupBytes) {
      if (concurrency > 0) matchLocalPass(home, load<i32>(place << 2, wireCounts) as f32, rate, beta, concurrency);
      for (let at: usize = 0; at < bytes; at += 16)
        v128.store(wire + at, inline.always(clampLanes(v128.load(home + 2 * bytes + at), bound)));
      const squares = load<f32>(home + 3 * bytes, 4);
      store<f32>(wire + wireGroup - 4, squares < 1e30 ? squares : 1e30);
    }
    v128.store(wire, nextHead);
  }
}

// An item of `actives` is a home, a value, a field's index, and the feature's byte offset in `ids`.
export const VALUE: usize = 4;
export const FIELD: usize = 8;
export const FEATURE: usize = 12;

/** Lists a row's features that have factors, and returns where the list ends. */
export function listActives(first: usize, end: usize): usize {
  let item = actives;
  for (let at = first; at < end; at += 4) {
    const home = load<usize>(load<usize>(at, ids) << 2, homes);
    store<usize>(item, home);
    store<u32>(item, load<u32>(at, values), VALUE);
    store<usize>(item, at, FEATURE);
    item += usize(home !== 0) << 4;
  }
  return item;
}

/**
 * Takes a damped local step for one group. The gradient is `sourceScale` × the vector at `source`, minus `selfScale` ×
 * the group's own local factors. A `beta` of 0 means a fixed rate.
 */
export function learnGroup(
  home: usize,
  source: usize,
  sourceScale: f32,
  selfScale: f32,
  step: f32,
  beta: f32,
  concurrency: f32,
): void {
  const bytes = span;
  const local = home + bytes;
  const sourceScales = f32x4.splat(sourceScale);
  const selfScales = f32x4.splat(selfScale);
  let squares = f32x4.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    const gradient = f32x4.sub(
      f32x4.mul(sourceScales, v128.load(source + at)),
      f32x4.mul(selfScales, v128.load(local + at)),
    );
    v128.store(local + bytes + at, f32x4.add(v128.load(local + bytes + at), gradient));
    squares = f32x4.add(squares, f32x4.mul(gradient, gradient));
  }
  const square = inline.always(sumOfLanes(squares)) / (rank as f32);
  const sums = local + 2 * bytes;
  const accumulator = load<f32>(sums) + concurrency * square;
  store<f32>(sums, accumulator);
  store<f32>(sums, load<f32>(sums, 4) + square, 4);
  if (step === 0) return;
  const rate = beta > 0 ? step / (beta + sqrt(accumulator)) : step;
  const moves = f32x4.splat(rate * sourceScale);
  const kept = f32x4.splat(rate * selfScale + max<f32>(0, 1 - rate * penalty));
  for (let at: usize = 0; at < bytes; at += 16)
    v128.store(local + at, f32x4.sub(f32x4.mul(kept, v128.load(local + at)), f32x4.mul(moves, v128.load(source + at))));
}

/** Returns the dot product of the factors as pulled with the gradient that `learnGroup` describes. */
export function slopeAlong(home: usize, source: usize, sourceScale: f32, selfScale: f32): f32 {
  let total = f32x4.splat(0);
  for (let at: usize = 0; at < span; at += 16) {
    const factors = v128.load(home + at);
    const gradient = f32x4.sub(
      f32x4.mul(f32x4.splat(sourceScale), v128.load(source + at)),
      f32x4.mul(f32x4.splat(selfScale), factors),
    );
    total = f32x4.add(total, f32x4.mul(gradient, factors));
  }
  return inline.always(sumOfLanes(total));
}
