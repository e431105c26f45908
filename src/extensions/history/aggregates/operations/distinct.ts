import { grown } from '../../../../base/bytes.js';
import { mix } from '../../../../records/features/hash.js';
import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import { KeyTables, type TableContext } from '../keys/key-tables.js';
import { Retention } from '../keys/retention.js';
import { Timing } from '../keys/timing.js';
import type { Aggregate } from '../store.js';
import { Action, type Aggregator, type Chunk } from './aggregator.js';
import { SlidingSketch, type TimedHash } from './sliding-sketch.js';

/** After the time of a run's last event, its entry has the value's hash, and the time of its first event as a double. */
const HASH = TIME_WORDS;
const FIRST_TIME = HASH + 1;
const EXACT_RUNS = 256;

/**
 * `distinct`. An entry is a run: events of one key and value, each less than a window after the one before. A window
 * holds one of these events exactly if it overlaps the run, and cannot overlap two runs of one value. So counting runs
 * is exact in any order of arrival. Once a key has too many runs, they move into a sketch.
 */
export class Distinct implements Aggregator {
  readonly tables: KeyTables[];
  private readonly window: number;
  private readonly timing: Timing;
  private readonly runs: EntryList;
  private readonly retention: Retention;
  private readonly sketch: SlidingSketch;
  private visibleHashes: Int32Array = new Int32Array(EXACT_RUNS);

  constructor(aggregate: Aggregate, context: TableContext) {
    this.window = aggregate.window as number;
    this.timing = new Timing(aggregate);
    this.runs = new EntryList(new KeyTables(this.timing, context), FIRST_TIME + 2);
    this.sketch = new SlidingSketch(this.timing, context);
    this.tables = [this.runs.tables, this.sketch.list.tables];
    this.retention = new Retention(this.runs, {
      exactEntries: EXACT_RUNS,
      maxEntries: EXACT_RUNS,
      merge: (first, end, time) => this.moveToSketch(first, end, time),
    });
  }

  process({ start, end, times, actions, input: { keys, amounts }, values: { numbers } }: Chunk): void {
    for (let event = start; event < end; event++) {
      const action = actions[event];
      if (action === Action.skip) continue;
      this.runs.open(keys[2 * event], keys[2 * event + 1]);
      this.sketch.list.openAs(this.runs);
      numbers[event] = this.read(times[event], action);
      if (action === Action.add && Number.isFinite(amounts[event])) this.add(times[event], mix(amounts[event] | 0));
    }
  }

  private hashOf(run: number): number {
    return this.runs.words[this.runs.wordOf(run) + HASH];
  }

  private firstTimeOf(run: number): number {
    return this.runs.view.getFloat64((this.runs.wordOf(run) + FIRST_TIME) << 2, true);
  }

  private read(time: number, action: number): number {
    const { runs, timing } = this;
    if (this.visibleHashes.length < runs.size) this.visibleHashes = grown(this.visibleHashes, runs.size);
    const { visibleHashes } = this;
    const nearEdge = time - timing.delay;
    const excluded = action === Action.replay ? time : Infinity;
    let count = 0;
    const { words, view, width } = runs;
    const end = runs.wordOf(runs.size);
    for (let word = runs.wordOf(runs.countUpTo(time - timing.reach)); word < end; word += width) {
      const firstTime = view.getFloat64((word + FIRST_TIME) << 2, true);
      if (firstTime <= nearEdge && firstTime < excluded) visibleHashes[count++] = words[word + HASH];
    }
    return this.sketch.list.size === 0 ? count : this.sketch.count(time, action, visibleHashes, count);
  }

  private add(time: number, hash: number): void {
    const { runs, window } = this;
    let firstTime = time;
    let lastTime = time;
    // A late event may join two runs.
    const oldest = runs.countUpTo(time - window);
    const { words, width } = runs;
    for (let run = runs.size - 1, word = runs.wordOf(run) + HASH; run >= oldest; run--, word -= width) {
      if (words[word] !== hash || this.firstTimeOf(run) >= time + window) continue;
      firstTime = Math.min(firstTime, this.firstTimeOf(run));
      lastTime = Math.max(lastTime, runs.timeOf(run));
      runs.remove(run, run + 1);
    }
    this.retention.makeRoom(time);
    const word = runs.insert(lastTime);
    runs.words[word + HASH] = hash;
    runs.view.setFloat64((word + FIRST_TIME) << 2, firstTime, true);
  }

  /** A run does not know the times between its ends. An event every half window makes it visible for just as long. */
  private moveToSketch(first: number, end: number, time: number): void {
    const expired = time - this.timing.lifetime;
    const values: TimedHash[] = [];
    for (let run = first; run < end; run++) {
      const hash = this.hashOf(run);
      const firstTime = this.firstTimeOf(run);
      for (let at = this.runs.timeOf(run); at > Math.max(firstTime, expired); at -= this.window / 2)
        values.push({ time: at, hash });
      if (firstTime > expired) values.push({ time: firstTime, hash });
    }
    this.sketch.add(values, time);
    this.runs.remove(first, end);
  }
}
