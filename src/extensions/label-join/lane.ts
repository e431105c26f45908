import type { JoinCommit } from '../../parameter-server/rpc/generated/shard.js';
import type { Spans } from '../../records/formats/framing.js';
import { Joined } from '../../records/source-labels.js';
import { type Matcher, NEVER } from './matcher.js';
import type { JoinWindow } from './settings.js';
import { type Block, Field, type WaitingQueue } from './waiting-queue.js';

/** How things stand when a release is chosen. */
export interface Moment {
  /** The time that the outcomes have reached, and the offset of a record that shows it. */
  clock: number;
  clockOffset: number;
  /** The offset of the next outcome. */
  outcomesEnd: number;
  /** An example after this time is not waited for. */
  future: number;
}

export interface Released {
  bytes: Uint8Array;
  labels: Uint8Array;
  start: number;
  end: number;
}

/**
 * The join of one partition. Examples leave in their order, in releases. A label depends only on the two logs and on its
 * release, so whoever has the release from the shards gives the same label again.
 */
export class Lane {
  /** The time of the example that was released last. */
  releasedTime: number | undefined;
  /** The newest release at or before the start, which says where the outcomes are to be read from. */
  readonly origin: JoinCommit | undefined;
  /** Releases that the shards hold of examples that are still to come. */
  private readonly recorded: JoinCommit[];
  private releasedSinceDrop = 0;

  constructor(
    readonly name: string,
    /** The offset of the next example to release. */
    private position: number,
    releases: JoinCommit[],
    private readonly window: JoinWindow,
    readonly queue: WaitingQueue,
    readonly matcher: Matcher,
  ) {
    this.origin = releases.findLast(({ start }) => start <= position);
    this.recorded = releases.filter(({ end }) => end > position);
    matcher.horizon = this.origin?.horizon ?? NEVER;
  }

  get isReplaying(): boolean {
    return this.recorded.length > 0;
  }

  /** The time of an example in the next record that can go only after more outcomes have been read, if there is one. */
  starvedAt({ clock, outcomesEnd, future }: Moment): number | undefined {
    const { replay } = this;
    const block = this.queue.head;
    if (!block) return undefined;
    if (replay) return outcomesEnd < replay.outcomesEnd ? block.earliest : undefined;
    const { view } = block.bytes;
    const next = block.first < block.used ? view.getFloat64(block.first + Field.offset, true) : 0;
    const at = this.firstWaiting(block, clock, future, next + 1);
    return at === undefined ? undefined : view.getFloat64(at + Field.time, true);
  }

  /** The next release, if one is due. It may be taken only once every shard has it. */
  propose(moment: Moment): JoinCommit | undefined {
    const block = this.queue.head;
    if (!block || this.starvedAt(moment) !== undefined) return undefined;
    if (this.replay) return this.replay;
    const { clock, clockOffset, outcomesEnd, future } = moment;
    const limit = Math.min(block.end, this.recorded[0]?.start ?? Infinity);
    const waiting = this.firstWaiting(block, clock, future, limit);
    const end = waiting === undefined ? limit : block.bytes.view.getFloat64(waiting + Field.offset, true);
    const { horizon, firstOffset = outcomesEnd } = this.matcher;
    const outcomes = { outcomesStart: firstOffset, outcomesEnd, horizon, clock, clockOffset };
    return { partition: this.name, start: this.position, end, ...outcomes };
  }

  /** Labels as much of a release as the oldest block holds. `spans` gets its rows. */
  take(release: JoinCommit, spans: Spans): Released {
    const block = this.queue.head as Block;
    const { data, view } = block.bytes;
    const start = this.position;
    const end = Math.min(release.end, block.end);
    const horizon = Math.max(release.horizon, this.matcher.horizon);
    const labels: number[] = [];
    let at = block.first;
    for (spans.count = 0; at < block.used; ) {
      const offset = view.getFloat64(at + Field.offset, true);
      if (offset >= end) break;
      const time = view.getFloat64(at + Field.time, true);
      const low = view.getInt32(at + Field.low, true);
      if (Number.isNaN(time)) labels.push(low);
      else if (time + this.window.wait >= release.clock) labels.push(Joined.future);
      else if (time <= horizon) {
        labels.push(Joined.expired);
        this.matcher.counts.examples.expired++;
      } else {
        labels.push(this.matcher.label(view.getInt32(at + Field.high, true), low, time, release.outcomesEnd, horizon));
        this.releasedTime = time;
      }
      const next = at + Field.bytes + view.getInt32(at + Field.length, true);
      spans.add(at + Field.bytes, next, offset, view.getInt32(at + Field.place, true));
      at = next;
    }
    this.queue.advance(at, spans.count, end);
    this.position = end;
    this.releasedSinceDrop += spans.count;
    while (this.recorded[0]?.end <= end) this.recorded.shift();
    return { bytes: data, labels: Uint8Array.from(labels), start, end };
  }

  /** Drops old outcomes, if enough examples have gone since the last time to pay for the pass. */
  tidy(clock: number, keep: number): void {
    if (this.releasedSinceDrop >= Math.max(1, this.matcher.size)) this.dropOutcomes(clock, keep);
  }

  /** Drops the outcomes that lie more than `keep` before the reach of every waiting example. */
  dropOutcomes(clock: number, keep = 0): void {
    const earliest = this.queue.earliest();
    if (earliest === Infinity) return;
    // A recorded release must find all that it found the first time.
    const promised = this.recorded.reduce((least, { horizon }) => Math.min(least, horizon), Infinity);
    const until = Math.min(promised, Math.min(earliest, clock) - this.window.reach - keep);
    if (until <= this.matcher.horizon) return;
    this.matcher.dropUntil(until);
    this.releasedSinceDrop = 0;
  }

  private get replay(): JoinCommit | undefined {
    const [next] = this.recorded;
    return next?.start <= this.position ? next : undefined;
  }

  /** The place of the first row that must wait, among those before an offset. */
  private firstWaiting(
    { bytes: { view }, first, used }: Block,
    clock: number,
    future: number,
    end: number,
  ): number | undefined {
    const { wait, grace } = this.window;
    for (let at = first; at < used; at += Field.bytes + view.getInt32(at + Field.length, true)) {
      if (view.getFloat64(at + Field.offset, true) >= end) break;
      const time = view.getFloat64(at + Field.time, true);
      if (time + wait + grace >= clock && time <= future) return at;
    }
    return undefined;
  }
}
