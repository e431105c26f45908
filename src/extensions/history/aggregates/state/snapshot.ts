import { EventClock } from '../keys/clock.js';
import { headOf } from './frames.js';

/** The key of the aggregates in `Model.sections` and in checkpoints. */
export const HISTORY_SECTION = 'history';

/** A copy of all aggregates, in memory. It can be a model's section as it is. */
export interface HistorySnapshot extends Iterable<Uint8Array> {
  /** The latest plausible event time, in epoch milliseconds. It is absent if there was no event. */
  clock: number | undefined;
  /** In epoch milliseconds. */
  takenAt: number;
}

export function snapshotOf(frames: Uint8Array[]): HistorySnapshot {
  const starts = frames.flatMap((frame) => headOf(frame).start ?? []);
  const clock = new EventClock();
  for (const start of starts) clock.restoreIfLater(start.clock);
  return {
    clock: clock.latest(),
    takenAt: Math.min(Date.now(), ...starts.map(({ takenAt }) => takenAt)),
    [Symbol.iterator]: () => frames.values(),
  };
}
