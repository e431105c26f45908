// asc: --importMemory --sharedMemory --maximumMemory 65536 --enable threads
/*
 * NOMAD's SGD updates. Rows, entries and visits are laid out as in ../solver/layout.ts, and the exported functions
 * address them in 32-bit words. Ratings are learned in normalised units: (rating - mean) / scale.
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
const NO_USER = u32.MAX_VALUE;

/** Errors are clipped at this many standard deviations, which limits the effect of an outlier. */
const MAX_ERROR: f32 = 4;
const MAX_PENALTY: f32 = 1;
/** The rows of this many users are prefetched together, so that their cache misses overlap. */
const PREFETCH_USERS: usize = 8;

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
/** Prefetches store their results here, so that the compiler does not remove the loads. */
export let prefetchSink: u32 = 0;

/** `table` holds the factor on the learning rate for each number of earlier updates. */
export function configure(words: u32, table: u32, length: i32, forFactors: f32, forBiases: f32, penalty: f32): void {
  rowBytes = words << 2;
  steps = table << 2;
  lastStep = length - 1;
  rate = forFactors;
  biasRate = forBiases;
  biasL2 = penalty;
}

export function setScale(center: f32, scale: f32, low: f32, high: f32): void {
  mean = center;
  inverseScale = 1 / scale;
  lowest = (low - center) / scale;
  highest = (high - center) / scale;
}

/** A row with this many ratings gets exactly the given L2 penalty. With counts of 0, every row does. */
export function setMeanCounts(forUser: f32, forItem: f32): void {
  perUser = forUser;
  perItem = forItem;
}

/** A row with more ratings needs a smaller penalty on each of them. */
function penaltyOf(row: usize, meanCount: f32, l2: f32): f32 {
  return meanCount > 0 ? inline.always(clamp(l2 * sqrt<f32>(meanCount / load<f32>(row, COUNT)), 0, MAX_PENALTY)) : l2;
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

function clamp(value: f32, low: f32, high: f32): f32 {
  return f32x4.extract_lane(f32x4.pmin(f32x4.pmax(f32x4.splat(value), f32x4.splat(low)), f32x4.splat(high)), 0);
}

/** Predicts a rating in normalised units, clamped to the range of the ratings seen. */
export function predict(user: u32, item: u32): f32 {
  return clamp(margin(user << 2, item << 2, rowBytes), lowest, highest);
}

/** Returns the sum of squared errors of an item's entries, without learning from them. */
export function score(first: u32, end: u32, item: u32): f64 {
  let sum: f64 = 0;
  for (let entry: usize = first << 2; entry < end << 2; entry += ENTRY_BYTES) {
    const error = predict(load<u32>(entry, USER), item) - (load<f32>(entry, VALUE) - mean) * inverseScale;
    sum += <f64>error * error;
  }
  return sum;
}

/** Without decay, this step keeps a bias at the mean of its residuals, shrunk as if by `biasL2` more residuals of 0. */
function updateBias(row: usize, error: f32, stepFactor: f32): void {
  const count = load<f32>(row, COUNT);
  const bias = load<f32>(row, BIAS);
  store<f32>(row, bias - (stepFactor * (error * count + biasL2 * bias)) / (count * (count + biasL2)), BIAS);
}

/** Updates four factors of a user and an item. Returns the item's new factors times the next user's. */
function updateFour(user: usize, item: usize, next: usize, forUser: v128, forItem: v128, errorStep: v128): v128 {
  const w = v128.load(user);
  const h = v128.load(item);
  const moved = f32x4.sub(f32x4.mul(forItem, h), f32x4.mul(errorStep, w));
  v128.store(user, f32x4.sub(f32x4.mul(forUser, w), f32x4.mul(errorStep, h)));
  v128.store(item, moved);
  return f32x4.mul(moved, v128.load(next));
}

/**
 * Like `updateFour`, for sixteen factors. It sums the products in the same order as `margin`. The loop is unrolled
 * because constant offsets save an addition at each access.
 */
function updateSixteen(user: usize, item: usize, next: usize, forUser: v128, forItem: v128, errorStep: v128): v128 {
  const w0 = v128.load(user);
  const h0 = v128.load(item);
  const moved0 = f32x4.sub(f32x4.mul(forItem, h0), f32x4.mul(errorStep, w0));
  v128.store(user, f32x4.sub(f32x4.mul(forUser, w0), f32x4.mul(errorStep, h0)));
  v128.store(item, moved0);
  const w1 = v128.load(user, 16);
  const h1 = v128.load(item, 16);
  const moved1 = f32x4.sub(f32x4.mul(forItem, h1), f32x4.mul(errorStep, w1));
  v128.store(user, f32x4.sub(f32x4.mul(forUser, w1), f32x4.mul(errorStep, h1)), 16);
  v128.store(item, moved1, 16);
  const firstHalf = f32x4.add(f32x4.mul(moved0, v128.load(next)), f32x4.mul(moved1, v128.load(next, 16)));
  const w2 = v128.load(user, 32);
  const h2 = v128.load(item, 32);
  const moved2 = f32x4.sub(f32x4.mul(forItem, h2), f32x4.mul(errorStep, w2));
  v128.store(user, f32x4.sub(f32x4.mul(forUser, w2), f32x4.mul(errorStep, h2)), 32);
  v128.store(item, moved2, 32);
  const w3 = v128.load(user, 48);
  const h3 = v128.load(item, 48);
  const moved3 = f32x4.sub(f32x4.mul(forItem, h3), f32x4.mul(errorStep, w3));
  v128.store(user, f32x4.sub(f32x4.mul(forUser, w3), f32x4.mul(errorStep, h3)), 48);
  v128.store(item, moved3, 48);
  return f32x4.add(
    firstHalf,
    f32x4.add(f32x4.mul(moved2, v128.load(next, 32)), f32x4.mul(moved3, v128.load(next, 48))),
  );
}

function prefetch(first: usize, end: usize, bytes: usize): void {
  let sum: u32 = 0;
  for (let entry = first; entry < end; entry += ENTRY_BYTES) {
    const user: usize = load<u32>(entry, USER) << 2;
    for (let at: usize = 0; at < bytes; at += 64) sum += load<u32>(user + at);
    sum += load<u32>(user + bytes - 4);
  }
  prefetchSink = sum;
}

/**
 * Makes one SGD update for each entry, in order, and returns the sum of their squared errors before the updates. The
 * loop that updates the item's factors also multiplies them by the next user's, which saves loading them again.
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
    const stepFactor = load<f32>(steps + (updates << 2));
    const rawError = predicted - (load<f32>(entry, VALUE) - mean) * inverseScale;
    sum += <f64>rawError * rawError;
    const error = inline.always(clamp(rawError, -MAX_ERROR, MAX_ERROR));
    inline.always(updateBias(user, error, stepFactor * biasRate));
    inline.always(updateBias(item, error, stepFactor * biasRate));
    const forUser = f32x4.splat(1 - stepFactor * rate * inline.always(penaltyOf(user, perUser, l2)));
    const forItem = f32x4.splat(1 - stepFactor * rate * itemL2);
    const errorStep = f32x4.splat(stepFactor * rate * error);
    let products = f32x4.splat(0);
    let at = FACTORS;
    for (; at + 64 <= bytes; at += 64)
      products = f32x4.add(
        products,
        inline.always(updateSixteen(user + at, item + at, next + at, forUser, forItem, errorStep)),
      );
    for (; at < bytes; at += 16)
      products = f32x4.add(
        products,
        inline.always(updateFour(user + at, item + at, next + at, forUser, forItem, errorStep)),
      );
    predicted = inline.always(total(products, next, item));
    user = next;
  }
  return sum;
}

/** Learns from an item's entries, and returns the sum of their squared errors. */
export function learn(first: u32, end: u32, item: u32, l2: f32): f64 {
  const last: usize = end << 2;
  let sum: f64 = 0;
  for (let entry: usize = first << 2; entry < last; ) {
    const stop = min(last, entry + PREFETCH_USERS * ENTRY_BYTES);
    inline.always(prefetch(entry, stop, rowBytes));
    sum += update(entry, stop, item << 2, l2);
    entry = stop;
  }
  return sum;
}

/** Returns the lowest address of a user that any visit has still to update, or NO_USER. */
function nextUser(first: usize, end: usize): u32 {
  let user = NO_USER;
  for (let visit = first; visit < end; visit += VISIT_BYTES)
    if (load<u32>(visit, NEXT) < load<u32>(visit, END)) user = min(user, load<u32>(load<u32>(visit, NEXT) << 2, USER));
  return user;
}

/** Learns from several visits whose entries are sorted by user, one aligned span of users at a time. See ../solver/sweep.ts. */
export function sweep(visits: u32, count: u32, span: u32, l2: f32): void {
  const first: usize = visits << 2;
  const last = first + <usize>count * VISIT_BYTES;
  for (let user = nextUser(first, last); user !== NO_USER; user = nextUser(first, last)) {
    const limit = user - (user % span) + span;
    let sum: u32 = 0;
    for (let word = user; word < limit; word += 16) sum += load<u32>(word << 2);
    prefetchSink = sum;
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
