import type { Log } from '../../../base/log.js';
import { Stage } from '../../../records/early-labels.js';
import { Spans } from '../../../records/formats/framing.js';
import { position } from '../../../records/stream/ranges.js';
import type { Piece } from '../../../records/stream/source.js';
import { type BufferPool, ExampleBuffer } from '../example-buffer.js';
import type { JoinCommit } from '../generated/commits.js';
import { type OutcomeProgress, PartitionJoin } from '../partition-join.js';
import { type Delays, earlyNameOf } from './delays.js';
import { SilenceWatch } from './silence.js';

/** What the shards hold of a partition's early releases. */
export interface EarlyStart {
  position: number;
  commits: JoinCommit[];
  /** The examples before this offset were learned early, unless they had been released with their complete labels. */
  learnedUntil: number;
}

/** A piece, less what is the same for all the pieces of its topic. */
type EarlyPiece = Omit<Piece, 'provenance' | 'epoch' | 'layout'>;

/**
 * Releases one partition's examples a first time, `learnAfter` after their time. It stays ahead of the complete join,
 * and jumps over whatever that has released, so each example is learned by exactly one of the two.
 */
export class EarlyPass {
  readonly join: PartitionJoin;
  /** Every shard has applied the early releases before this offset. */
  applied: number;
  private learnedUntil: number;
  /** The end of the last piece, which the next one must start from. */
  private emitted: number;
  private readonly storedCommits: JoinCommit[];
  private readonly silence: SilenceWatch;

  constructor(
    readonly complete: PartitionJoin,
    start: EarlyStart,
    private readonly delays: Delays,
    pool: BufferPool,
    private readonly log: Log,
  ) {
    const { name, matcher, window, nextOffset } = complete;
    this.applied = start.position;
    this.emitted = start.position;
    this.learnedUntil = start.learnedUntil;
    this.storedCommits = start.commits;
    this.silence = new SilenceWatch(matcher, delays.wait);
    this.join = new PartitionJoin({
      name: earlyNameOf(name),
      position: nextOffset,
      commits: start.commits,
      window: { ...window, wait: delays.learnAfter },
      buffer: new ExampleBuffer(pool),
      matcher,
      isFinal: false,
    });
  }

  /** Whether the complete join's next examples were learned early, but are not yet on every shard. */
  get blocksFollowUps(): boolean {
    const { nextOffset, replay } = this.complete;
    if (replay && !replay.isFollowUp) return false;
    return nextOffset < this.learnedUntil && nextOffset >= this.applied;
  }

  /**
   * Marks a commit of the complete join as one of follow-ups or not, and shortens it to be one or the other. A follow-up
   * needs the score of its early release, so it waits until that has been applied.
   */
  admitComplete(commit: JoinCommit): JoinCommit | undefined {
    const isFollowUp = commit.start < this.learnedUntil;
    if (this.complete.replay) return commit.isFollowUp && commit.end > this.applied ? undefined : commit;
    if (!isFollowUp) return { ...commit, isFollowUp };
    const end = Math.min(commit.end, this.learnedUntil, this.applied);
    return end > commit.start ? { ...commit, end, isFollowUp } : undefined;
  }

  /** Drops the buffered examples that need no early release, or no further one. */
  async prepare(): Promise<void> {
    await this.join.skipTo(this.nextOffset());
    this.join.expireUntil(this.complete.horizon);
  }

  /**
   * Whether this pass may release more. A stored commit is replayed in its turn. A new one is made only while the complete
   * join waits, since complete labels are better, and the early share is then as current as it can be.
   */
  isEnabled(progress: OutcomeProgress, isShareKnown: boolean): boolean {
    const { complete } = this;
    const stored = this.nextStored();
    if (stored) return !this.wouldOvertake(stored);
    // A seek under settings without `learnAfter` leaves early positions behind, which cannot be released again.
    const isAhead = this.emitted > Math.max(complete.nextOffset, this.learnedUntil);
    if (!isShareKnown || isAhead || complete.isReplaying || complete.undatedGaps > 0) return false;
    return complete.need(progress) !== undefined;
  }

  propose(progress: OutcomeProgress): JoinCommit | undefined {
    return this.join.nextOffset === this.nextOffset() ? this.join.propose(progress) : undefined;
  }

  /** Returns the pieces of a commit that every shard has stored. An empty one covers the examples that were jumped over. */
  take(commit: JoinCommit): EarlyPiece[] {
    const { join, emitted } = this;
    const spans = new Spans();
    const times = new Map<number, number>();
    const { bytes, labels, labelValues, start, end } = join.take(commit, spans, times);
    const early = {
      seed: this.delays.seed,
      stages: new Uint8Array(spans.count).fill(Stage.early),
      labels: Float64Array.from(labelValues ?? labels),
    };
    const wasSuspect = this.silence.isSuspect;
    this.silence.screen(labels, (record) => times.get(spans.offsets[record]) as number, early.labels);
    if (this.silence.isSuspect && !wasSuspect)
      this.log.warn('Outcomes have stopped matching, so early labels are not learned until one matches again', {
        partition: this.complete.name,
      });
    this.emitted = end;
    this.learnedUntil = Math.max(this.learnedUntil, commit.end);
    const rows = { partition: join.name, bytes, labels, labelValues, early, spans, times };
    const piece = { ...rows, start: position(start), end: position(end) };
    if (emitted >= start) return [piece];
    return [{ ...rows, spans: new Spans(), start: position(emitted), end: piece.start }, piece];
  }

  /**
   * Whether the complete join has still to replay examples that this commit jumped over. They must go first, as they did
   * the first time, or this commit's examples would miss them in their history.
   */
  private wouldOvertake({ start }: JoinCommit): boolean {
    const { nextOffset, replay } = this.complete;
    // Follow-ups whose early commits are no longer kept wait for this pass to jump over them.
    if (!replay || (replay.isFollowUp && replay.end > this.emitted)) return false;
    return Math.max(this.emitted, nextOffset) < start;
  }

  private nextStored(): JoinCommit | undefined {
    const done = Math.max(this.emitted, this.complete.nextOffset);
    while (this.storedCommits[0]?.end <= done) this.storedCommits.shift();
    return this.storedCommits[0];
  }

  private nextOffset(): number {
    return Math.max(this.emitted, this.complete.nextOffset, this.nextStored()?.start ?? 0);
  }
}
