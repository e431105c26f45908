// Adds a row's crosses. While the row is read, each term of each cross collects the runs of features that match it.
// A term is numbered 3 × cross + its place in the cross.
import { clampValue, finishKey } from './hash';
import {
  crossMembers,
  fields,
  floatAt,
  intAt,
  keys,
  MAX_RUNS,
  runs,
  setFloat,
  setInt,
  termBits,
  termFeatures,
  termLists,
  triples,
  values,
} from './memory';
import { Node } from './nodes';

/** The features from `first` up to `end`. */
@unmanaged
class Run {
  first: usize;
  end: usize;
  next: usize;
}

/** The addresses of a term's first and last run, or 0. */
@unmanaged
class RunList {
  first: usize;
  last: usize;
}

const RUNS_END = runs + offsetof<Run>() * MAX_RUNS;
const NO_THIRD: usize = -1;

/** Bits that say which terms of the current cross a feature matches. */
const FIRST: u32 = 1;
const SECOND: u32 = 2;
const THIRD: u32 = 4;

let runsEnd: usize = runs;
/** One more than the highest term that has a run. */
let termsInUse: usize = 0;
/** Where the latest run ends. */
export let crossedEnd: usize = 0;
/** The row's first feature. `termBits` and `crossMembers` are indexed from there. */
let rowStart: usize = 0;

function listOf(term: usize): RunList {
  return changetype<RunList>(termLists + term * offsetof<RunList>());
}

export function clearRuns(): void {
  for (let term: usize = 0; term < termsInUse; term++) listOf(term).first = 0;
  termsInUse = 0;
  runsEnd = runs;
  crossedEnd = 0;
}

/** Runs must be added in the order of their features. */
export function addRun(term: usize, first: usize, end: usize): void {
  const list = inline.always(listOf(term));
  crossedEnd = end;
  if (list.first && changetype<Run>(list.last).end === first) {
    changetype<Run>(list.last).end = end;
    return;
  }
  if (runsEnd === RUNS_END) return;
  const run = changetype<Run>(runsEnd);
  run.first = first;
  run.end = end;
  run.next = 0;
  if (list.first) changetype<Run>(list.last).next = runsEnd;
  else list.first = runsEnd;
  list.last = runsEnd;
  runsEnd += offsetof<Run>();
  termsInUse = max(termsInUse, term + 1);
}

function addRuns(node: Node, first: usize, end: usize): void {
  if (first === end) return;
  for (let index: usize = 0; index < node.termCount; index++)
    addRun(load<u16>(node.terms + 2 * index) as usize, first, end);
}

/** Makes features take part in their column's crosses. */
export function markForCrosses(node: Node, first: usize, end: usize): void {
  if (node.termCount) addRuns(node, first, end);
}

function matches(feature: usize, bit: u32): bool {
  return ((load<u8>(feature - rowStart, termBits) as u32) & bit) !== 0;
}

/** Lists a term's features in `termFeatures` from index `from`, sets their bit, and returns where the list ends. */
function listFeatures(term: usize, bit: u32, from: usize): usize {
  let index = from;
  for (let at = listOf(term).first; at; at = changetype<Run>(at).next) {
    for (let feature = changetype<Run>(at).first; feature < changetype<Run>(at).end; feature++) {
      setInt(termFeatures, index++, feature);
      store<u8>(feature - rowStart, (load<u8>(feature - rowStart, termBits) as u32) | bit, termBits);
    }
  }
  return index;
}

/** The key comes from the sum of the members' keys, so neither column order nor term order matters. */
function addCross(feature: usize, first: usize, second: usize, third: usize): void {
  let high = load<u32>(first << 3, keys) + load<u32>(second << 3, keys);
  let low = load<u32>(first << 3, keys + 4) + load<u32>(second << 3, keys + 4);
  let field = intAt(fields, first) + intAt(fields, second);
  let product = (floatAt(values, first) as f64) * (floatAt(values, second) as f64);
  if (third !== NO_THIRD) {
    high += load<u32>(third << 3, keys);
    low += load<u32>(third << 3, keys + 4);
    field += intAt(fields, third);
    product *= floatAt(values, third) as f64;
  }
  inline.always(finishKey(feature, high, low));
  setInt(fields, feature, field as usize);
  setFloat(values, feature, inline.always(clampValue(product)));
  // The host names a cross after its members.
  const members = (feature - rowStart) * 12;
  store<usize>(members, first, crossMembers);
  store<usize>(members, second, crossMembers + 4);
  store<usize>(members, third, crossMembers + 8);
}

function addPairs(firstEnd: usize, secondEnd: usize, from: usize, limit: usize): isize {
  let size = from;
  for (let a: usize = 0; a < firstEnd; a++) {
    const i = intAt(termFeatures, a) as usize;
    const matchesBoth = inline.always(matches(i, SECOND));
    for (let b = firstEnd; b < secondEnd; b++) {
      const j = intAt(termFeatures, b) as usize;
      if (matchesBoth) {
        if (j === i || (j < i && inline.always(matches(j, FIRST)))) continue;
      }
      if (size === limit) return -1;
      inline.always(addCross(size++, i, j, NO_THIRD));
    }
  }
  return size;
}

function fits(i: usize, j: usize, k: usize): bool {
  return matches(i, FIRST) && matches(j, SECOND) && matches(k, THIRD);
}

/** If a set matches in several orders, only the lexicographically first one counts. */
function fitsInEarlierOrder(i: usize, j: usize, k: usize): bool {
  if (k < j && fits(i, k, j)) return true;
  if (j < i && (fits(j, i, k) || fits(j, k, i))) return true;
  return k < i && (fits(k, i, j) || fits(k, j, i));
}

function addTriples(firstEnd: usize, secondEnd: usize, thirdEnd: usize, from: usize, limit: usize): isize {
  let size = from;
  for (let a: usize = 0; a < firstEnd; a++) {
    const i = intAt(termFeatures, a) as usize;
    for (let b = firstEnd; b < secondEnd; b++) {
      const j = intAt(termFeatures, b) as usize;
      if (i === j) continue;
      for (let c = secondEnd; c < thirdEnd; c++) {
        const k = intAt(termFeatures, c) as usize;
        if (k === i || k === j || fitsInEarlierOrder(i, j, k)) continue;
        if (size === limit) return -1;
        addCross(size++, i, j, k);
      }
    }
  }
  return size;
}

/**
 * Adds a feature for each set of distinct features that matches a cross, even if it matches in several orders. It
 * returns the new number of features, or -1 if the row is too large. The limit also bounds the work done here.
 */
export function addCrosses(start: usize, from: usize, limit: usize): isize {
  if (runsEnd === RUNS_END) return -1;
  rowStart = start;
  let size = from as isize;
  for (let term: usize = 0; term < termsInUse && size >= 0; term += 3) {
    const isTriple = load<bool>(term / 3, triples);
    if (!listOf(term).first || !listOf(term + 1).first || (isTriple && !listOf(term + 2).first)) continue;
    const firstEnd = listFeatures(term, FIRST, 0);
    const secondEnd = listFeatures(term + 1, SECOND, firstEnd);
    const thirdEnd = listFeatures(term + 2, THIRD, secondEnd);
    if (isTriple) size = addTriples(firstEnd, secondEnd, thirdEnd, size, limit);
    else size = addPairs(firstEnd, secondEnd, size, limit);
    for (let index: usize = 0; index < thirdEnd; index++)
      store<u8>((intAt(termFeatures, index) as usize) - rowStart, 0, termBits);
  }
  return size;
}
