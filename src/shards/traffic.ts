import { grown } from '../features/bytes.js';
import type { NameList } from '../features/names.js';
import type { Pull, Pulled, Push, Pushed } from '../rpc/generated/shard.js';
import { bytesOf, floatsOf } from '../rpc/link.js';
import type { Outbox } from '../rpc/outbox.js';
import { checkedMoves, pushWithMoves } from './moves.js';
import { PushSum, type Update } from './push-sum.js';
import { startOf } from './ranges.js';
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
    const fresh = deliveries.toSorted(byPosition).filter((delivery) => this.admit(delivery, state));
    if (fresh.length === 0) return false;
    for (const hasMoves of [false, true]) {
      const alike = fresh.filter(({ moves }) => (moves !== undefined) === hasMoves);
      if (alike.length > 0) this.learn(alike, hasMoves, state);
    }
    for (const { names, scores } of fresh) {
      if (names) state.names.add(names);
      state.window?.add(scores);
    }
    this.pushes++;
    return true;
  }

  private admit(delivery: Delivery, state: ShardState): boolean {
    const { push, caller } = delivery;
    const held = state.applied.holds(push.ranges);
    if (held === 'some') {
      delivery.result = new Refused('OVERLAP', 'it already holds part of a batch, from another trainer');
      return false;
    }
    const staleness = this.pushes - (caller.pushesAtPull ?? this.pushes);
    if (held === 'none') {
      state.applied.add(push.ranges);
      state.examples += push.examples;
      state.records += push.records;
      // Capped, so that one trainer that was frozen does not damp everyone for long.
      this.meanStaleness += 0.1 * (Math.min(staleness, 2 * this.learning.size + 8) - this.meanStaleness);
    }
    delivery.result = { repeat: held === 'all', staleness, records: state.records };
    return held === 'none';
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
    if (moves) pushWithMoves(state.keys, { keys, values, counts, moves }, shape);
    else state.keys.push(keys, values, counts, placesFor(deliveries[0].caller, counts.length));
  }
}
