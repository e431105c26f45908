// Reads and updates the first weight of each key whose slot has been found. In these loops `at` is four times a key's
// index in the run.
//
// The loops are generic in a `Rule`: an optimiser's class with no fields and these two methods, which are inlined.
//
//   weight(state: f32, accumulator: f32): f32
//   nextState(state: f64, gradient: f64, oldAccumulator: f64, newAccumulator: f64, count: f64): f64
//
// A rule must match its TypeScript `Optimizer` operation for operation. A test checks that both give the same bits.
import { ACCUMULATOR, addresses, COUNT, counts, SCALE, SEEN, STATE, values } from './memory';

const MAX_ACCUMULATOR: f64 = 1e36;

/** Writes each key's weight, accumulator and scale to `values`. An empty slot reads as a key that has learned nothing. */
export function readHeads<Rule>(first: usize, end: usize, valueBytes: usize): void {
  for (let at = first << 2, to = values + first * valueBytes; at < end << 2; at += 4, to += valueBytes) {
    const slot = load<usize>(at, addresses);
    const accumulator = load<f32>(slot, ACCUMULATOR);
    store<f32>(to, inline.always(changetype<Rule>(0).weight(load<f32>(slot, STATE), accumulator)));
    store<f32>(to, accumulator, 4);
    store<u32>(to, load<u32>(slot, SCALE), 8);
  }
}

/** Updates a key's scale, its count of examples and the time at which it was last seen. */
export function recordPush(slot: usize, largest: f32, rows: u32, now: i32): void {
  const seen = load<u32>(slot, COUNT);
  const scale = load<f32>(slot, SCALE);
  // The more often a key has been seen, the less one push may raise its scale, so that an outlier cannot mute the key.
  if (largest > scale)
    store<f32>(slot, min(largest as f64, (scale as f64) * (1 + 8 / sqrt((seen as f64) + 1))) as f32, SCALE);
  store<u32>(slot, select<u32>(u32.MAX_VALUE, seen + rows, seen + rows < seen), COUNT);
  store<i32>(slot, now, SEEN);
}

/** Applies each key's summed gradient, squared gradients and largest value. A key with a count of 0 is skipped. */
export function updateHeads<Rule>(first: usize, end: usize, valueBytes: usize, now: i32, halfLife: f64): void {
  for (let at = first << 2, from = values + first * valueBytes; at < end << 2; at += 4, from += valueBytes) {
    const rows = load<u32>(at, counts);
    if (!rows) continue;
    const slot = load<usize>(at, addresses);
    const gradient = load<f32>(from) as f64;
    const state = load<f32>(slot, STATE) as f64;
    const before = load<f32>(slot, ACCUMULATOR) as f64;
    let accumulator = before;
    if (halfLife > 0) accumulator *= 2 ** (-(rows as f64) / halfLife);
    accumulator += load<f32>(from, 4) as f64;
    if (accumulator > MAX_ACCUMULATOR) accumulator = MAX_ACCUMULATOR;
    store<f32>(slot, accumulator as f32, ACCUMULATOR);
    const next = inline.always(changetype<Rule>(0).nextState(state, gradient, before, accumulator, rows as f64));
    store<f32>(slot, next as f32, STATE);
    inline.always(recordPush(slot, load<f32>(from, 8), rows, now));
  }
}

/** Like `updateHeads`, but leaves the optimiser's state to a rule that runs in JavaScript. */
export function updateStatistics(first: usize, end: usize, valueBytes: usize, now: i32): void {
  for (let at = first << 2, from = values + first * valueBytes; at < end << 2; at += 4, from += valueBytes) {
    const rows = load<u32>(at, counts);
    if (rows) inline.always(recordPush(load<usize>(at, addresses), load<f32>(from, 8), rows, now));
  }
}
