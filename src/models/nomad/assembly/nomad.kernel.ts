// asc: --importMemory --sharedMemory --maximumMemory 65536 --enable threads
/*
 * NOMAD's arithmetic. Places are indices of 32-bit words, laid out as in solvers/nomad/layout.ts.
 * Ratings are learned as (rating - mean) / scale.
 */

const BIAS: usize = 0;
const COUNT: usize = 4;
const FACTORS: usize = 16;

const USER: usize = 0;
const VALUE: usize = 4;
const UPDATES: usize = 8;
const ENTRY_BYTES: usize = 16;

const NEXT: usize = 0;
const END: usize = 4;
const ROW: usize = 8;
const ERRORS: usize = 12;
const VISIT_BYTES: usize = 16;
const NOBODY = u32.MAX_VALUE;

/** One wild rating pulls no harder than one that is this many deviations off. */
const MAX_ERROR: f32 = 4;
const MAX_PENALTY: f32 = 1;
/** The rows of this many users are fetched together, so that their cache misses overlap. */
const AHEAD: usize = 8;

let rowBytes: usize = 0;
let steps: usize = 0;
let lastStep: i32 = 0;
let rate: f32 = 0;
let biasRate: f32 = 0;
let biasL2: f32 = 0;
let mean: f32 = 0;
let inverseScale: f32 = 1;
let lowest: f32 = 0;
let highest: f32 = 0;
let perUser: f32 = 0;
let perItem: f32 = 0;
/** Keeps the loads that only fetch from being optimised away. */
export let fetched: u32 = 0;

/** `table` holds the share of the learning rate for each number of earlier updates. */
export function configure(words: u32, table: u32, length: i32, forFactors: f32, forBiases: f32, penalty: f32): void {
  rowBytes = words << 2;
  steps = table << 2;
  lastStep = length - 1;
  rate = forFactors;
  biasRate = forBiases;
  biasL2 = penalty;
}

export function rescale(center: f32, scale: f32, least: f32, most: f32): void {
  mean = center;
  inverseScale = 1 / scale;
  lowest = (least - center) / scale;
  highest = (most - center) / scale;
}

/** Rows with these counts of ratings get the penalty as it is given. With 0, every row does. */
export function weigh(ofUser: f32, ofItem: f32): void {
  perUser = ofUser;
  perItem = ofItem;
}

/** A row with more ratings needs less of a penalty on each. */
function penaltyOf(row: usize, usual: f32, l2: f32): f32 {
  return usual > 0 ? inline.always(bounded(l2 * sqrt<f32>(usual / load<f32>(row, COUNT)), 0, MAX_PENALTY)) : l2;
}

function total(products: v128, user: usize, item: usize): f32 {
  const sum = f32x4.add(products, v128.shuffle<f32>(products, products, 2, 3, 0, 1));
  return f32x4.extract_lane(sum, 0) + f32x4.extract_lane(sum, 1) + (load<f32>(user, BIAS) + load<f32>(item, BIAS));
}

function margin(user: usize, item: usize, bytes: usize): f32 {
  let sum = f32x4.splat(0);
  let at = FACTORS;
  for (; at + 64 <= bytes; at += 64) {
    const w = user + at;
    const h = item + at;
    const first = f32x4.mul(v128.load(w), v128.load(h));
    const second = f32x4.mul(v128.load(w, 16), v128.load(h, 16));
    const third = f32x4.mul(v128.load(w, 32), v128.load(h, 32));
    const fourth = f32x4.mul(v128.load(w, 48), v128.load(h, 48));
    sum = f32x4.add(sum, f32x4.add(f32x4.add(first, second), f32x4.add(third, fourth)));
  }
  for (; at < bytes; at += 16) sum = f32x4.add(sum, f32x4.mul(v128.load(user + at), v128.load(item + at)));
  return inline.always(total(sum, user, item));
}

function bounded(value: f32, least: f32, most: f32): f32 {
  return f32x4.extract_lane(f32x4.pmin(f32x4.pmax(f32x4.splat(value), f32x4.splat(least)), f32x4.splat(most)), 0);
}

/** In the learned units, and within the ratings that have been seen. */
export function predict(user: u32, item: u32): f32 {
  return bounded(margin(user << 2, item << 2, rowBytes), lowest, highest);
}

/** The sum of squared errors of an item's entries, which it does not learn. */
export function score(first: u32, end: u32, item: u32): f64 {
  let sum: f64 = 0;
  for (let entry: usize = first << 2; entry < end << 2; entry += ENTRY_BYTES) {
    const error = predict(load<u32>(entry, USER), item) - (load<f32>(entry, VALUE) - mean) * inverseScale;
    sum += <f64>error * error;
  }
  return sum;
}

/** Undecayed, this step keeps a bias at the mean of its errors, shrunk as if `biasL2` more ratings had none. */
function moveBias(row: usize, error: f32, share: f32): void {
  const count = load<f32>(row, COUNT);
  const bias = load<f32>(row, BIAS);
  store<f32>(row, bias - (share * (error * count + biasL2 * bias)) / (count * (count + biasL2)), BIAS);
}

/** Moves four factors of a user and an item, and gives the item's new ones times those of the next user. */
function moveFour(user: usize, item: usize, next: usize, ofUser: v128, ofItem: v128, pull: v128): v128 {
  const w = v128.load(user);
  const h = v128.load(item);
  const moved = f32x4.sub(f32x4.mul(ofItem, h), f32x4.mul(pull, w));
  v128.store(user, f32x4.sub(f32x4.mul(ofUser, w), f32x4.mul(pull, h)));
  v128.store(item, moved);
  return f32x4.mul(moved, v128.load(next));
}

/** The same for sixteen, with the products summed as `margin` does. Constant offsets save an addition at each access. */
function moveSixteen(user: usize, item: usize, next: usize, ofUser: v128, ofItem: v128, pull: v128): v128 {
  const w0 = v128.load(user);
  const h0 = v128.load(item);
  const moved0 = f32x4.sub(f32x4.mul(ofItem, h0), f32x4.mul(pull, w0));
  v128.store(user, f32x4.sub(f32x4.mul(ofUser, w0), f32x4.mul(pull, h0)));
  v128.store(item, moved0);
  const w1 = v128.load(user, 16);
  const h1 = v128.load(item, 16);
  const moved1 = f32x4.sub(f32x4.mul(ofItem, h1), f32x4.mul(pull, w1));
  v128.store(user, f32x4.sub(f32x4.mul(ofUser, w1), f32x4.mul(pull, h1)), 16);
  v128.store(item, moved1, 16);
  const low = f32x4.add(f32x4.mul(moved0, v128.load(next)), f32x4.mul(moved1, v128.load(next, 16)));
  const w2 = v128.load(user, 32);
  const h2 = v128.load(item, 32);
  const moved2 = f32x4.sub(f32x4.mul(ofItem, h2), f32x4.mul(pull, w2));
  v128.store(user, f32x4.sub(f32x4.mul(ofUser, w2), f32x4.mul(pull, h2)), 32);
  v128.store(item, moved2, 32);
  const w3 = v128.load(user, 48);
  const h3 = v128.load(item, 48);
  const moved3 = f32x4.sub(f32x4.mul(ofItem, h3), f32x4.mul(pull, w3));
  v128.store(user, f32x4.sub(f32x4.mul(ofUser, w3), f32x4.mul(pull, h3)), 48);
  v128.store(item, moved3, 48);
  return f32x4.add(low, f32x4.add(f32x4.mul(moved2, v128.load(next, 32)), f32x4.mul(moved3, v128.load(next, 48))));
}

function fetch(first: usize, end: usize, bytes: usize): void {
  let sum: u32 = 0;
  for (let entry = first; entry < end; entry += ENTRY_BYTES) {
    const user: usize = load<u32>(entry, USER) << 2;
    for (let at: usize = 0; at < bytes; at += 64) sum += load<u32>(user + at);
    sum += load<u32>(user + bytes - 4);
  }
  fetched = sum;
}

/**
 * One update for each of some entries, in order. It gives the sum of their squared errors before it. The loop that moves
 * the item's factors also multiplies them by the next user's, which saves loading them again.
 */
function update(first: usize, end: usize, item: usize, l2: f32): f64 {
  const bytes = rowBytes;
  const itemL2 = inline.always(penaltyOf(item, perItem, l2));
  let user: usize = load<u32>(first, USER) << 2;
  let predicted = inline.always(margin(user, item, bytes));
  let sum: f64 = 0;
  for (let entry = first; entry < end; entry += ENTRY_BYTES) {
    const next: usize = load<u32>(min(entry + ENTRY_BYTES, end - ENTRY_BYTES), USER) << 2;
    const updates = min(load<i32>(entry, UPDATES), lastStep);
    store<i32>(entry, updates + 1, UPDATES);
    const share = load<f32>(steps + (updates << 2));
    const whole = predicted - (load<f32>(entry, VALUE) - mean) * inverseScale;
    sum += <f64>whole * whole;
    const error = inline.always(bounded(whole, -MAX_ERROR, MAX_ERROR));
    inline.always(moveBias(user, error, share * biasRate));
    inline.always(moveBias(item, error, share * biasRate));
    const ofUser = f32x4.splat(1 - share * rate * inline.always(penaltyOf(user, perUser, l2)));
    const ofItem = f32x4.splat(1 - share * rate * itemL2);
    const pull = f32x4.splat(share * rate * error);
    let products = f32x4.splat(0);
    let at = FACTORS;
    for (; at + 64 <= bytes; at += 64)
      products = f32x4.add(products, inline.always(moveSixteen(user + at, item + at, next + at, ofUser, ofItem, pull)));
    for (; at < bytes; at += 16)
      products = f32x4.add(products, inline.always(moveFour(user + at, item + at, next + at, ofUser, ofItem, pull)));
    predicted = inline.always(total(products, next, item));
    user = next;
  }
  return sum;
}

/** Learns an item's entries, and gives the sum of their squared errors. */
export function learn(first: u32, end: u32, item: u32, l2: f32): f64 {
  const last: usize = end << 2;
  let sum: f64 = 0;
  for (let entry: usize = first << 2; entry < last; ) {
    const stop = min(last, entry + AHEAD * ENTRY_BYTES);
    inline.always(fetch(entry, stop, rowBytes));
    sum += update(entry, stop, item << 2, l2);
    entry = stop;
  }
  return sum;
}

/** The first place of a user that some visit has yet to meet, or NOBODY. */
function nextUser(first: usize, end: usize): u32 {
  let user = NOBODY;
  for (let visit = first; visit < end; visit += VISIT_BYTES)
    if (load<u32>(visit, NEXT) < load<u32>(visit, END)) user = min(user, load<u32>(load<u32>(visit, NEXT) << 2, USER));
  return user;
}

/** Learns visits whose entries are sorted by user, taking the users by aligned spans of words. See nomad/sweep.ts. */
export function sweep(visits: u32, count: u32, span: u32, l2: f32): void {
  const first: usize = visits << 2;
  const last = first + <usize>count * VISIT_BYTES;
  for (let user = nextUser(first, last); user !== NOBODY; user = nextUser(first, last)) {
    const limit = user - (user % span) + span;
    let sum: u32 = 0;
    for (let word = user; word < limit; word += 16) sum += load<u32>(word << 2);
    fetched = sum;
    for (let visit = first; visit < last; visit += VISIT_BYTES) {
      const entry: usize = load<u32>(visit, NEXT) << 2;
      const end: usize = load<u32>(visit, END) << 2;
      let stop = entry;
      while (stop < end && load<u32>(stop, USER) < limit) stop += ENTRY_BYTES;
      if (stop === entry) continue;
      const errors = <f32>update(entry, stop, load<u32>(visit, ROW) << 2, l2);
      store<f32>(visit, load<f32>(visit, ERRORS) + errors, ERRORS);
      store<u32>(visit, <u32>stop >> 2, NEXT);
    }
  }
}
