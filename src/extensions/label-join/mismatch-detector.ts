import type { Problem } from '../../base/health.js';
import { ExternalLabel } from '../../records/external-labels.js';
import type { CommitStore } from './commit-store.js';
import type { JoinContext } from './context.js';
import type { ExampleBlock } from './example-buffer.js';
import type { JoinCommit } from './generated/commits.js';
import { type Lookahead, lookAhead, type RunPosition, scanBlock } from './lookahead.js';
import { matchingPeriod } from './match-gaps.js';
import {
  describeMismatch,
  explainsMissing,
  MIN_MISSING_POSITIVES,
  MIN_POSITIVES_FOR_RATE,
  MIN_UNMATCHED,
} from './mismatch.js';
import type { PartitionJoin } from './partition-join.js';
import { formatTime } from './report.js';
import type { JoinWindow } from './settings.js';

/** A shorter run of negatives is never suspect. */
const MIN_SUSPECT_RUN = 100;
/** The positive rate is averaged over at most this many positives. */
const POSITIVES_REMEMBERED = 1000;
/** A stray match does not end a mismatch. This many close together do. */
const POSITIVES_TO_RECOVER = 3;
/** While the rate is unknown, a positive clears the run before it once this share of the run's length has followed. */
const SHARE_TO_CLEAR = 0.05;
/** A backlog that is still being read can look like a mismatch for a moment. */
const REPORT_AFTER_MS = 2000;
/** A scan of the buffer is followed by a pause this many times as long as the scan. */
const PAUSE_PER_SCAN = 10;
const MIN_PAUSE_IN_HOLD_MS = 500;

/** The negatives that have been committed since the last positive. */
interface NegativeRun {
  length: number;
  /** The approximate event time of the first negative. */
  since: number;
  /** The matcher's count of evicted, unmatched outcomes when the run began. */
  evicted: number;
  /** Unmatched outcomes per millisecond before the run, once measured. */
  usualUnmatched?: number;
}

/**
 * Keeps one partition from committing false negatives when keys or times stop matching. A run of negatives is held back
 * if it is too long to be chance while unmatched outcomes accumulate. When matches return, the run is skipped by
 * moving the join's horizon to its end, so its examples expire. Commits record the horizon, so a replay skips them too.
 */
export class MismatchDetector {
  problem: Problem | undefined;
  /** Whether `admit` shortened the last commit. */
  wasCut = false;
  private history = { examples: 0, positives: 0 };
  private run: NegativeRun = { length: 0, since: Infinity, evicted: 0 };
  /** The event time of the first example that was proposed. */
  private firstTime = Infinity;
  /** The examples before this offset have been checked, and may be committed. */
  private clearedUntil = 0;
  /** Other partitions have shown that outcomes match for the examples dated before this time. */
  private matchingUntil = -Infinity;
  private nextScanAt = 0;
  private heldSince: number | undefined;
  private isSkipRequested = false;

  constructor(
    private readonly join: PartitionJoin,
    private readonly window: JoinWindow,
    private readonly context: Pick<JoinContext, 'keyReaders' | 'log'>,
    /** Knows the positives of the other partitions. It is absent if there are none. */
    private readonly peers?: Pick<CommitStore, 'matches'>,
  ) {}

  /** Returns the part of a proposed commit that is safe to commit, if any. */
  async admit(commit: JoinCommit): Promise<JoinCommit | undefined> {
    this.wasCut = false;
    if (this.join.isReplaying) return commit;
    let end = Math.max(this.clearedUntil, this.startOfLongRun(commit));
    if (end <= commit.start) end = this.endOfMatching(commit);
    if (end <= commit.start) end = await this.evaluateRun(commit);
    if (end <= commit.start) return undefined;
    this.endHold();
    this.wasCut = end < commit.end;
    return { ...commit, end: Math.min(end, commit.end) };
  }

  /** Receives the labels of each commit. */
  note(labels: Uint8Array): void {
    const { history, join } = this;
    for (const label of labels) {
      if (label > ExternalLabel.positive) continue;
      history.examples++;
      history.positives += label;
      this.run.length = label === ExternalLabel.positive ? 0 : this.run.length + 1;
    }
    if (labels.includes(ExternalLabel.positive)) this.startRun(this.run.length);
    this.run.since = Math.min(this.run.since, join.lastLabelledTime ?? Infinity);
    if (history.positives <= POSITIVES_REMEMBERED) return;
    history.examples /= 2;
    history.positives /= 2;
  }

  /** Asks for the held examples to be skipped. Returns whether there are any. */
  skip(): boolean {
    if (this.heldSince === undefined) return false;
    this.isSkipRequested = true;
    this.problem = undefined;
    this.nextScanAt = 0;
    return true;
  }

  /** The mean number of examples per positive, excluding the current run. */
  private get examplesPerPositive(): number {
    const { examples, positives } = this.history;
    return Math.max(1, (examples - this.run.length) / positives);
  }

  /** The share of positives, once there have been enough to know it. */
  private get rate(): number | undefined {
    return this.history.positives < MIN_POSITIVES_FOR_RATE ? undefined : 1 / this.examplesPerPositive;
  }

  private get maxRunLength(): number {
    return Math.max(MIN_SUSPECT_RUN, this.history.positives > 0 ? MIN_MISSING_POSITIVES * this.examplesPerPositive : 0);
  }

  private startRun(length: number): void {
    this.run = { length, since: Infinity, evicted: this.join.matcher.evictedUnmatched };
  }

  private endHold(): void {
    if (this.problem)
      this.context.log.info('Outcomes match again, and learning continues', { partition: this.join.name });
    this.problem = undefined;
    this.heldSince = undefined;
    this.isSkipRequested = false;
  }

  /** Returns the offset at which an overlong run of negatives starts, or the commit's end if it has none. */
  private startOfLongRun(commit: JoinCommit): number {
    const { maxRunLength } = this;
    this.firstTime = Math.min(this.firstTime, (this.join.buffer.head as ExampleBlock).earliest);
    let { length } = this.run;
    let start = commit.start;
    scanBlock(this.join, this.join.buffer.head as ExampleBlock, (offset, _time, _key, delay) => {
      if (offset >= commit.end) return false;
      const isPositive = this.join.matcher.isInWindow(delay);
      length = isPositive ? 0 : length + 1;
      if (isPositive) start = offset + 1;
      return length < maxRunLength;
    });
    return length < maxRunLength ? commit.end : start;
  }

  /** Returns the offset of the first example for whose time no other partition has shown that outcomes match. */
  private endOfMatching(commit: JoinCommit): number {
    let end = commit.end;
    scanBlock(this.join, this.join.buffer.head as ExampleBlock, (offset, time) => {
      if (time >= this.matchingUntil) end = Math.min(end, offset);
      return offset < end;
    });
    return end;
  }

  /** Moves `matchingUntil` on. Returns when matches resumed after that, and how far the other partitions have come. */
  private async askPeers(commit: JoinCommit): Promise<{ resumesAt?: number; othersTime?: number }> {
    const { name, matcher, buffer } = this.join;
    let time = Infinity;
    scanBlock(this.join, buffer.head as ExampleBlock, (_offset, own) => {
      if (own >= this.matchingUntil) time = own;
      return time === Infinity;
    });
    if (!this.peers || time === Infinity) return {};
    const { seconds, othersTime } = await this.peers.matches({ partition: name, time });
    if (seconds.length === 0) return { othersTime };
    const closedUntil = commit.clock - this.window.wait - this.window.grace;
    const { until, resumesAt } = matchingPeriod(seconds, this.firstTime, time, closedUntil, matcher);
    this.matchingUntil = Math.max(this.matchingUntil, until);
    return { resumesAt, othersTime };
  }

  /** Evaluates the long run at the head of the buffer, and returns the offset up to which examples may be committed. */
  private async evaluateRun(commit: JoinCommit): Promise<number> {
    const { matcher } = this.join;
    const evicted = matcher.evictedUnmatched - this.run.evicted;
    if (matcher.size + evicted < MIN_UNMATCHED) return commit.end;
    const began = performance.now();
    if (began < this.nextScanAt) return commit.start;
    const { resumesAt, othersTime = Infinity } = await this.askPeers(commit);
    const endOfMatching = this.endOfMatching(commit);
    this.pauseAfterScan(began);
    if (endOfMatching > commit.start) return endOfMatching;
    const lookahead = await lookAhead(this.join, this.run.length, commit.clock, (found) => this.hasSeenEnough(found));
    const { positives, insideWindow, outsideWindow, end } = lookahead;
    const recovery = this.recoveryIn(lookahead);
    const last = recovery ?? end;
    const from = Math.min(this.run.since, lookahead.firstTime);
    const isOfRun = (key: number, time: number): boolean =>
      !insideWindow.has(key) && (outsideWindow.has(key) || (time >= from && time <= last.time + this.window.wait));
    const unmatched = evicted + matcher.countUnmatched(isOfRun);
    const now = performance.now();
    this.pauseAfterScan(began);

    const usual = this.usualUnmatched(from, last.time) * (Math.min(commit.clock, last.time + this.window.wait) - from);
    const isSuspect = explainsMissing(unmatched - usual, last.closed * (this.rate ?? 0));
    if (!isSuspect || (!recovery && this.isClearedByPositive(lookahead))) {
      this.clearedUntil = positives.length > 0 ? positives[0].offset + 1 : end.closedEnd;
      return Math.max(this.clearedUntil, commit.start + 1);
    }
    // Partitions that are behind, or have yet to start, may still show that the outcomes are theirs.
    if (othersTime < lookahead.firstTime && !this.isSkipRequested) return commit.start;
    const hasWaited = !this.peers || now - (this.heldSince ?? now) >= REPORT_AFTER_MS;
    if (this.isSkipRequested || (recovery && hasWaited)) this.skipRun(last, from);
    else if (resumesAt !== undefined && positives.length === 0 && hasWaited)
      this.skipRun({ ...end, time: Math.min(end.time, resumesAt - 1) }, from);
    else this.hold(lookahead, unmatched, now);
    return commit.start;
  }

  private pauseAfterScan(began: number): void {
    const now = performance.now();
    this.nextScanAt = now + PAUSE_PER_SCAN * (now - began);
  }

  /**
   * Measures the rate of unmatched outcomes just before the run, since a steady flow of unknown keys is no mismatch.
   */
  private usualUnmatched(from: number, until: number): number {
    const { matcher } = this.join;
    const start = Math.max(this.firstTime, this.join.horizon, from - (until - from));
    if (this.history.positives === 0 || start >= from) return this.run.usualUnmatched ?? 0;
    this.run.usualUnmatched ??= matcher.countUnmatched((_key, time) => time >= start && time < from) / (from - start);
    return this.run.usualUnmatched;
  }

  /** Finds where positives become so frequent again that the run before them cannot be chance. */
  private recoveryIn({ positives, end }: Lookahead): RunPosition | undefined {
    if (positives.length < POSITIVES_TO_RECOVER) return undefined;
    if (this.rate !== undefined) return this.hasSeenEnough(positives) ? positives.at(-POSITIVES_TO_RECOVER) : undefined;
    const [first] = positives;
    const last = positives[MIN_POSITIVES_FOR_RATE - 1] ?? end;
    const laterRate = (positives.length - 1) / (last.examples - first.examples);
    return first.examples * laterRate >= MIN_MISSING_POSITIVES ? first : undefined;
  }

  private hasSeenEnough(positives: RunPosition[]): boolean {
    if (this.rate === undefined) return positives.length >= MIN_POSITIVES_FOR_RATE;
    const [first, ...others] = positives.slice(-POSITIVES_TO_RECOVER);
    return (
      positives.length >= POSITIVES_TO_RECOVER &&
      (others.at(-1) as RunPosition).examples - first.examples < this.maxRunLength
    );
  }

  private isClearedByPositive({ positives: [first], end }: Lookahead): boolean {
    if (!first) return false;
    if (this.rate !== undefined) return first.examples < this.maxRunLength;
    return end.examples - first.examples >= SHARE_TO_CLEAR * first.examples;
  }

  private skipRun({ examples, time }: RunPosition, from: number): void {
    const { join, history } = this;
    this.context.log.warn('Examples are rejected: their outcomes did not match, so their labels are unknown', {
      partition: join.name,
      approximateCount: examples - this.run.length,
      from: formatTime(from),
      to: formatTime(time),
    });
    join.expireUntil(time);
    history.examples = Math.max(history.positives, history.examples - this.run.length);
    // The operator has accepted the data as it is, so the earlier rate no longer applies.
    if (this.isSkipRequested) this.history = { examples: 0, positives: 0 };
    this.startRun(0);
    this.endHold();
    this.nextScanAt = 0;
  }

  private hold({ end, delays, positives }: Lookahead, unmatched: number, now: number): void {
    const { keyReaders } = this.context;
    this.nextScanAt = Math.max(this.nextScanAt, now + MIN_PAUSE_IN_HOLD_MS);
    this.heldSince ??= now;
    if (now - this.heldSince < REPORT_AFTER_MS) return;
    const keysOf = (side: keyof typeof keyReaders): string[] => keyReaders[side].samples.map(({ key }) => key);
    const keys = { examples: keysOf('examples'), outcomes: keysOf('outcomes') };
    const mismatch = { examples: end.examples - positives.length, unmatched, delays, keys };
    const { cause, remedy } = describeMismatch(mismatch, this.window, this.join.name);
    this.problem = {
      code: 'outcomes_unmatched',
      severity: 'error',
      cause,
      remedy: `${remedy} The examples wait in their topic, and learning resumes once outcomes match. To reject them instead, run "freshet skip".`,
    };
  }
}
