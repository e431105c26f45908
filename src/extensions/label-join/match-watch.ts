import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Problem } from '../../base/health.js';
import type { JoinCommit } from '../../parameter-server/rpc/generated/shard.js';
import { Joined } from '../../records/source-labels.js';
import type { Lane } from './lane.js';
import {
  describeMismatch,
  explainsMissing,
  LEAST_MISSING,
  LEAST_UNCLAIMED,
  MAX_DELAYS,
  POSITIVES_TO_KNOW,
} from './mismatch.js';
import type { JoinParts } from './parts.js';
import { formatTime } from './report.js';
import type { JoinWindow } from './settings.js';
import { type Block, Field } from './waiting-queue.js';

/** A shorter run of negatives is never doubted. */
const LEAST_RUN = 100;
/** The most positives that their rate is averaged over. */
const POSITIVES_REMEMBERED = 1000;
/** A stray match does not end a mismatch. This many close together do. */
const POSITIVES_TO_RECOVER = 3;
/** With no rate to go by, a few positives vouch for a run once this share of its length has followed the first. */
const SHARE_TO_VOUCH = 0.05;
/** A backlog that is still being read can look like a mismatch for a moment. */
const REPORT_AFTER_MS = 2000;
/** A look at all waiting examples is followed by a rest this many times as long. */
const REST_PER_LOOK = 10;
const LEAST_REST_IN_HOLD_MS = 500;

/** The negatives that have been released since the last positive. */
interface Run {
  length: number;
  /** About the time of the first. */
  since: number;
  /** The matcher's count of dropped outcomes at its start. */
  dropped: number;
  /** The outcomes without an example in each millisecond before it, once that has been measured. */
  usualUnclaimed?: number;
}

/** A place in a run of negatives, from the example after the last positive that was released. */
interface Mark {
  /** The examples before it, and those of them whose windows have closed. */
  examples: number;
  closed: number;
  /** Of the example before it. */
  time: number;
  /** The offset after the last example whose window has closed. */
  closedEnd: number;
}

/** What the waiting examples show, by the outcomes that have come so far. */
interface Outlook {
  firstTime: number;
  /** The place before each of the next positives, with its offset. */
  positives: (Mark & { offset: number })[];
  end: Mark;
  /** The low halves of the keys whose outcomes lie in a window, and of those whose outcomes lie outside. */
  claimed: Set<number>;
  astray: Set<number>;
  delays: number[];
}

/**
 * Keeps one partition from releasing false negatives when keys or times stop fitting. A run of negatives is held when it
 * is too long for chance while outcomes pile up without an example. If matches come back, the run is passed over by
 * raising the horizon, which its releases record, so that a replay passes over it too.
 */
export class MatchWatch {
  problem: Problem | undefined;
  /** Whether it kept back a part of the last release that it let go. */
  wasCut = false;
  private readonly history = { examples: 0, positives: 0 };
  private run: Run = { length: 0, since: Infinity, dropped: 0 };
  /** Of the first example that it saw released. */
  private firstTime = Infinity;
  /** The examples before this offset have been looked at, and may go. */
  private clearedUntil = 0;
  private restUntil = 0;
  private heldSince: number | undefined;
  private isSkipOrdered = false;

  constructor(
    private readonly lane: Lane,
    private readonly window: JoinWindow,
    private readonly parts: Pick<JoinParts, 'stamps' | 'log'>,
  ) {}

  /** As much of a proposed release as may go now. */
  async admit(release: JoinCommit): Promise<JoinCommit | undefined> {
    this.wasCut = false;
    if (this.lane.isReplaying) return release;
    let end = Math.max(this.clearedUntil, this.startOfLongRun(release));
    if (end <= release.start) end = await this.judge(release);
    if (end <= release.start) return undefined;
    this.endHold();
    this.wasCut = end < release.end;
    return { ...release, end: Math.min(end, release.end) };
  }

  /** Hears of the labels that were released. */
  note(labels: Uint8Array): void {
    const { history, lane } = this;
    for (const label of labels) {
      if (label > Joined.positive) continue;
      history.examples++;
      history.positives += label;
      this.run.length = label === Joined.positive ? 0 : this.run.length + 1;
    }
    if (labels.includes(Joined.positive)) this.startRun(this.run.length);
    this.run.since = Math.min(this.run.since, lane.releasedTime ?? Infinity);
    if (history.positives <= POSITIVES_REMEMBERED) return;
    history.examples /= 2;
    history.positives /= 2;
  }

  /** Orders the held examples to be passed over, and returns whether there were any. */
  skip(): boolean {
    if (this.heldSince === undefined) return false;
    this.isSkipOrdered = true;
    this.problem = undefined;
    this.restUntil = 0;
    return true;
  }

  /** The examples for each positive, up to the last of them. */
  private get spacing(): number {
    const { examples, positives } = this.history;
    return Math.max(1, (examples - this.run.length) / positives);
  }

  /** The share of positives, once there have been enough to know it. */
  private get rate(): number | undefined {
    return this.history.positives < POSITIVES_TO_KNOW ? undefined : 1 / this.spacing;
  }

  private get longestRun(): number {
    return Math.max(LEAST_RUN, this.history.positives > 0 ? LEAST_MISSING * this.spacing : 0);
  }

  private startRun(length: number): void {
    this.run = { length, since: Infinity, dropped: this.lane.matcher.droppedUnclaimed };
  }

  private endHold(): void {
    if (this.problem) this.parts.log.info(`The outcomes match ${this.lane.name} again, and learning goes on`);
    this.problem = undefined;
    this.heldSince = undefined;
    this.isSkipOrdered = false;
  }

  /** Visits the examples of a block that have a label to get, until `visit` returns false. */
  private scan(block: Block, visit: (offset: number, time: number, key: number, delay: number) => boolean): void {
    const { matcher } = this.lane;
    const { view } = block.bytes;
    for (let at = block.first; at < block.used; at += Field.bytes + view.getInt32(at + Field.length, true)) {
      const time = view.getFloat64(at + Field.time, true);
      if (!(time > matcher.horizon)) continue;
      const key = view.getInt32(at + Field.low, true);
      const delay = matcher.delayOf(view.getInt32(at + Field.high, true), key, time);
      if (!visit(view.getFloat64(at + Field.offset, true), time, key, delay)) return;
    }
  }

  /** The offset at which the release has a run of negatives that is too long, or else its end. */
  private startOfLongRun(release: JoinCommit): number {
    const { longestRun } = this;
    this.firstTime = Math.min(this.firstTime, (this.lane.queue.head as Block).earliest);
    let { length } = this.run;
    let start = release.start;
    this.scan(this.lane.queue.head as Block, (offset, _time, _key, delay) => {
      if (offset >= release.end) return false;
      const isPositive = this.lane.matcher.isInWindow(delay);
      length = isPositive ? 0 : length + 1;
      if (isPositive) start = offset + 1;
      return length < longestRun;
    });
    return length < longestRun ? release.end : start;
  }

  /** Decides on the long run at the head of the queue, and returns the offset up to which examples may go. */
  private async judge(release: JoinCommit): Promise<number> {
    const { matcher } = this.lane;
    const dropped = matcher.droppedUnclaimed - this.run.dropped;
    if (matcher.size + dropped < LEAST_UNCLAIMED) return release.end;
    const began = performance.now();
    if (began < this.restUntil) return release.start;
    const outlook = await this.lookAhead(release.clock);
    const { positives, claimed, astray, end } = outlook;
    const recovery = this.recoveryIn(outlook);
    const last = recovery ?? end;
    const from = Math.min(this.run.since, outlook.firstTime);
    const isOfRun = (key: number, time: number): boolean =>
      !claimed.has(key) && (astray.has(key) || (time >= from && time <= last.time + this.window.wait));
    const unclaimed = dropped + matcher.countUnclaimed(isOfRun);
    const now = performance.now();
    this.restUntil = now + REST_PER_LOOK * (now - began);

    const usual = this.usualUnclaimed(from, last.time) * (Math.min(release.clock, last.time + this.window.wait) - from);
    const isDoubted = explainsMissing(unclaimed - usual, last.closed * (this.rate ?? 0));
    if (!isDoubted || (!recovery && this.isVouchedFor(outlook))) {
      this.clearedUntil = positives.length > 0 ? positives[0].offset + 1 : end.closedEnd;
      return Math.max(this.clearedUntil, release.start + 1);
    }
    if (recovery || this.isSkipOrdered) this.passOver(last, from);
    else this.hold(outlook, unclaimed, now);
    return release.start;
  }

  /** A steady flow of outcomes for unknown keys is no sign of a mismatch, so it is measured just before the run. */
  private usualUnclaimed(from: number, until: number): number {
    const { matcher } = this.lane;
    const start = Math.max(this.firstTime, matcher.horizon, from - (until - from));
    if (this.history.positives === 0 || start >= from) return this.run.usualUnclaimed ?? 0;
    this.run.usualUnclaimed ??= matcher.countUnclaimed((_key, time) => time >= start && time < from) / (from - start);
    return this.run.usualUnclaimed;
  }

  /** The first positive from which on they come too often for the run before it to be chance. */
  private recoveryIn({ positives, end }: Outlook): Mark | undefined {
    if (positives.length < POSITIVES_TO_RECOVER) return undefined;
    if (this.rate !== undefined) return this.hasSeenEnough(positives) ? positives.at(-POSITIVES_TO_RECOVER) : undefined;
    const [first] = positives;
    const last = positives[POSITIVES_TO_KNOW - 1] ?? end;
    const laterRate = (positives.length - 1) / (last.examples - first.examples);
    return first.examples * laterRate >= LEAST_MISSING ? first : undefined;
  }

  private hasSeenEnough(positives: Mark[]): boolean {
    if (this.rate === undefined) return positives.length >= POSITIVES_TO_KNOW;
    const [first, ...others] = positives.slice(-POSITIVES_TO_RECOVER);
    return (
      positives.length >= POSITIVES_TO_RECOVER && (others.at(-1) as Mark).examples - first.examples < this.longestRun
    );
  }

  private isVouchedFor({ positives: [first], end }: Outlook): boolean {
    if (!first) return false;
    if (this.rate !== undefined) return first.examples < this.longestRun;
    return end.examples - first.examples >= SHARE_TO_VOUCH * first.examples;
  }

  /** Goes through the waiting examples up to the outcomes' time, or until the run's end and its outcomes are known. */
  private async lookAhead(clock: number): Promise<Outlook> {
    const { wait, early, grace } = this.window;
    const { matcher, queue } = this.lane;
    const { length } = this.run;
    const end: Mark = { examples: length, closed: length, time: matcher.horizon, closedEnd: 0 };
    const outlook: Outlook = {
      firstTime: Infinity,
      positives: [],
      end,
      claimed: new Set(),
      astray: new Set(),
      delays: [],
    };
    let until = clock;
    let isEnough = false;
    for await (const block of queue.all()) {
      if (block.earliest > until && block.earliest < Infinity) break;
      this.scan(block, (offset, time, key, delay) => {
        if (time > until) return true;
        const isPositive = matcher.isInWindow(delay);
        if (isPositive) outlook.claimed.add(key);
        if (isEnough) return true;
        if (isPositive) {
          outlook.positives.push({ ...end, offset });
          isEnough = this.hasSeenEnough(outlook.positives);
          if (isEnough) until = Math.min(clock, time + wait + early);
        } else if (!Number.isNaN(delay)) {
          outlook.astray.add(key);
          if (outlook.delays.length < MAX_DELAYS) outlook.delays.push(delay);
        }
        outlook.firstTime = Math.min(outlook.firstTime, time);
        end.examples++;
        end.time = time;
        if (time + wait + grace < clock) {
          end.closed++;
          end.closedEnd = offset + 1;
        }
        return true;
      });
      await nextTurn();
    }
    return outlook;
  }

  private passOver({ examples, time }: Mark, from: number): void {
    const { lane, history } = this;
    this.parts.log.warn(
      `${lane.name}: about ${examples - this.run.length} examples from ${formatTime(from)} to ${formatTime(time)} are rejected, since their outcomes did not match and their labels are unknown`,
    );
    lane.matcher.dropUntil(time);
    history.examples = Math.max(history.positives, history.examples - this.run.length);
    // The operator has accepted how things are, so the earlier rate is no longer the measure.
    if (this.isSkipOrdered) Object.assign(history, { examples: 0, positives: 0 });
    this.startRun(0);
    this.endHold();
    this.restUntil = 0;
  }

  private hold({ end, delays, positives }: Outlook, unclaimed: number, now: number): void {
    const { stamps } = this.parts;
    this.restUntil = Math.max(this.restUntil, now + LEAST_REST_IN_HOLD_MS);
    this.heldSince ??= now;
    if (now - this.heldSince < REPORT_AFTER_MS) return;
    const keysOf = (side: keyof typeof stamps): string[] => stamps[side].samples.map(({ key }) => key);
    const keys = { examples: keysOf('examples'), outcomes: keysOf('outcomes') };
    const mismatch = { examples: end.examples - positives.length, unclaimed, delays, keys };
    const { cause, remedy } = describeMismatch(mismatch, this.window, this.lane.name);
    this.problem = {
      code: 'outcomes_unmatched',
      severity: 'error',
      cause,
      remedy: `${remedy} The examples wait in their topic, and learning goes on once outcomes match. "freshet skip" passes over them.`,
    };
  }
}
