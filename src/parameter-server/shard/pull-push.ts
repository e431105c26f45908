import { grown } from '../../base/bytes.js';
import { bytesOf, floatsOf } from '../../base/vectors.js';
import type { NameList } from '../../records/features/names.js';
import { Coverage, startOf } from '../../records/stream/ranges.js';
import { assertRequest, Refused } from '../refusal.js';
import type { Part, Pull, Pulled, Push, Pushed } from '../rpc/generated/shard.js';
import type { Outbox } from '../rpc/outbox.js';
import { PushSum, type Update } from '../table/push-sum.js';
import { checkedMoves, pushWithMoves } from './moves.js';
import type { ShardModel } from './shard-model.js';
import type { ShardState } from './state.js';
import { checkedKeys, checkedNames, checkedPart, checkRanges } from './validation.js';

/** One link's batch between its pull and its push. */
export interface ShardConnection {
  pushesAtPull?: number;
  /** For each model, where the keys of its last pull were found, which is where its push looks first. */
  places: Int32Array[];
  outbox: Outbox | undefined;
}

/** One model's share of a push. */
interface ModelUpdate extends Update {
  examples: number;
  scores: Float32Array;
  names: NameList | undefined;
}

/** A push that has been checked, and what became of it. */
export interface CheckedPush {
  push: Push;
  connection: ShardConnection;
  /** By model. */
  updates: ModelUpdate[];
  result?: Pushed | Refused;
}

function placesFor({ places }: ShardConnection, model: number, keys: number): Int32Array {
  places[model] ??= new Int32Array(0);
  if (places[model].length < keys) places[model] = grown(places[model], keys);
  return places[model];
}

/** Each model's keys in a pull or a push. */
function keysIn({ keys, others }: Pull | Push, state: ShardState): Int32Array[] {
  assertRequest(!others || others.parts.length === state.models.length - 1, 'it holds another number of models');
  const all = [checkedKeys(keys, state)];
  for (const part of others?.parts ?? []) {
    const own = part.keysOf === undefined ? checkedKeys(part.keys ?? new Uint8Array(0), state) : all[part.keysOf];
    assertRequest(own, 'a model can share only the keys of one before it');
    all.push(own);
  }
  return all;
}

export function checkedPush(push: Push, caller: ShardConnection, state: ShardState): CheckedPush {
  checkRanges(push.ranges, state);
  const shares = keysIn(push, state).map((keys, at): ModelUpdate => {
    const part: Part = push.others?.parts[at - 1] ?? push;
    const store = state.models[at].keys;
    const checked = checkedPart(part, keys, store, state);
    assertRequest(checked.scores.byteLength === push.scores.length, 'the models’ scores differ in number');
    const moves = checkedMoves(part.moves, checked.counts.length, store.shape);
    return { ...checked, moves, examples: part.examples ?? 0, names: checkedNames(part.names, state) };
  });
  return { push, connection: caller, updates: shares };
}

/** Sums of floats depend on their order, so a round's is that of its rows and not of its arrivals. */
function byPosition(
  {
    push: {
      ranges: [a],
    },
  }: CheckedPush,
  {
    push: {
      ranges: [b],
    },
  }: CheckedPush,
): number {
  return a.partition === b.partition ? Number(startOf(a) - startOf(b)) : a.partition < b.partition ? -1 : 1;
}

/** Slow start goes by the model that has had the fewest records. */
const youngest = ({ models }: ShardState): number => Math.min(...models.map(({ records }) => records));

/** Gives each model that takes a push its names, scores and counts. */
function credit({ push, updates: shares }: CheckedPush, { models, champion, generation, settings }: ShardState): void {
  const takers = models.map((model) => model.learnsFrom(push.ranges, generation));
  const isCompared = models.map(({ examples }, at) => takers[at] && examples >= (settings.lineup?.warmUp ?? 0));
  const lead = models.indexOf(champion);
  for (const [at, model] of models.entries()) {
    if (!takers[at]) continue;
    const { names, scores, examples } = shares[at];
    if (names) model.names.add(names);
    model.window?.add(scores);
    if (isCompared[at] && isCompared[lead]) model.comparison?.add(scores, shares[lead].scores);
    model.examples += examples;
    model.records += push.records;
  }
}

/** A shard's pulls and pushes, and its measure of how many are in flight. */
export class PullPushProcessor {
  private readonly learning = new Set<ShardConnection>();
  /** A round counts as one. */
  private pushes = 0;
  private meanStaleness = 0;
  private readonly sums: { kind: string; pushes: PushSum }[] = [];

  pull(pull: Pull, caller: ShardConnection, state: ShardState): Pulled {
    const { learning, names, entrant, others } = pull;
    const models = others ? state.models : [entrant === undefined ? state.models[0] : state.model(entrant)];
    const outbox = learning ? caller.outbox : undefined;
    outbox?.clear();
    const [first, ...parts] = keysIn(pull, state).map((keys, at) => {
      const model = models[at];
      const size = keys.length / 2;
      assertRequest(model, 'it holds no such model');
      const room = outbox && floatsOf(outbox.allocate(4 * model.keys.width * size));
      const pulled = model.keys.pull(keys, room, placesFor(caller, at, size));
      return { values: bytesOf(pulled), unnamed: names ? model.names.unnamed(keys, pulled, names) : undefined };
    });
    // A push for several batches is as stale as the first of their pulls.
    if (learning && !this.learning.has(caller)) {
      caller.pushesAtPull = this.pushes;
      this.learning.add(caller);
    }
    return {
      ...first,
      concurrency: Math.max(this.learning.size, 1 + this.meanStaleness),
      others: others && { revision: others.revision, parts, champion: state.champion.entry.id },
    };
  }

  /** The caller has pushed, or gone. */
  release(caller: ShardConnection): void {
    this.learning.delete(caller);
  }

  /** Learns in one step from those of the pushes that are new, and gives each its result. Returns whether any was new. */
  apply(deliveries: CheckedPush[], state: ShardState): boolean {
    const { applied } = state;
    const taken = new Coverage();
    const [fresh, repeats]: CheckedPush[][] = [[], []];
    for (const delivery of deliveries.toSorted(byPosition)) {
      const { ranges } = delivery.push;
      const isFresh = applied.holds(ranges) === 'none' && taken.holds(ranges) === 'none';
      if (isFresh) taken.add(ranges);
      (isFresh ? fresh : repeats).push(delivery);
    }
    for (const hasMoves of [false, true]) {
      const alike = fresh.filter(({ updates: shares }) => shares.some(({ moves }) => moves) === hasMoves);
      // A user's update rule may throw, and then the rows must not count as learned. Only the first model can have one.
      for (const [at, model] of state.models.entries()) {
        const own = alike.filter(
          ({ push, updates: shares }) =>
            shares[at].counts.length > 0 && model.learnsFrom(push.ranges, state.generation),
        );
        if (own.length > 0) this.learn(own, at, model);
      }
      for (const delivery of alike) this.record(delivery, state);
    }
    for (const delivery of repeats) {
      delivery.result =
        applied.holds(delivery.push.ranges) === 'all'
          ? { repeat: true, staleness: this.stalenessOf(delivery), records: youngest(state) }
          : new Refused('OVERLAP', 'it already holds part of a batch, from another trainer');
    }
    if (fresh.length > 0) this.pushes++;
    return fresh.length > 0;
  }

  private stalenessOf({ connection: caller }: CheckedPush): number {
    return this.pushes - (caller.pushesAtPull ?? this.pushes);
  }

  private record(delivery: CheckedPush, state: ShardState): void {
    const { push } = delivery;
    const staleness = this.stalenessOf(delivery);
    credit(delivery, state);
    state.applied.add(push.ranges);
    if (push.laterColumns) state.laterColumns.addAll(push.laterColumns.names);
    state.examples += push.examples;
    state.records += push.records;
    if (push.examples > 0) state.learnedAt = Date.now();
    // Capped, so that one trainer that was frozen does not damp everyone for long.
    this.meanStaleness += 0.1 * (Math.min(staleness, 2 * this.learning.size + 8) - this.meanStaleness);
    delivery.result = { repeat: false, staleness, records: youngest(state) };
  }

  private learn(deliveries: CheckedPush[], at: number, model: ShardModel): void {
    let update: Update = deliveries[0].updates[at];
    if (deliveries.length > 1) {
      const { shape } = model.keys;
      const hasMoves = update.moves !== undefined;
      const kind = String([shape?.groups, shape?.size, hasMoves]);
      if (this.sums[at]?.kind !== kind) this.sums[at] = { kind, pushes: new PushSum(shape, hasMoves) };
      for (const { updates: shares } of deliveries) this.sums[at].pushes.add(shares[at]);
      [update] = this.sums[at].pushes.take();
    }
    const { keys, values, counts, moves } = update;
    if (moves) pushWithMoves(model.keys, { keys, values, counts, moves }, model.optimizer);
    else model.keys.push(keys, values, counts, placesFor(deliveries[0].connection, at, counts.length));
  }
}
