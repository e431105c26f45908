import { setImmediate } from 'node:timers/promises';
import type { SectionFrames } from '../../../learning/model.js';
import { defaultTableBytes } from '../../../parameter-server/table/memory-budget.js';
import { AggregateState } from './state/aggregate-state.js';
import { restoreFrame, saveState } from './state/frames.js';
import { ALL_SEGMENTS } from './state/segments.js';
import { type HistorySnapshot, snapshotOf } from './state/snapshot.js';
import type { AggregateValues, Events, HistoryStatistics, HistoryStore } from './store.js';

/** Keeps aggregates in this process. */
export class LocalHistory implements HistoryStore {
  /** When the snapshot that this was built from was taken, in epoch milliseconds. */
  takenAt: number | undefined;
  private readonly state = new AggregateState(ALL_SEGMENTS);

  /** Beyond `maxBytes`, `observe` evicts the least recently updated keys. */
  constructor(private readonly maxBytes = defaultTableBytes()) {}

  /** Takes a snapshot, or a model's section. Other work runs between the frames, each a 256th of the keys. */
  static async from(frames: SectionFrames, maxBytes?: number): Promise<LocalHistory> {
    const history = new LocalHistory(maxBytes);
    for await (const frame of frames) {
      const { start } = restoreFrame(history.state, frame);
      if (start) history.takenAt = Math.min(history.takenAt ?? Infinity, start.takenAt);
      await setImmediate();
    }
    return history;
  }

  /** The latest plausible event time, in epoch milliseconds. */
  get clock(): number | undefined {
    return this.state.clock.latest();
  }

  observeNow(events: Events): AggregateValues[] {
    return this.state.observe(events, this.maxBytes);
  }

  readNow(events: Events): AggregateValues[] {
    return this.state.read(events);
  }

  /** Returns a copy that later events leave alone. It includes the watermarks. */
  snapshot(): HistorySnapshot {
    return snapshotOf([...saveState(this.state, Date.now())]);
  }

  /**
   * Returns frames that are made as they are read, so that requests are answered between them. Each holds its own
   * watermarks, and so is consistent whatever events are added meanwhile.
   */
  liveFrames(): SectionFrames {
    const { state } = this;
    return {
      async *[Symbol.asyncIterator]() {
        for (const frame of saveState(state, Date.now())) {
          yield frame;
          await setImmediate();
        }
      },
    };
  }

  async observe(events: Events): Promise<AggregateValues[]> {
    return this.observeNow(events);
  }

  async read(events: Events): Promise<AggregateValues[]> {
    return this.readNow(events);
  }

  async retain(ids: string[]): Promise<void> {
    this.state.retain(ids);
  }

  async statistics(): Promise<HistoryStatistics> {
    return this.state.statistics();
  }
}
