import { ExternalLabel } from '../../records/external-labels.js';
import type { Spans } from '../../records/formats/framing.js';
import { type ExampleBlock, type ExampleBuffer, RowHeader } from './example-buffer.js';
import type { JoinCommit } from './generated/commits.js';
import { type Matcher, NEVER } from './matcher.js';
import type { JoinWindow } from './settings.js';

/** How far one partition of the outcomes has been read. */
export interface OutcomeProgress {
  /** The partition's watermark, and the offset of the record that set it. */
  watermark: number;
  watermarkOffset: number;
  /** The offset of the next outcome. */
  outcomesEnd: number;
  /** An example dated after this time is rejected, so nothing waits for it. */
  maxTime: number;
}

export interface LabelledRows {
  bytes: Uint8Array;
  labels: Uint8Array;
  start: number;
  end: number;
}

/**
 * Joins one partition of the examples to its outcomes. Examples leave in order, in join commits. A label depends only
 * on the two logs and on its commit, so any trainer that reads the commit from the shards assigns the same label. In a
 * stored commit, `clock` is the watermark, and `horizon` is the time up to which outcomes had been evicted.
 */
export class PartitionJoin {
  /** The event time of the last example that was labelled. */
  lastLabelledTime: number | undefined;
  /** The newest commit at or before the starting position. Reading of the outcomes resumes from its offsets. */
  readonly startCommit: JoinCommit | undefined;
  /** Commits that the shards already hold, and whose examples must be replayed. */
  private readonly storedCommits: JoinCommit[];
  private labelledSinceEviction = 0;

  constructor(
    readonly name: string,
    /** The offset of the next example to label. */
    private position: number,
    commits: JoinCommit[],
    private readonly window: JoinWindow,
    readonly buffer: ExampleBuffer,
    readonly matcher: Matcher,
  ) {
    this.startCommit = commits.findLast(({ start }) => start <= position);
    this.storedCommits = commits.filter(({ end }) => end > position);
    matcher.evictedUntil = this.startCommit?.horizon ?? NEVER;
  }

  get isReplaying(): boolean {
    return this.storedCommits.length > 0;
  }

  /** If the next record must wait for more outcomes, returns the time of an example that is waiting. */
  blockedAt({ watermark, outcomesEnd, maxTime }: OutcomeProgress): number | undefined {
    const { replay } = this;
    const block = this.buffer.head;
    if (!block) return undefined;
    if (replay) return outcomesEnd < replay.outcomesEnd ? block.earliest : undefined;
    const { view } = block.bytes;
    const next = block.first < block.used ? view.getFloat64(block.first + RowHeader.offset, true) : 0;
    const at = this.firstWaiting(block, watermark, maxTime, next + 1);
    return at === undefined ? undefined : view.getFloat64(at + RowHeader.time, true);
  }

  /** Returns the next commit, if one is due. Every shard must store it before `take` is called. */
  propose(progress: OutcomeProgress): JoinCommit | undefined {
    const block = this.buffer.head;
    if (!block || this.blockedAt(progress) !== undefined) return undefined;
    if (this.replay) return this.replay;
    const { watermark, watermarkOffset, outcomesEnd, maxTime } = progress;
    const limit = Math.min(block.end, this.storedCommits[0]?.start ?? Infinity);
    const waiting = this.firstWaiting(block, watermark, maxTime, limit);
    const end = waiting === undefined ? limit : block.bytes.view.getFloat64(waiting + RowHeader.offset, true);
    const { evictedUntil, firstOffset = outcomesEnd } = this.matcher;
    return {
      partition: this.name,
      start: this.position,
      end,
      outcomesStart: firstOffset,
      outcomesEnd,
      horizon: evictedUntil,
      clock: watermark,
      clockOffset: watermarkOffset,
    };
  }

  /** Labels the part of a commit that lies in the oldest block, and writes those rows to `spans` and `times`. */
  take(commit: JoinCommit, spans: Spans, times?: Map<number, number>): LabelledRows {
    const block = this.buffer.head as ExampleBlock;
    const { data, view } = block.bytes;
    const start = this.position;
    const end = Math.min(commit.end, block.end);
    const evictedUntil = Math.max(commit.horizon, this.matcher.evictedUntil);
    const labels: number[] = [];
    let at = block.first;
    spans.count = 0;
    while (at < block.used) {
      const offset = view.getFloat64(at + RowHeader.offset, true);
      if (offset >= end) break;
      const time = view.getFloat64(at + RowHeader.time, true);
      const low = view.getInt32(at + RowHeader.low, true);
      times?.set(offset, time);
      if (Number.isNaN(time)) labels.push(low);
      else if (time + this.window.wait >= commit.clock) labels.push(ExternalLabel.future);
      else if (time <= evictedUntil) {
        labels.push(ExternalLabel.expired);
        this.matcher.counts.examples.expired++;
      } else {
        labels.push(
          this.matcher.label(view.getInt32(at + RowHeader.high, true), low, time, commit.outcomesEnd, evictedUntil),
        );
        this.lastLabelledTime = time;
      }
      const next = at + RowHeader.bytes + view.getInt32(at + RowHeader.length, true);
      spans.add(at + RowHeader.bytes, next, offset, view.getInt32(at + RowHeader.place, true));
      at = next;
    }
    this.buffer.advance(at, spans.count, end);
    this.position = end;
    this.labelledSinceEviction += spans.count;
    while (this.storedCommits[0]?.end <= end) this.storedCommits.shift();
    return { bytes: data, labels: Uint8Array.from(labels), start, end };
  }

  /** Eviction scans the whole table, so it waits until as many examples have left as the table has outcomes. */
  evictIfDue(watermark: number, keep: number): void {
    if (this.labelledSinceEviction >= Math.max(1, this.matcher.size)) this.evictOutcomes(watermark, keep);
  }

  /** Evicts the outcomes that no buffered example can match, apart from the last `keep` milliseconds of them. */
  evictOutcomes(watermark: number, keep = 0): void {
    const earliest = this.buffer.earliest();
    if (earliest === Infinity) return;
    // A replayed commit must find every outcome that it found the first time.
    const neededByReplay = this.storedCommits.reduce((min, commit) => Math.min(min, commit.horizon), Infinity);
    const until = Math.min(neededByReplay, Math.min(earliest, watermark) - this.window.lookback - keep);
    if (until <= this.matcher.evictedUntil) return;
    this.matcher.evictUntil(until);
    this.labelledSinceEviction = 0;
  }

  private get replay(): JoinCommit | undefined {
    const [next] = this.storedCommits;
    return next?.start <= this.position ? next : undefined;
  }

  /** Returns the byte position of the first row before offset `end` whose window is still open. */
  private firstWaiting(
    { bytes: { view }, first, used }: ExampleBlock,
    watermark: number,
    maxTime: number,
    end: number,
  ): number | undefined {
    const { wait, grace } = this.window;
    for (let at = first; at < used; at += RowHeader.bytes + view.getInt32(at + RowHeader.length, true)) {
      if (view.getFloat64(at + RowHeader.offset, true) >= end) break;
      const time = view.getFloat64(at + RowHeader.time, true);
      if (time + wait + grace >= watermark && time <= maxTime) return at;
    }
    return undefined;
  }
}
