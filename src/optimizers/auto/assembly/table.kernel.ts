// The rule of ../blended-lanes.ts, for the table's kernel. In these loops `at` is four times a key's index in the run.
// A slot holds each lane's weight beside its accumulator, as a pull and a push do, so one vector moves two lanes.
import { recordPush } from '../../../parameter-server/table/assembly/heads';
import { ACCUMULATOR, addresses, counts, SCALE, STATE, values } from '../../../parameter-server/table/assembly/memory';
import { parameter } from '../../../parameter-server/table/assembly/rules';

// For `readBlended`, parameters 1 to 3 are the shares of the lanes after the first.
const FORGETTING = 0;
const OUTPUTS = 1;

function partOf(slot: usize, lane: usize, first: f64): f64 {
  return parameter(lane) * ((load<f32>(slot + (lane << 3), STATE) as f64) - first);
}

/** Writes the head of each key as callers see it: its blended weight, its first lane's accumulator and its scale. */
export function readBlended(first: usize, end: usize, valueBytes: usize): void {
  for (let at = first << 2, to = values + first * valueBytes; at < end << 2; at += 4, to += valueBytes) {
    const slot = load<usize>(at, addresses);
    const firstLane = load<f32>(slot, STATE) as f64;
    let weight = firstLane;
    for (let lane: usize = 1; lane < 4; lane++) weight += inline.always(partOf(slot, lane, firstLane));
    store<f32>(to, weight as f32);
    store<u32>(to, load<u32>(slot, ACCUMULATOR), 4);
    store<u32>(to, load<u32>(slot, SCALE), 8);
  }
}

/** Writes every lane of each key. */
export function readLanes(first: usize, end: usize, valueBytes: usize): void {
  const laneBytes = (parameter(OUTPUTS) as usize) << 5;
  for (let at = first << 2, to = values + first * valueBytes; at < end << 2; at += 4, to += valueBytes) {
    const slot = load<usize>(at, addresses);
    for (let offset: usize = 0; offset < laneBytes; offset += 32) {
      v128.store(to + offset, v128.load(slot + offset, STATE), 4);
      v128.store(to + offset, v128.load(slot + offset, STATE + 16), 20);
    }
    // The scale goes between the first lane and the others.
    store<u64>(to, load<u64>(slot, STATE));
    store<u32>(to, load<u32>(slot, SCALE), 8);
  }
}

/** Returns what is left of the forgetting lane's accumulator after this many examples. */
function keptAfter(rows: u32, forgetting: f32): f32 {
  if (rows > 2048) return 0;
  let kept: f32 = 1;
  for (let power = forgetting; rows > 0; rows >>= 1, power *= power) kept *= select<f32>(power, 1, rows & 1);
  return kept;
}

function addTo(state: usize, decays: v128, pushed: v128): void {
  const bounds = f32x4(1e15, 1e36, 1e15, 1e36);
  const sum = f32x4.add(f32x4.mul(decays, v128.load(state)), pushed);
  v128.store(state, f32x4.pmax(f32x4.pmin(sum, bounds), f32x4.neg(bounds)));
}

/** Adds each lane's move to its weight, and its squared gradients to its accumulator. */
export function updateLanes(first: usize, end: usize, valueBytes: usize, now: i32, _halfLife: f64): void {
  const forgetting = parameter(FORGETTING) as f32;
  const laneBytes = (parameter(OUTPUTS) as usize) << 5;
  const ones = f32x4.splat(1);
  for (let at = first << 2, from = values + first * valueBytes; at < end << 2; at += 4, from += valueBytes) {
    const rows = load<u32>(at, counts);
    if (!rows) continue;
    const slot = load<usize>(at, addresses);
    const decays = f32x4.replace_lane(ones, 3, inline.always(keptAfter(rows, forgetting)));
    for (let offset: usize = 0; offset < laneBytes; offset += 32) {
      const wire = from + 4 + offset;
      inline.always(
        addTo(slot + STATE + offset, ones, v128.load64_lane(offset === 0 ? from : wire, v128.load(wire), 0)),
      );
      inline.always(addTo(slot + STATE + offset + 16, decays, v128.load(wire, 16)));
    }
    inline.always(recordPush(slot, load<f32>(from, 8), rows, now));
  }
}
