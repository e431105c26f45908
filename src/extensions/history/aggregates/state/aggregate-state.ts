import { SEGMENTS } from '../../../../learning/key-layout.js';
import { EVENTS_PER_BLOCK, EventClock } from '../keys/clock.js';
import { KeyRecord } from '../keys/key-record.js';
import { KeyTables, ListHeader } from '../keys/key-tables.js';
import { EVENTS_PER_PREFETCH, prefetch } from '../keys/prefetch.js';
import { Action, type AggregateBatch, type Aggregator } from '../operations/aggregator.js';
import { createAggregator, type Definition, definitionOf, nameOf } from '../operations/create.js';
import {
  type AggregateInput,
  type AggregateValues,
  ARRIVALS_READER,
  EARLY_READER,
  type Events,
  type HistoryStatistics,
  laggingIdOf,
  laggingIdOfEarly,
} from '../store.js';
import { actionsFor, BatchPositions, hasKey, keyArraysOf } from './actions.js';
import { Eviction } from './eviction.js';
import { type SegmentRange, segmentOf } from './segments.js';
import { Watermarks } from './watermarks.js';

/** After this many events of a batch, the clock moves, and expired and evicted keys go. */
const EVENTS_PER_TURN = 16 * EVENTS_PER_BLOCK;
/** Tables also drop their expired keys whenever they are full, so the sweep can be slow. */
const KEYS_SWEPT_PER_KEY_ADDED = 0.5;

/** An event is counted in the segment of its first key, so that the shards' counts add up. */
export type SegmentCounts = Pick<HistoryStatistics, 'added' | 'replayed' | 'tooLate' | 'evicted'>;

export const noCounts = (): SegmentCounts => ({ added: 0, replayed: 0, tooLate: 0, evicted: 0 });

export function missingValues(input: AggregateInput, count: number): AggregateValues {
  const numbers = new Float64Array(count).fill(NaN);
  return definitionOf(input).holdsText ? { numbers, texts: new Array(count).fill(undefined) } : { numbers };
}

interface Task extends AggregateBatch {
  aggregator: Aggregator;
}

/** The aggregates of one batch that have the same keys, and what is to be done with each event. */
interface KeyGroup {
  keys: Int32Array;
  actions: Uint8Array;
  tasks: Task[];
}

/** The aggregates of a range of segments, with their watermarks and their clock. */
export class AggregateState {
  /** By the name of their definition. */
  readonly aggregates = new Map<string, { definition: Definition; aggregator: Aggregator }>();
  readonly clock = new EventClock();
  readonly watermarks = new Watermarks();
  readonly counts = Array.from({ length: SEGMENTS }, noCounts);
  readonly tables = new KeyTables(this.clock);
  private readonly key = new KeyRecord(this.tables);
  private readonly eviction: Eviction;

  constructor(readonly owned: SegmentRange) {
    this.eviction = new Eviction(
      owned,
      this.tables,
      () => this.countKeys(),
      (segment, keys) => {
        this.counts[segment].evicted += keys;
      },
    );
  }

  get bytes(): number {
    return this.tables.bytes + this.watermarks.bytes;
  }

  /** Keys of other segments have missing values. The tables stay within `maxBytes`. */
  observe(events: Events, maxBytes: number): AggregateValues[] {
    const { count, origin } = events;
    const isArrival = origin?.reader === ARRIVALS_READER;
    if (isArrival && !this.watermarks.hasReader(ARRIVALS_READER)) this.createLaggingTwins(events.inputs);
    const isEarly = origin?.reader === EARLY_READER;
    if (isEarly) this.createEarlyTwins(events.inputs);
    const { groups, values } = this.plan(events, Action.add, (definition) => this.require(definition));
    const positions = origin && new BatchPositions(origin, count, this.watermarks.of(origin));
    for (const { keys, actions } of groups) positions?.markReplays(keys, actions);
    positions?.advanceWatermarks(this.owned);
    const reach = Math.max(
      ...groups.flatMap(({ tasks }) => tasks.map(({ aggregator }) => aggregator.lists[0].timing.reach)),
    );
    for (let start = 0; start < count; start += EVENTS_PER_TURN) {
      const end = Math.min(count, start + EVENTS_PER_TURN);
      for (const group of groups) this.run(group, start, end);
      const added = isArrival || isEarly ? 0 : this.tally(events.times, groups, start, end, reach);
      this.tables.sweep(KEYS_SWEPT_PER_KEY_ADDED * added * groups.length);
      this.eviction.keepWithin(maxBytes);
    }
    return values;
  }

  read(events: Events): AggregateValues[] {
    const findOrEmpty = (definition: Definition): Aggregator =>
      this.aggregates.get(nameOf(definition))?.aggregator ?? createAggregator(definition, this.key);
    const { groups, values } = this.plan(events, Action.read, findOrEmpty);
    for (const group of groups) this.run(group, 0, events.count);
    return values;
  }

  /** Returns whether anything was dropped. */
  retain(ids: string[]): boolean {
    const dropped = [...this.aggregates].filter(([, { definition }]) => !ids.includes(definition.id));
    if (dropped.length > 0) this.tables.unregister(dropped.flatMap(([, { aggregator }]) => aggregator.lists));
    for (const [name] of dropped) this.aggregates.delete(name);
    if (this.aggregates.size === 0) this.clock.reset();
    return dropped.length > 0;
  }

  statistics(): HistoryStatistics {
    const total = (name: keyof SegmentCounts): number => this.counts.reduce((sum, counts) => sum + counts[name], 0);
    return {
      keys: this.countKeys(),
      bytes: this.bytes,
      evicted: total('evicted'),
      clock: this.clock.latest(),
      typicalTime: this.clock.reached(),
      added: total('added'),
      replayed: total('replayed'),
      tooLate: total('tooLate'),
    };
  }

  /** Returns the aggregator for a definition, and creates it if it is new. */
  require(definition: Definition): Aggregator {
    const name = nameOf(definition);
    const known = this.aggregates.get(name);
    if (known) return known.aggregator;
    const aggregator = createAggregator(definition, this.key);
    for (const list of aggregator.lists) this.tables.register(list);
    this.aggregates.set(name, { definition, aggregator });
    return aggregator;
  }

  private countKeys(): number {
    return [...this.aggregates.values()].reduce((sum, { aggregator }) => sum + aggregator.lists[0].keys, 0);
  }

  private createLaggingTwins(inputs: AggregateInput[]): void {
    this.copy(inputs.map(definitionOf).map((original) => [original, { ...original, id: laggingIdOf(original.id) }]));
  }

  /** A seed model may bring twins, which are out of date for a reader that has yet to start. */
  private createEarlyTwins(inputs: AggregateInput[]): void {
    const hasStarted = this.watermarks.hasReader(EARLY_READER);
    const missing = inputs.map(definitionOf).filter((twin) => !hasStarted || !this.aggregates.has(nameOf(twin)));
    if (missing.length > 0) this.copy(missing.map((twin) => [{ ...twin, id: laggingIdOfEarly(twin.id) }, twin]));
  }

  /** Replaces the lists of each twin with copies of its original's. */
  private copy(pairs: [original: Definition, twin: Definition][]): void {
    const { tables } = this;
    const twinTags: number[] = [];
    for (const [original, twin] of pairs) {
      const originalLists = this.require(original).lists;
      const twinLists = this.require(twin).lists;
      for (const [index, { tag }] of originalLists.entries()) twinTags[tag] = twinLists[index].tag;
    }
    for (let segment = this.owned.first; segment < this.owned.end; segment++) {
      tables.filter(segment, ({ words }, _, list) => !twinTags.includes(words[list + ListHeader.tag]));
      tables.load(segment, tables.save(segment, twinTags));
    }
  }

  /** Inputs that share an aggregate share one task, or each event would be added twice. */
  private plan(
    events: Events,
    action: number,
    aggregatorFor: (definition: Definition) => Aggregator,
  ): { groups: KeyGroup[]; values: AggregateValues[] } {
    const { count, times, inputs } = events;
    const keyArrays = keyArraysOf(events);
    const groups = keyArrays.map(
      (keys): KeyGroup => ({ keys, actions: actionsFor(events, keys, this.owned, action), tasks: [] }),
    );
    const valuesByName = new Map<string, AggregateValues>();
    const values = inputs.map((input) => {
      const definition = definitionOf(input);
      const name = nameOf(definition);
      const known = valuesByName.get(name);
      if (known) return known;
      const { keys, amounts, texts } = input;
      const task = {
        aggregator: aggregatorFor(definition),
        times,
        amounts,
        texts,
        values: missingValues(input, count),
      };
      groups[keyArrays.indexOf(keys)].tasks.push(task);
      valuesByName.set(name, task.values);
      return task.values;
    });
    return { groups, values };
  }

  private run({ keys, actions, tasks }: KeyGroup, start: number, end: number): void {
    for (let event = start; event < end; event++) {
      if ((event - start) % EVENTS_PER_PREFETCH === 0)
        prefetch(this.tables, keys, event, Math.min(end, event + EVENTS_PER_PREFETCH));
      const action = actions[event];
      if (action === Action.skip) continue;
      this.key.open(keys[2 * event], keys[2 * event + 1]);
      for (const task of tasks) task.aggregator.process(task, event, action);
    }
  }

  /** Counts some events, and tells the clock of the new ones. Returns how many were new. */
  private tally(times: Float64Array, groups: KeyGroup[], start: number, end: number, reach: number): number {
    const tooLate = this.clock.typical() - reach;
    let added = 0;
    for (let event = start; event < end; event++) {
      let isCounted = false;
      let isNew = false;
      for (const { keys, actions } of groups) {
        const action = actions[event];
        if (!isCounted && action !== Action.skip) {
          const counts = this.counts[segmentOf(keys[2 * event])];
          if (action === Action.replay) counts.replayed++;
          else counts.added++;
          if (action === Action.add && times[event] <= tooLate) counts.tooLate++;
        }
        isCounted ||= hasKey(keys, event);
        isNew ||= action === Action.add;
      }
      if (!isNew) continue;
      this.clock.note(times[event]);
      added++;
    }
    return added;
  }
}
