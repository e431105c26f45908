import { SEGMENTS } from '../../../../learning/key-layout.js';
import { EVENTS_PER_BLOCK, EventClock } from '../keys/clock.js';
import type { TableContext } from '../keys/key-tables.js';
import { prefetch } from '../keys/prefetch.js';
import { Action, type Aggregator, type Chunk } from '../operations/aggregator.js';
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

/** Each aggregate takes this many events in a row, so that its tables stay in the processor's cache. */
const EVENTS_PER_TURN = 16 * EVENTS_PER_BLOCK;

/** An event is counted in the segment of its first key, so that the shards' counts add up. */
export type SegmentCounts = Pick<HistoryStatistics, 'added' | 'replayed' | 'tooLate' | 'evicted'>;

export const noCounts = (): SegmentCounts => ({ added: 0, replayed: 0, tooLate: 0, evicted: 0 });

export function missingValues(input: AggregateInput, count: number): AggregateValues {
  const numbers = new Float64Array(count).fill(NaN);
  return definitionOf(input).holdsText ? { numbers, texts: new Array(count).fill(undefined) } : { numbers };
}

/** One aggregate's part in one batch. */
interface Task extends Chunk {
  aggregator: Aggregator;
}

/** The aggregates of a range of segments, with their watermarks and their clock. */
export class AggregateState {
  /** By the name of their definition. */
  readonly aggregates = new Map<string, { definition: Definition; aggregator: Aggregator }>();
  readonly clock = new EventClock();
  readonly watermarks = new Watermarks();
  readonly counts = Array.from({ length: SEGMENTS }, noCounts);
  private readonly context: TableContext = { clock: this.clock, account: { bytes: 0 } };
  private readonly eviction: Eviction;

  constructor(readonly owned: SegmentRange) {
    this.eviction = new Eviction(owned, this.context, (segment, keys) => {
      this.counts[segment].evicted += keys;
    });
  }

  get bytes(): number {
    return this.context.account.bytes + this.watermarks.bytes;
  }

  /** Keys of other segments have missing values. The tables stay within `maxBytes`. */
  observe(events: Events, maxBytes: number): AggregateValues[] {
    const { count, origin } = events;
    const isArrival = origin?.reader === ARRIVALS_READER;
    if (isArrival && !this.watermarks.hasReader(ARRIVALS_READER)) this.createLaggingTwins(events.inputs);
    const isEarly = origin?.reader === EARLY_READER;
    if (isEarly) this.createEarlyTwins(events.inputs);
    const actions = this.actionsOf(events, Action.add);
    const { tasks, values } = this.plan(events, actions, (definition) => this.require(definition));
    const positions = origin && new BatchPositions(origin, count, this.watermarks.of(origin));
    for (const [keys, actionsOfKeys] of actions) positions?.markReplays(keys, actionsOfKeys);
    positions?.advanceWatermarks(this.owned);
    const reach = Math.max(...tasks.map(({ aggregator }) => aggregator.tables[0].timing.reach));
    for (let start = 0; start < count; start += EVENTS_PER_TURN) {
      const end = Math.min(count, start + EVENTS_PER_TURN);
      for (const task of tasks) this.run(task, start, end);
      const added = isArrival || isEarly ? 0 : this.tally(events.times, [...actions], start, end, reach);
      for (const { tables } of this.aggregators()) for (const one of tables) one.sweep(added);
      this.eviction.keepWithin(maxBytes, () => this.aggregators());
    }
    return values;
  }

  read(events: Events): AggregateValues[] {
    const findOrEmpty = (definition: Definition): Aggregator =>
      this.aggregates.get(nameOf(definition))?.aggregator ?? createAggregator(definition, this.context);
    const { tasks, values } = this.plan(events, this.actionsOf(events, Action.read), findOrEmpty);
    for (const task of tasks) this.run(task, 0, events.count);
    return values;
  }

  /** Returns whether anything was dropped. */
  retain(ids: string[]): boolean {
    const dropped = [...this.aggregates].filter(([, { definition }]) => !ids.includes(definition.id));
    for (const [name, { aggregator }] of dropped) {
      for (const tables of aggregator.tables)
        for (let segment = 0; segment < SEGMENTS; segment++) tables.clear(segment);
      this.aggregates.delete(name);
    }
    if (this.aggregates.size === 0) this.clock.reset();
    return dropped.length > 0;
  }

  statistics(): HistoryStatistics {
    const total = (name: keyof SegmentCounts): number => this.counts.reduce((sum, counts) => sum + counts[name], 0);
    return {
      keys: this.aggregators().reduce((sum, { tables }) => sum + tables[0].keys, 0),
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
    const aggregator = this.aggregates.get(name)?.aggregator ?? createAggregator(definition, this.context);
    this.aggregates.set(name, { definition, aggregator });
    return aggregator;
  }

  aggregators(): Aggregator[] {
    return [...this.aggregates.values()].map(({ aggregator }) => aggregator);
  }

  private createLaggingTwins(inputs: AggregateInput[]): void {
    for (const definition of inputs.map(definitionOf))
      this.copy(definition, { ...definition, id: laggingIdOf(definition.id) });
  }

  /** A seed model may bring twins, which are out of date for a reader that has yet to start. */
  private createEarlyTwins(inputs: AggregateInput[]): void {
    const hasStarted = this.watermarks.hasReader(EARLY_READER);
    for (const twin of inputs.map(definitionOf))
      if (!hasStarted || !this.aggregates.has(nameOf(twin)))
        this.copy({ ...twin, id: laggingIdOfEarly(twin.id) }, twin);
  }

  private copy(from: Definition, to: Definition): void {
    const original = this.require(from);
    for (const [index, tables] of this.require(to).tables.entries()) {
      for (let segment = this.owned.first; segment < this.owned.end; segment++) {
        tables.clear(segment);
        tables.load(segment, original.tables[index].save(segment));
      }
    }
  }

  private actionsOf(events: Events, action: number): Map<Int32Array, Uint8Array> {
    return new Map(keyArraysOf(events).map((keys) => [keys, actionsFor(events, keys, this.owned, action)]));
  }

  /** Inputs that share an aggregate share one task, or each event would be added twice. */
  private plan(
    { count, times, inputs }: Events,
    actions: Map<Int32Array, Uint8Array>,
    aggregatorFor: (definition: Definition) => Aggregator,
  ): { tasks: Task[]; values: AggregateValues[] } {
    const tasks = new Map<string, Task>();
    const values = inputs.map((input) => {
      const definition = definitionOf(input);
      const task = tasks.get(nameOf(definition)) ?? {
        aggregator: aggregatorFor(definition),
        start: 0,
        end: 0,
        times,
        actions: actions.get(input.keys) as Uint8Array,
        input,
        values: missingValues(input, count),
      };
      tasks.set(nameOf(definition), task);
      return task.values;
    });
    return { tasks: [...tasks.values()], values };
  }

  private run(task: Task, start: number, end: number): void {
    const { aggregator, input } = task;
    for (task.start = start; task.start < end; task.start = task.end) {
      task.end = Math.min(end, task.start + EVENTS_PER_BLOCK);
      prefetch(aggregator.tables[0], input.keys, task.start, task.end);
      aggregator.process(task);
    }
  }

  /** Counts some events, and tells the clock of the new ones. Returns how many were new. */
  private tally(
    times: Float64Array,
    keyArrays: [keys: Int32Array, actions: Uint8Array][],
    start: number,
    end: number,
    reach: number,
  ): number {
    const tooLate = this.clock.typical() - reach;
    let added = 0;
    for (let event = start; event < end; event++) {
      let isCounted = false;
      let isNew = false;
      for (const keyArray of keyArrays) {
        const keys = keyArray[0];
        const action = keyArray[1][event];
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
