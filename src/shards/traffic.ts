import { grown } from '../features/bytes.js';
import type { NameList } from '../features/names.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import type { Pull, Pulled, Push, Pushed } from '../rpc/generated/shard.js';
import { bytesOf, floatsOf } from '../rpc/link.js';
import type { Outbox } from '../rpc/outbox.js';
import { checkedMoves, pushWithMoves } from './moves.js';
import { PushSum, type Update } from './push-sum.js';
import { Coverage, startOf } from './ranges.js';
import type { ShardState } from './state.js';
import { checkedKeys, checkedNames, checkedPush, Refused } from './validation.js';

/** One link's batch between its pull and its push. */
export interface Caller {
  pushesAtPull?: number;
  /** Where the keys of its last pull were found, which is where its push looks first. */
  places: Int32Array;
  outbox: Outbox | undefined;
}

/** A push that has been checked, and what became of it. */
export interface Delivery extends Update {
  push: Push;
  caller: Caller;
  scores: Float32Array;
  names: NameList | undefined;
  result?: Pushed | Refused;
}

function placesFor(caller: Caller, keys: number): Int32Array {
  if (caller.places.length < keys) caller.places = grown(caller.places, keys);
  return caller.places;
}

export function checkedDelivery(push: Push, caller: Caller, state: ShardState): Delivery {
  const checked = checkedPush(push, state);
  const moves = checkedMoves(push.moves, checked.counts.length, state.settings.optimizer?.vector);
  return { ...checked, push, caller, moves, names: checkedNames(push.names, state) };
}

/** Sums of floats depend on their order, so a round's is that of its rows and not of its arrivals. */
function byPosition(
  {
    push: {
      ranges: [a],
    },
  }: Delivery,
  {
    push: {
      ranges: [b],
    },
  }: Delivery,
): number {
  return a.partition === b.partition ? Number(startOf(a) - startOf(b)) : a.partition < b.partition ? -1 : 1;
}

/** A shard's pulls and pushes, and its measure of how many are in flight. */
export class Traffic {
  private readonly learning = new Set<Caller>();
  /** A round counts as one. */
  private pushes = 0;
  private meanStaleness = 0;
  private sum: { kind: string; pushes: PushSum } | undefined;

  pull({ keys, learning, names }: Pull, caller: Caller, state: ShardState): Pulled {
    const checked = checkedKeys(keys, state);
    const size = checked.length / 2;
    const outbox = learning ? caller.outbox : undefined;
    outbox?.clear();
    const room = outbox && floatsOf(outbox.allocate(4 * state.keys.width * size));
    const pulled = state.keys.pull(checked, room, placesFor(caller, size));
    const unnamed = names ? state.names.unnamed(checked, pulled, names) : undefined;
    // A push for several batches is as stale as the first of their pulls.
    if (learning && !this.learning.has(caller)) {
      caller.pushesAtPull = this.pushes;
      this.learning.add(caller);
    }
    return { values: bytesOf(pulled), unnamed, concurrency: Math.max(this.learning.size, 1 + this.meanStaleness) };
  }

  /** The caller has pushed, or gone. */
  release(caller: Caller): void {
    this.learning.delete(caller);
  }

  /** Learns in one step from those of the pushes that are new, and gives each its result. Returns whether any was new. */
  apply(deliveries: Delivery[], state: ShardState): boolean {
    const { applied } = state;
    const taken = new Coverage();
    const [fresh, repeats]: Delivery[][] = [[], []];
    for (const delivery of deliveries.toSorted(byPosition)) {
      const { ranges } = delivery.push;
      const isFresh = applied.holds(ranges) === 'none' && taken.holds(ranges) === 'none';
      if (isFresh) taken.add(ranges);
      (isFresh ? fresh : repeats).push(delivery);
    }
    for (const hasMoves of [false, true]) {
      const alike = fresh.filter(({ moves }) => (moves !== undefined) === hasMoves);
      // A user's update rule may throw, and then the rows must not count as learned.
      if (alike.length > 0) this.learn(alike, hasMoves, state);
      for (const delivery of alike) this.record(delivery, state);
    }
    for (const delivery of repeats) {
      delivery.result =
        applied.holds(delivery.push.ranges) === 'all'
          ? { repeat: true, staleness: this.stalenessOf(delivery), records: state.records }
          : new Refused('OVERLAP', 'it already holds part of a batch, from another trainer');
    }
    if (fresh.length > 0) this.pushes++;
    return fresh.length > 0;
  }

  private stalenessOf({ caller }: Delivery): number {
    return this.pushes - (caller.pushesAtPull ?? this.pushes);
  }

  private record(delivery: Delivery, state: ShardState): void {
    const { push, names, scores } = delivery;
    const staleness = this.stalenessOf(delivery);
    if (names) state.names.add(names);
    state.applied.add(push.ranges);
    state.window?.add(scores);
    state.examples += push.examples;
    state.records += push.records;
    // Capped, so that one trainer that was frozen does not damp everyone for long.
    this.meanStaleness += 0.1 * (Math.min(staleness, 2 * this.learning.size + 8) - this.meanStaleness);
    delivery.result = { repeat: false, staleness, records: state.records };
  }

  private learn(deliveries: Delivery[], hasMoves: boolean, state: ShardState): void {
    const shape = state.settings.optimizer?.vector;
    let update: Update = deliveries[0];
    if (deliveries.length > 1) {
      const kind = String([shape?.groups, shape?.size, hasMoves]);
      if (this.sum?.kind !== kind) this.sum = { kind, pushes: new PushSum(shape, hasMoves) };
      for (const delivery of deliveries) this.sum.pushes.add(delivery);
      update = this.sum.pushes.take();
    }
    const { keys, values, counts, moves } = update;
    if (moves)
      pushWithMoves(state.keys, { keys, values, counts, moves }, state.settings.optimizer as OptimizerSettings);
    else state.keys.push(keys, values, counts, placesFor(deliveries[0].caller, counts.length));
  }
}
