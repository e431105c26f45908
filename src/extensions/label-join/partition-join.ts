import { ExternalLabel } from '../../records/external-labels.js';
import type { Spans } from '../../records/formats/framing.js';
import { type ExampleBlock, type ExampleBuffer, RowHeader } from './example-buffer.js';
import type { JoinCommit } from './generated/commits.js';
import { secondOf } from './match-log.js';
import { type Matcher, NEVER } from './matcher.js';
import type { JoinWindow } from './settings.js';

/** How far the outcomes have been read. The arrays have an entry for each of their partitions. */
export interface OutcomeProgress {
  /** The lowest of the partitions' watermarks. */
  watermark: number;
  /** The offsets of the records that set the watermarks. */
  watermarkOffsets: number[];
  /** The offsets of the next outcomes. */
  ends: number[];
  /** An example dated after this time is rejected, so nothing waits for it. */
  maxTime: number;
}

/** What the next examples wait for: every watermark must pass a time, or reading must reach a replay's offsets. */
export type OutcomeNeed = { time: number } & ({ watermark: number } | { ends: number[] });

export interface LabelledRows {
  bytes: Uint8Array;
  labels: Uint8Array;
  /** The sums, under `outcomes.value`. */
  labelValues: Float64Array | undefined;
  /** The labels as of `learnAfter`, or none without it. */
  earlyLabels: Float64Array;
  /** The epoch seconds in which examples had outcomes. */
  matchedSeconds: Set<number>;
  start: number;
  end: number;
}

export interface PartitionJoinOptions {
  name: string;
  /** The offset of the first example to label. */
  position: number;
  /** The partition's commits that the shards hold. */
  commits: JoinCommit[];
  window: JoinWindow;
  buffer: ExampleBuffer;
  /** The outcomes of all partitions, which the trainer's joins share. */
  matcher: Matcher;
  /** False if the examples will be released again. Only that later release counts them and their outcomes. */
  isFinal?: boolean;
}

/**
 * Releases one partition's examples, `window.wait` after their time and with the labels as of then. Examples leave in
 * order, in join commits. A label depends only on the topics and on its commit, so any trainer that reads the commit
 * from the shards assigns the same label.
 */
export class PartitionJoin {
  readonly name: string;
  readonly window: JoinWindow;
  readonly buffer: ExampleBuffer;
  readonly matcher: Matcher;
  /** The commits that decide where reading of the outcomes starts: the newest at the starting position, and later ones. */
  readonly startCommits: JoinCommit[];
  /** The event time of the last example that was labelled. */
  lastLabelledTime: number | undefined;
  /** The number of outcome partitions that lack earlier outcomes, while no record has shown up to what time. */
  undatedGaps = 0;
  /** Set if retention has removed outcomes that a commit had in view, or was about to. */
  loss: { until: number; cause: string } | undefined;
  /** The offset of the next example to label. */
  private position: number;
  /** Commits that the shards already hold, and whose examples must be replayed. */
  private readonly storedCommits: JoinCommit[];
  private expiredUntil: number;
  private readonly isFinal: boolean;

  constructor({ name, position, commits, window, buffer, matcher, isFinal = true }: PartitionJoinOptions) {
    this.isFinal = isFinal;
    this.name = name;
    this.position = position;
    this.window = window;
    this.buffer = buffer;
    this.matcher = matcher;
    const newest = commits.findLastIndex(({ start }) => start <= position);
    // Examples from before the oldest commit are joined from scratch.
    this.startCommits = newest < 0 ? [] : commits.slice(newest);
    this.storedCommits = commits.filter(({ end }) => end > position);
    this.expiredUntil = this.startCommits[0]?.horizon ?? NEVER;
  }

  get isReplaying(): boolean {
    return this.storedCommits.length > 0;
  }

  /** The stored commit that holds the next example, if there is one. */
  get replay(): JoinCommit | undefined {
    const [next] = this.storedCommits;
    return next?.start <= this.position ? next : undefined;
  }

  get nextOffset(): number {
    return this.position;
  }

  /** Examples up to this time have no known label. */
  get horizon(): number {
    return Math.max(this.expiredUntil, this.matcher.evictedUntil);
  }

  /** A replayed commit must find every outcome that it found the first time, and those are dated after this time. */
  get replayHorizon(): number {
    return this.storedCommits.reduce((min, { horizon }) => Math.min(min, horizon), Infinity);
  }

  expireUntil(time: number): void {
    this.expiredUntil = Math.max(this.expiredUntil, time);
  }

  /** Drops the buffered examples before an offset, and leaves the oldest remaining block in memory. */
  async skipTo(offset: number): Promise<void> {
    const { buffer } = this;
    for (await buffer.load(); buffer.head && this.position < offset; await buffer.load()) {
      const { bytes, first, used, end } = buffer.head;
      let at = first;
      let rows = 0;
      for (; at < used && bytes.view.getFloat64(at + RowHeader.offset, true) < offset; rows++)
        at += RowHeader.bytes + bytes.view.getInt32(at + RowHeader.length, true);
      this.position = Math.min(offset, end);
      buffer.advance(at, rows, this.position);
    }
    while (this.storedCommits[0]?.end <= this.position) this.storedCommits.shift();
  }

  /** Returns what the next record waits for, if it must wait for more outcomes. */
  need({ watermark, ends, maxTime }: OutcomeProgress): OutcomeNeed | undefined {
    const { replay, window } = this;
    const block = this.buffer.head;
    if (!block) return undefined;
    if (this.undatedGaps > 0) return { time: block.earliest, watermark: Infinity };
    if (replay) {
      const isUnread = replay.outcomeEnds.some((end, partition) => ends[partition] < end);
      return isUnread ? { time: block.earliest, ends: replay.outcomeEnds } : undefined;
    }
    const { view } = block.bytes;
    const next = block.first < block.used ? view.getFloat64(block.first + RowHeader.offset, true) : 0;
    const at = this.firstWaiting(block, watermark, maxTime, next + 1);
    if (at === undefined) return undefined;
    const time = view.getFloat64(at + RowHeader.time, true);
    return { time, watermark: time + window.wait + window.grace };
  }

  /** Returns the next commit, if one is due. Every shard must store it before `take` is called. */
  propose(progress: OutcomeProgress): JoinCommit | undefined {
    const block = this.buffer.head;
    if (!block || this.need(progress)) return undefined;
    if (this.replay) return this.replay;
    const { watermark, watermarkOffsets, ends, maxTime } = progress;
    const limit = Math.min(block.end, this.storedCommits[0]?.start ?? Infinity);
    const waiting = this.firstWaiting(block, watermark, maxTime, limit);
    return {
      partition: this.name,
      start: this.position,
      end: waiting === undefined ? limit : block.bytes.view.getFloat64(waiting + RowHeader.offset, true),
      outcomeStarts: ends.map((end, partition) => Math.min(end, this.matcher.firstOffsetIn(partition) ?? end)),
      outcomeEnds: ends,
      horizon: this.horizon,
      clock: watermark,
      clockOffsets: watermarkOffsets,
      onlyPartition: undefined,
      isFollowUp: undefined,
    };
  }

  /** Labels the part of a commit that lies in the oldest block, and writes those rows to `spans` and `times`. */
  take(commit: JoinCommit, spans: Spans, times?: Map<number, number>, learnAfter?: number): LabelledRows {
    const { matcher } = this;
    const block = this.buffer.head as ExampleBlock;
    const { data, view } = block.bytes;
    const start = this.position;
    const end = Math.min(commit.end, block.end);
    const inView = { ...commit, horizon: Math.max(commit.horizon, this.loss?.until ?? NEVER) };
    const labels: number[] = [];
    const sums: number[] = [];
    const early: number[] = [];
    const matchedSeconds = new Set<number>();
    let at = block.first;
    spans.count = 0;
    while (at < block.used) {
      const offset = view.getFloat64(at + RowHeader.offset, true);
      if (offset >= end) break;
      const time = view.getFloat64(at + RowHeader.time, true);
      const low = view.getInt32(at + RowHeader.low, true);
      const high = view.getInt32(at + RowHeader.high, true);
      const label = Number.isNaN(time) ? low : this.labelOf(high, low, time, inView);
      times?.set(offset, time);
      labels.push(label);
      if (matcher.hasValues) sums.push(label === ExternalLabel.positive ? matcher.sum : 0);
      if (label === ExternalLabel.positive) matchedSeconds.add(secondOf(time));
      if (learnAfter !== undefined)
        early.push(label === ExternalLabel.positive ? matcher.earlyLabel(high, low, time, learnAfter, inView) : 0);
      const next = at + RowHeader.bytes + view.getInt32(at + RowHeader.length, true);
      spans.add(at + RowHeader.bytes, next, offset, view.getInt32(at + RowHeader.place, true));
      at = next;
    }
    this.buffer.advance(at, spans.count, end);
    this.position = end;
    this.expireUntil(commit.horizon);
    while (this.storedCommits[0]?.end <= end) this.storedCommits.shift();
    const labelValues = matcher.hasValues ? Float64Array.from(sums) : undefined;
    const earlyLabels = Float64Array.from(early);
    return { bytes: data, labels: Uint8Array.from(labels), labelValues, earlyLabels, matchedSeconds, start, end };
  }

  private labelOf(high: number, low: number, time: number, commit: JoinCommit): number {
    if (time + this.window.wait >= commit.clock) return ExternalLabel.future;
    if (time <= commit.horizon) {
      if (this.isFinal) this.matcher.counts.examples.expired++;
      return ExternalLabel.expired;
    }
    this.lastLabelledTime = time;
    if (!this.isFinal) return this.matcher.peek(high, low, time, this.window.wait, commit);
    return this.matcher.label(high, low, time, commit);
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
