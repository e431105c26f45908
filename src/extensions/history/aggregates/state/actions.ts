import { Action } from '../operations/aggregator.js';
import type { Events, Origin } from '../store.js';
import { type SegmentRange, segmentOf } from './segments.js';
import type { Watermark } from './watermarks.js';

/* Decides which events of a batch are read, which are added, and which are replays. */

export const hasKey = (keys: Int32Array, event: number): boolean => (keys[2 * event] | keys[2 * event + 1]) !== 0;

/** Returns each array of keys once, in the order of the inputs. */
export const keyArraysOf = ({ inputs }: Events): Int32Array[] => [...new Set(inputs.map(({ keys }) => keys))];

/** Gives the action to each event that has a time, and a key in these segments. The others are skipped. */
export function actionsFor(
  { count, times }: Events,
  keys: Int32Array,
  owned: SegmentRange,
  action: number,
): Uint8Array {
  const actions = new Uint8Array(count);
  for (let event = 0; event < count; event++) {
    const segment = segmentOf(keys[2 * event]);
    const isOwned = segment >= owned.first && segment < owned.end;
    if (isOwned && hasKey(keys, event) && Number.isFinite(times[event])) actions[event] = action;
  }
  return actions;
}

/** Compares one batch's positions with the watermarks of their partitions. */
export class BatchPositions {
  /** For each partition, the event with the highest position, or -1. */
  private readonly highest: Int32Array;
  /** Marks the events that do not come after all the earlier ones of their partition in this batch. */
  private readonly isRepeat: Uint8Array;

  constructor(
    private readonly origin: Origin,
    count: number,
    private readonly watermarks: Watermark[],
  ) {
    const { partitionOf, offsets, rows } = origin;
    this.highest = new Int32Array(watermarks.length).fill(-1);
    this.isRepeat = new Uint8Array(count);
    for (let event = 0; event < count; event++) {
      const before = this.highest[partitionOf[event]];
      const isLater = before < 0 || (offsets[event] - offsets[before] || rows[event] - rows[before]) > 0;
      if (isLater) this.highest[partitionOf[event]] = event;
      else this.isRepeat[event] = 1;
    }
  }

  markReplays(keys: Int32Array, actions: Uint8Array): void {
    const { partitionOf, offsets, rows } = this.origin;
    for (let event = 0; event < actions.length; event++) {
      if (actions[event] === Action.skip) continue;
      const watermark = this.watermarks[partitionOf[event]];
      if (this.isRepeat[event] || watermark.hasPassed(segmentOf(keys[2 * event]), offsets[event], rows[event]))
        actions[event] = Action.replay;
    }
  }

  /** Events arrive in order, so a segment that got none of them has missed nothing before the last. */
  advanceWatermarks(owned: SegmentRange): void {
    const { offsets, rows } = this.origin;
    for (const [partition, event] of this.highest.entries())
      if (event >= 0) this.watermarks[partition].pass(owned, offsets[event], rows[event]);
  }
}
