import { setImmediate as nextTurn } from 'node:timers/promises';
import { type ExampleBlock, RowHeader } from './example-buffer.js';
import { MAX_DELAYS } from './mismatch.js';
import type { PartitionJoin } from './partition-join.js';

/* Reads a partition's waiting examples against the outcomes so far, without releasing any. */

/** A position in a run of negatives, counted from the last committed positive. */
export interface RunPosition {
  /** How many examples precede this position, and how many of those have a closed window. */
  examples: number;
  closed: number;
  /** The event time of the preceding example. */
  time: number;
  /** The offset after the last example whose window has closed. */
  closedEnd: number;
}

/** The labels that the buffered examples would get from the outcomes read so far. */
export interface Lookahead {
  firstTime: number;
  /** The position before each of the next positives, with that positive's offset. */
  positives: (RunPosition & { offset: number })[];
  end: RunPosition;
  /** The low halves of the keys that have an outcome inside their window, and of those that have one only outside. */
  insideWindow: Set<number>;
  outsideWindow: Set<number>;
  delays: number[];
}

/** Visits each example of a block that has neither a fault nor expired, until `visit` returns false. */
export function scanBlock(
  join: PartitionJoin,
  block: ExampleBlock,
  visit: (offset: number, time: number, key: number, delay: number) => boolean,
): void {
  const { matcher, horizon } = join;
  const { view } = block.bytes;
  for (let at = block.first; at < block.used; at += RowHeader.bytes + view.getInt32(at + RowHeader.length, true)) {
    const time = view.getFloat64(at + RowHeader.time, true);
    if (!(time > horizon)) continue;
    const key = view.getInt32(at + RowHeader.low, true);
    const delay = matcher.delayOf(view.getInt32(at + RowHeader.high, true), key, time);
    if (!visit(view.getFloat64(at + RowHeader.offset, true), time, key, delay)) return;
  }
}

/** Scans the buffer up to the watermark, or until `hasSeenEnough` and the outcomes around that point are known. */
export async function lookAhead(
  join: PartitionJoin,
  runLength: number,
  watermark: number,
  hasSeenEnough: (positives: RunPosition[]) => boolean,
): Promise<Lookahead> {
  const { wait, early, grace } = join.window;
  const { matcher, buffer } = join;
  const end: RunPosition = { examples: runLength, closed: runLength, time: join.horizon, closedEnd: 0 };
  const lookahead: Lookahead = {
    firstTime: Infinity,
    positives: [],
    end,
    insideWindow: new Set(),
    outsideWindow: new Set(),
    delays: [],
  };
  let until = watermark;
  let isEnough = false;
  for await (const block of buffer.all()) {
    if (block.earliest > until && block.earliest < Infinity) break;
    scanBlock(join, block, (offset, time, key, delay) => {
      if (time > until) return true;
      const isPositive = matcher.isInWindow(delay);
      if (isPositive) lookahead.insideWindow.add(key);
      if (isEnough) return true;
      if (isPositive) {
        lookahead.positives.push({ ...end, offset });
        isEnough = hasSeenEnough(lookahead.positives);
        if (isEnough) until = Math.min(watermark, time + wait + early);
      } else if (!Number.isNaN(delay)) {
        lookahead.outsideWindow.add(key);
        if (lookahead.delays.length < MAX_DELAYS) lookahead.delays.push(delay);
      }
      lookahead.firstTime = Math.min(lookahead.firstTime, time);
      end.examples++;
      end.time = time;
      if (time + wait + grace < watermark) {
        end.closed++;
        end.closedEnd = offset + 1;
      }
      return true;
    });
    await nextTurn();
  }
  return lookahead;
}
