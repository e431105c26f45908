import { grown } from '../../base/bytes.js';
import { bytesOf, floatsOf } from '../../base/vectors.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import type { NameList } from '../../records/features/names.js';
import { Coverage, startOf } from '../../records/stream/ranges.js';
import { assertRequest, Refused } from '../refusal.js';
import type { Part, Pull, Pulled, Push, Pushed } from '../rpc/generated/shard.js';
import type { Outbox } from '../rpc/outbox.js';
import type { KeyStore } from '../table/key-store.js';
import { PushSum, type PushVectors } from '../table/push-sum.js';
import { type AnnotatedBatch, checkedAnnotations } from './breakdown.js';
import { checkedMoves, pushWithMoves } from './moves.js';
import type { ShardModel } from './shard-model.js';
import type { ShardState } from './state.js';
import { checkedBlend, checkedFreshScores, checkedKeys, checkedNames, checkedPart, checkRanges } from './validation.js';

/** What a shard remembers about one connection between a batch's pull and its push. */
export interface ShardConnection {
  pushesAtPull?: number;
  /** For each model, the table slots of the last pull's keys. The push looks there first. */
  places: Int32Array[];
  outbox: Outbox | undefined;
}

/** One model's part of a push. */
interface ModelUpdate extends PushVectors {
  examples: number;
  scores: Float32Array;
  names: NameList | undefined;
  blend: Float32Array | undefined;
}

/** A validated push, and its result once it has one. */
export interface CheckedPush {
  push: Push;
  connection: ShardConnection;
  /** One for each model. */
  updates: ModelUpdate[];
  annotated: AnnotatedBatch[];
  freshScores: Float32Array | undefined;
  result?: Pushed | Refused;
}

function placesFor({ places }: ShardConnection, model: number, keys: number): Int32Array {
  places[model] ??= new Int32Array(0);
  if (places[model].length < keys) places[model] = grown(places[model], keys);
  return places[model];
}

/** Returns each model's keys in a pull or a push. */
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

/** A push has a blend exactly if its values are lanes. */
const fitsStore = (blend: Float32Array | undefined, store: KeyStore): boolean => !blend === !store.blend;
const changedOptimizer = (): Refused => new Refused('STALE', 'its optimiser has changed');

export function checkedPush(push: Push, connection: ShardConnection, state: ShardState): CheckedPush {
  checkRanges(push.ranges, state);
  const updates = keysIn(push, state).map((keys, index): ModelUpdate => {
    const part: Part = push.others?.parts[index - 1] ?? push;
    const store = state.models[index].keys;
    const blend = checkedBlend(part.blend);
    if (!fitsStore(blend, store)) throw changedOptimizer();
    assertRequest(!blend || !part.moves?.length, 'lanes take no separate moves');
    const checked = checkedPart(part, keys, store, state, push.records);
    assertRequest(checked.scores.byteLength === push.scores.length, 'the models’ scores differ in number');
    const moves = checkedMoves(part.moves, checked.counts.length, store.shape);
    return { ...checked, moves, blend, examples: part.examples ?? 0, names: checkedNames(part.names, state) };
  });
  const freshScores = checkedFreshScores(push.freshScores, state);
  return { push, connection, updates, annotated: checkedAnnotations(push), freshScores };
}

/** Sums of floats depend on their order, so a round's pushes are added in the order of their rows, not of arrival. */
function byPosition(first: CheckedPush, second: CheckedPush): number {
  const [a] = first.push.ranges;
  const [b] = second.push.ranges;
  if (a.partition === b.partition) return Number(startOf(a) - startOf(b));
  return a.partition < b.partition ? -1 : 1;
}

/** Slow start follows the model that has seen the fewest records. */
const fewestRecords = ({ models }: ShardState): number => Math.min(...models.map(({ records }) => records));

/** Adds a push's names, scores and counts to each model that learns from it. */
function recordInModels({ push, updates }: CheckedPush, { models, champion, generation, settings }: ShardState): void {
  const learns = models.map((model) => model.learnsFrom(push.ranges, generation));
  const isCompared = models.map(({ examples }, index) => learns[index] && examples >= (settings.lineup?.warmUp ?? 0));
  const championIndex = models.indexOf(champion);
  for (const [index, model] of models.entries()) {
    if (!learns[index]) continue;
    const { names, scores, examples, blend } = updates[index];
    if (blend) model.keys.pushBlend(blend);
    if (names) model.names.add(names);
    model.window?.add(scores);
    if (isCompared[index] && isCompared[championIndex]) model.comparison?.add(scores, updates[championIndex].scores);
    model.examples += examples;
    model.records += push.records;
  }
}

/** Answers a shard's pulls, applies its pushes, and estimates how many batches are in flight. */
export class PullPushProcessor {
  private readonly learning = new Set<ShardConnection>();
  /** The pushes applied so far. A round counts as one. */
  private pushCount = 0;
  private meanStaleness = 0;
  private readonly sums: { kind: string; pushes: PushSum }[] = [];

  pull(pull: Pull, connection: ShardConnection, state: ShardState): Pulled {
    const { learning, names, modelId, others } = pull;
    const former = state.settling.standIn(modelId, pull.waitsEnded);
    const models = others ? state.models : [former ?? (modelId === undefined ? state.models[0] : state.model(modelId))];
    const outbox = learning ? connection.outbox : undefined;
    outbox?.clear();
    const [first, ...parts] = keysIn(pull, state).map((keys, index) => {
      const model = models[index];
      const size = keys.length / 2;
      assertRequest(model, 'it holds no such model');
      const store = model.keys;
      const buffer = outbox && floatsOf(outbox.allocate(4 * store.learningWidth * size));
      const places = placesFor(connection, index, size);
      const pulled = learning ? store.pullForLearning(keys, buffer, places) : store.pull(keys, buffer, places);
      const blend = learning && store.blend ? bytesOf(store.blend.slice()) : undefined;
      // Names are ranked by the blended weights.
      const unnamed = names ? model.names.unnamed(keys, blend ? store.pull(keys) : pulled, names) : undefined;
      return { values: bytesOf(pulled), unnamed, blend };
    });
    // A push for several batches is as stale as the first of their pulls.
    if (learning && !this.learning.has(connection)) {
      connection.pushesAtPull = this.pushCount;
      this.learning.add(connection);
    }
    return {
      ...first,
      concurrency: Math.max(this.learning.size, 1 + this.meanStaleness),
      others: others && { revision: others.revision, parts, champion: state.champion.entry.id },
    };
  }

  /** Call this when the connection has pushed or closed. */
  release(connection: ShardConnection): void {
    this.learning.delete(connection);
  }

  /** Learns in one step from the pushes that are new, and sets each push's result. Returns whether any was new. */
  apply(pushes: CheckedPush[], state: ShardState): boolean {
    const { applied } = state;
    const taken = new Coverage();
    const fresh: CheckedPush[] = [];
    const repeats: CheckedPush[] = [];
    for (const item of pushes.toSorted(byPosition)) {
      // A push may have waited for its round while the optimiser changed.
      if (!item.updates.every(({ blend }, index) => fitsStore(blend, state.models[index].keys))) {
        item.result = changedOptimizer();
        continue;
      }
      const { ranges } = item.push;
      const isFresh = applied.holds(ranges) === 'none' && taken.holds(ranges) === 'none';
      if (isFresh) {
        taken.add(ranges);
        fresh.push(item);
      } else repeats.push(item);
    }
    for (const hasMoves of [false, true]) {
      const alike = fresh.filter(({ updates }) => updates.some(({ moves }) => moves) === hasMoves);
      // A user's update rule may throw, and then the rows must not count as learned. Only the first model can have such
      // a rule.
      for (const [index, model] of state.models.entries()) {
        const own = alike.filter(
          ({ push, updates }) => updates[index].counts.length > 0 && model.learnsFrom(push.ranges, state.generation),
        );
        if (own.length > 0) this.learn(own, index, model);
      }
      for (const item of alike) this.record(item, state);
    }
    for (const item of repeats) {
      item.result =
        applied.holds(item.push.ranges) === 'all'
          ? { repeat: true, staleness: this.stalenessOf(item), records: fewestRecords(state) }
          : new Refused('OVERLAP', 'it already holds part of a batch, from another trainer');
    }
    if (fresh.length > 0) this.pushCount++;
    return fresh.length > 0;
  }

  private stalenessOf({ connection }: CheckedPush): number {
    return this.pushCount - (connection.pushesAtPull ?? this.pushCount);
  }

  private record(item: CheckedPush, state: ShardState): void {
    const { push, freshScores } = item;
    const staleness = this.stalenessOf(item);
    recordInModels(item, state);
    const { scores, examples } = item.updates[state.models.indexOf(state.champion)];
    if (freshScores) state.settling.observe(freshScores, freshScores.length / SCORE_WIDTH);
    else state.settling.observe(scores, examples);
    state.breakdown?.add(scores, item.annotated);
    state.applied.add(push.ranges);
    if (push.laterColumns) state.laterColumns.addAll(push.laterColumns.names);
    state.examples += push.examples;
    state.records += push.records;
    if (push.examples > 0 || item.updates[0].counts.some(Boolean)) state.learnedAt = Date.now();
    // The cap stops one frozen trainer from damping every other trainer's steps for long.
    this.meanStaleness += 0.1 * (Math.min(staleness, 2 * this.learning.size + 8) - this.meanStaleness);
    item.result = { repeat: false, staleness, records: fewestRecords(state) };
  }

  private learn(pushes: CheckedPush[], index: number, model: ShardModel): void {
    let update: PushVectors = pushes[0].updates[index];
    if (pushes.length > 1) {
      const shape = model.keys.learningShape;
      const hasMoves = update.moves !== undefined;
      const kind = String([shape?.groups, shape?.size, shape?.lanes, hasMoves]);
      if (this.sums[index]?.kind !== kind) this.sums[index] = { kind, pushes: new PushSum(shape, hasMoves) };
      for (const { updates } of pushes) this.sums[index].pushes.add(updates[index]);
      [update] = this.sums[index].pushes.take();
    }
    const { keys, values, counts, moves } = update;
    if (moves) pushWithMoves(model.keys, { keys, values, counts, moves }, model.optimizer);
    else model.keys.push(keys, values, counts, placesFor(pushes[0].connection, index, counts.length));
  }
}
