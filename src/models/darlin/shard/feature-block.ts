import { bytesOf, floatsOf, wordsOf } from '../../../base/vectors.js';
import { softThreshold } from '../../../learning/optimizers/optimizer.js';
import { assertRequest } from '../../../parameter-server/refusal.js';
import { CountMinSketch } from '../../../parameter-server/table/sketch.js';
import { BIAS_KEY } from '../../../records/features/hash.js';
import type { BlockCounts, BlockGradients, PassStart, PassSums, Solved } from '../generated/darlin.js';
import { Coordinates } from './coordinates.js';

/** With this many cells for each key that is sent, the sketch never gets crowded enough to halve its counts. */
const CELLS_PER_KEY = 16;
const MIN_CURVATURE = 1e-10;

/** Returns the union of two sorted lists of keys. */
function union(a: Int32Array, b: Int32Array): Int32Array {
  const all = new Int32Array(a.length + b.length);
  let inA = 0;
  let inB = 0;
  let size = 0;
  for (; inA < a.length && inB < b.length; size += 2) {
    const order = (a[inA] >>> 0) - (b[inB] >>> 0) || (a[inA + 1] >>> 0) - (b[inB + 1] >>> 0);
    all[size] = order <= 0 ? a[inA] : b[inB];
    all[size + 1] = order <= 0 ? a[inA + 1] : b[inB + 1];
    if (order <= 0) inA += 2;
    if (order >= 0) inB += 2;
  }
  const rest = inA < a.length ? a.subarray(inA) : b.subarray(inB);
  all.set(rest, size);
  return all.slice(0, size + rest.length);
}

/** Returns the index in `all` of each key in `some`. Both lists are in the same order. */
function placesOf(some: Int32Array, all: Int32Array): Int32Array {
  const places = new Int32Array(some.length >> 1);
  let found = 0;
  for (let at = 0; 2 * at < all.length && found < places.length; at++) {
    places[found] = at;
    // The processor cannot predict whether a worker has a key, so this avoids a branch.
    const difference = (all[2 * at] ^ some[2 * found]) | (all[2 * at + 1] ^ some[2 * found + 1]);
    found += ((difference | -difference) >> 31) + 1;
  }
  assertRequest(found === places.length, 'a block’s keys are unknown, or out of order');
  return places;
}

const isBias = (keys: Int32Array, at: number): boolean =>
  keys[2 * at] === BIAS_KEY.high && keys[2 * at + 1] === BIAS_KEY.low;

/**
 * Returns, for each worker, a flag for each of its keys that the tail filter keeps. The sketch never underestimates a
 * count.
 */
export function tailFilter(lists: { keys: Int32Array; counts: Int32Array }[], threshold: number): Uint8Array[] {
  if (threshold === 0) return lists.map(({ counts }) => new Uint8Array(counts.length).fill(1));
  const sent = lists.reduce((sum, { counts }) => sum + counts.length, 0);
  const sketch = new CountMinSketch(new Uint8Array(Math.max(64, CELLS_PER_KEY * sent)));
  for (const { keys, counts } of lists)
    for (let at = 0; at < counts.length; at++) sketch.add(keys[2 * at], keys[2 * at + 1], counts[at]);
  return lists.map(({ keys, counts }) =>
    Uint8Array.from(counts, (_, at) =>
      Number(sketch.add(keys[2 * at], keys[2 * at + 1], 0) > threshold || isBias(keys, at)),
    ),
  );
}

/** One shard's part of one of DARLIN's blocks of features. */
export class FeatureBlock {
  /** Each feature's curvature at its last step. */
  readonly curvatures: Float32Array;
  /** The index of the bias, which has no penalty, or -1. */
  private readonly bias: number;

  private constructor(
    readonly keys: Int32Array,
    readonly counts: Uint32Array,
    readonly state: Coordinates,
  ) {
    this.curvatures = new Float32Array(counts.length);
    this.bias = isBias(keys, 0) ? 0 : -1;
  }

  /** Creates a block from the keys that all workers have counted, and a reply for each worker. */
  static count(
    sent: BlockCounts[],
    initialWeight: ((high: number, low: number) => number) | undefined,
  ): { block: FeatureBlock; answers: Partial<Solved>[] } {
    const lists = sent.map(({ keys, counts, largest }) => {
      const fits =
        keys.length % 8 === 0 && keys.length === 2 * counts.length && [0, counts.length].includes(largest.length);
      assertRequest(fits, 'a block’s counts do not fit its keys');
      return { keys: wordsOf(keys), counts: wordsOf(counts), largest: floatsOf(largest) };
    });
    const flags = tailFilter(lists, sent[0].threshold);
    const kept = lists.map((list, worker) => {
      const flag = flags[worker];
      if (!flag.includes(0)) return list;
      const counts = list.counts.filter((_, at) => flag[at]);
      const largest = list.largest.filter((_, at) => flag[at]);
      return { keys: list.keys.filter((_, at) => flag[at >> 1]), counts, largest };
    });
    const keys = kept.reduce((all: Int32Array, list) => union(all, list.keys), new Int32Array(0));
    const size = keys.length / 2;
    const counts = new Uint32Array(size);
    const weights = new Float32Array(size);
    const largest = kept.some((list) => list.largest.length > 0) ? new Float32Array(size) : undefined;
    const places = kept.map((list) => placesOf(list.keys, keys));
    for (const [worker, list] of kept.entries()) {
      const workerPlaces = places[worker];
      for (let at = 0; at < workerPlaces.length; at++) counts[workerPlaces[at]] += list.counts[at];
      for (let at = 0; largest && at < list.largest.length; at++)
        largest[workerPlaces[at]] = Math.max(largest[workerPlaces[at]], list.largest[at]);
    }
    for (let at = 0; initialWeight && at < size; at++) weights[at] = initialWeight(keys[2 * at], keys[2 * at + 1]);
    const scales = largest?.map((value) => Math.max(value || 1, 1e-15));
    const pick = (from: Float32Array | undefined, worker: number): Uint8Array =>
      bytesOf(from ? Float32Array.from(places[worker], (place) => from[place]) : new Float32Array(0));
    const answers = flags.map((flag, worker) => ({
      keys: size,
      flags: flag.includes(0) ? flag : undefined,
      weights: pick(initialWeight && weights, worker),
      scales: pick(scales, worker),
    }));
    return { block: new FeatureBlock(keys, counts, new Coordinates(weights, scales)), answers };
  }

  /** Sums the workers' gradients, takes the proximal step, and answers each with the new weights of its active features. */
  step(sent: BlockGradients[], pass: PassStart, sums: PassSums): Partial<Solved>[] {
    const { active, weights } = this.state;
    const totals = new Float64Array(2 * active.length);
    const places = sent.map((part) => {
      const gradients = floatsOf(part.gradients);
      const curvatures = floatsOf(part.curvatures);
      const all = placesOf(wordsOf(part.keys), this.keys);
      let count = 0;
      for (let at = 0; at < all.length; at++) {
        all[count] = all[at];
        count += active[all[at]];
      }
      assertRequest(
        count === gradients.length && count === curvatures.length,
        'a block’s gradients do not fit its active keys',
      );
      for (let at = 0; at < count; at++) {
        totals[2 * all[at]] += gradients[at];
        totals[2 * all[at] + 1] += curvatures[at];
      }
      return all.subarray(0, count);
    });
    this.descend(totals, pass, sums);
    return places.map((workerPlaces) => {
      const moved = new Float32Array(workerPlaces.length);
      const flags = new Uint8Array((workerPlaces.length + 7) >> 3);
      for (let at = 0; at < workerPlaces.length; at++) {
        moved[at] = weights[workerPlaces[at]];
        flags[at >> 3] |= active[workerPlaces[at]] << (at & 7);
      }
      return { weights: bytesOf(moved), flags };
    });
  }

  private descend(totals: Float64Array, { l1, rate, slack }: PassStart, sums: PassSums): void {
    const { state, curvatures, bias } = this;
    const { active, weights, earlier, radii } = state;
    let violations = 0;
    let worstAtZero = sums.worstAtZero;
    for (let at = 0; at < active.length; at++) {
      if (active[at] === 0) continue;
      const weight = weights[at];
      const gradient = totals[2 * at];
      const curvature = totals[2 * at + 1] + MIN_CURVATURE;
      const penalty = at === bias ? 0 : l1;
      const excess = Math.abs(gradient) - penalty;
      curvatures[at] = curvature;
      if (weight === 0 && excess <= 0) {
        // A weight that has only just reached zero stays active, because momentum would still move it.
        if (excess < -slack && earlier[at] === 0) active[at] = 0;
        state.move(at, 0);
        continue;
      }
      if (weight === 0 && excess > worstAtZero) worstAtZero = excess;
      // The violation is what a full step would gain. It is zero exactly where the KKT conditions hold, and has the
      // objective's unit.
      const fullStep = softThreshold(weight - gradient / curvature, penalty / curvature) - weight;
      violations -=
        fullStep * (gradient + (curvature * fullStep) / 2) + penalty * (Math.abs(weight + fullStep) - Math.abs(weight));
      const stepSize = rate / curvature;
      const best = softThreshold(weight - gradient * stepSize, penalty * stepSize);
      state.move(at, Math.fround(Math.max(weight - radii[at], Math.min(weight + radii[at], best))));
    }
    sums.violations += violations;
    sums.worstAtZero = worstAtZero;
  }

  addTo(sums: PassSums): void {
    const { weights, active } = this.state;
    let norm = 0;
    let nonzero = 0;
    let activeCount = 0;
    for (let at = 0; at < weights.length; at++) {
      norm += Math.abs(weights[at]);
      nonzero += Number(weights[at] !== 0);
      activeCount += active[at];
    }
    sums.norm += norm - Math.abs(weights[this.bias] ?? 0);
    sums.nonzero += nonzero;
    sums.active += activeCount;
    sums.keys += weights.length;
  }
}
