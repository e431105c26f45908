import { mix } from '../../../../records/features/hash.js';
import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import type { KeyRecord } from '../keys/key-record.js';
import { Retention } from '../keys/retention.js';
import { Timing } from '../keys/timing.js';
import type { Aggregate } from '../store.js';
import { Action, type AggregateBatch, type Aggregator, countVisible } from './aggregator.js';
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
  readonly lists: EntryList[];
  private readonly window: number;
  private readonly timing: Timing;
  private readonly runs: EntryList;
  private readonly retention: Retention;
  private readonly sketch: SlidingSketch;

  constructor(aggregate: Aggregate, key: KeyRecord) {
    this.window = aggregate.window as number;
    this.timing = new Timing(aggregate);
    this.runs = new EntryList(key, this.timing, FIRST_TIME + 2);
    this.sketch = new SlidingSketch(this.timing, key);
    this.lists = [this.runs, this.sketch.list];
    this.retention = new Retention(this.runs, {
      exactEntries: EXACT_RUNS,
      maxEntries: EXACT_RUNS,
      merge: (first, end, time) => this.moveToSketch(first, end, time),
    });
  }

  process({ times, amounts, values }: AggregateBatch, event: number, action: number): void {
    this.runs.open();
    this.sketch.list.open();
    values.numbers[event] = this.read(times[event], action);
    if (action === Action.add && Number.isFinite(amounts[event])) this.add(times[event], mix(amounts[event] | 0));
  }

  private hashOf(run: number): number {
    return this.runs.words[this.runs.wordOf(run) + HASH];
  }

  private firstTimeOf(run: number): number {
    return this.runs.view.getFloat64((this.runs.wordOf(run) + FIRST_TIME) << 2, true);
  }

  /** Searches the runs from `first` up to `end`. The result is less than `first` if none has this hash. */
  private lastRunOf(hash: number, first: number, end: number): number {
    const { words, width } = this.runs;
    let run = end - 1;
    for (let word = this.runs.wordOf(run) + HASH; run >= first && words[word] !== hash; word -= width) run--;
    return run;
  }

  private read(time: number, action: number): number {
    const { runs, sketch, timing } = this;
    const first = runs.countUpTo(time - timing.reach);
    const end = countVisible(runs, time, action);
    const isEstimated = sketch.list.size > 0 && sketch.beginCount(time, action);
    let count = end - first;
    if (isEstimated) sketch.include(runs.words, runs.wordOf(first) + HASH, runs.width, count);
    // A run that ends after the near edge is visible if it began before.
    for (let run = end; run < runs.size; run++) {
      const firstTime = this.firstTimeOf(run);
      if (firstTime > time - timing.delay || (action === Action.replay && firstTime >= time)) continue;
      if (isEstimated) sketch.include(runs.words, runs.wordOf(run) + HASH, runs.width, 1);
      count++;
    }
    return isEstimated ? sketch.finishCount() : count;
  }

  private add(time: number, hash: number): void {
    const { runs, window } = this;
    let firstTime = time;
    let lastTime = time;
    const oldest = runs.countUpTo(time - window);
    for (let run = this.lastRunOf(hash, oldest, runs.size); run >= oldest; run = this.lastRunOf(hash, oldest, run)) {
      const runStart = this.firstTimeOf(run);
      if (runStart >= time + window) continue;
      firstTime = Math.min(firstTime, runStart);
      lastTime = Math.max(lastTime, runs.timeOf(run));
      runs.remove(run, run + 1);
      // Only an event before a run's start may also join the run before it.
      if (runStart <= time) break;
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
    // A change to either list may move the other.
    this.sketch.list.open();
    this.sketch.add(values, time);
    this.runs.open();
    this.runs.remove(first, end);
  }
}
