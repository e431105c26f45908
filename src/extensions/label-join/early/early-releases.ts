import { Stage } from '../../../records/early-labels.js';
import type { KeyTimeReader } from '../../../records/key-time/reader.js';
import type { Layout } from '../../../records/spec.js';
import type { CompareLogs } from '../../../records/stream/elections.js';
import type { Partition } from '../../../records/stream/partition.js';
import { offsetOf } from '../../../records/stream/ranges.js';
import type { Piece, ReadOptions, Watermarks } from '../../../records/stream/source.js';
import type { AssignedPartition, Assignment } from '../assignment.js';
import type { CommitStore } from '../commit-store.js';
import type { TopicJoinContext } from '../context.js';
import type { BufferPool } from '../example-buffer.js';
import type { JoinCommit } from '../generated/commits.js';
import type { OutcomeProgress } from '../partition-join.js';
import { earlyNameOf, exampleNameOf } from './delays.js';
import type { EarlyContext } from './early-context.js';
import { EarlyPass, type EarlyStart } from './early-pass.js';
import { POSITIVES_TO_START } from './evidence.js';

export const asEarlyPartition = (partition: Partition): Partition => ({
  ...partition,
  name: earlyNameOf(partition.name),
});

/** The early passes over the partitions that a trainer has, from one assignment until the next interruption. */
export class EarlyReleases {
  private readonly passes = new Map<string, EarlyPass>();
  private readonly starts = new Map<string, EarlyStart>();
  private assignment: Assignment | undefined;

  constructor(
    private readonly early: EarlyContext,
    private readonly context: Pick<TopicJoinContext, 'counts' | 'settled' | 'examples' | 'log'>,
    private readonly reading: ReadOptions,
    private readonly store: CommitStore,
  ) {
    if (reading.shards) early.evidence.forget();
  }

  /** Registers the early partitions. They start at 0, and their first piece jumps to the first early release. */
  async claim(own: Partition[], compare: CompareLogs): Promise<void> {
    const partitions = own.map((partition) => asEarlyPartition({ ...partition, origin: 0 }));
    const positions = await this.reading.resume(partitions, (stored, heldEnd) =>
      compare({ ...stored, name: exampleNameOf(stored.name) }, heldEnd),
    );
    for (const [index, { name }] of partitions.entries()) {
      const position = offsetOf(positions[index]);
      const commits = await this.store.list(name);
      // A solver keeps no commits, and has exactly the rows before its position.
      const learnedUntil = this.reading.shards ? (commits.at(-1)?.end ?? 0) : position;
      this.starts.set(exampleNameOf(name), { position, commits, learnedUntil });
    }
  }

  begin(assignment: Assignment, pool: BufferPool): void {
    this.assignment = assignment;
    for (const [name, { join }] of assignment.partitions)
      this.passes.set(
        name,
        new EarlyPass(join, this.starts.get(name) as EarlyStart, this.early.delays, pool, this.context.log),
      );
  }

  append(piece: Piece, keyReader: KeyTimeReader): Promise<void> {
    return this.passOf(piece.partition).join.buffer.append(piece, keyReader);
  }

  admitComplete(commit: JoinCommit): JoinCommit | undefined {
    return this.passOf(commit.partition).admitComplete(commit);
  }

  /** Returns the stages of the rows that the complete join has released in a commit. */
  stagesOf({ isFollowUp }: JoinCommit, labels: Uint8Array, earlyLabels: Float64Array): Piece['early'] {
    const stages = new Uint8Array(labels.length).fill(isFollowUp ? Stage.followUp : Stage.complete);
    const early = { seed: this.early.delays.seed, stages, labels: earlyLabels };
    this.early.evidence.note({ labels, early });
    return early;
  }

  /**
   * Stores the early commits that are due, and yields their pieces. `before` is how far the outcomes had been read when
   * the complete joins last made their commits. Returns whether more are ready already.
   */
  async *release(
    before: OutcomeProgress,
    topic: { name: string; layout(): Layout },
    signal: AbortSignal,
  ): AsyncGenerator<Piece, boolean> {
    const { counts, settled } = this.context;
    const assignment = this.assignment as Assignment;
    const { feed, partitions } = assignment;
    await this.updateEvidence();
    const due: { pass: EarlyPass; commit: JoinCommit }[] = [];
    for (const pass of this.passes.values()) {
      await pass.prepare();
      if (!pass.isEnabled(before, this.early.evidence.isEnough) || this.reading.isPaused?.(pass.join.name)) continue;
      const commit = pass.propose(feed.progress());
      if (commit) due.push({ pass, commit });
    }
    if (due.length === 0) return false;
    await assignment.confirmPartitions(signal);
    if (signal.aborted) return false;
    await this.store.record(
      due.map(({ commit }) => commit),
      settled,
    );
    let isBehind = false;
    for (const { pass, commit } of due) {
      const { buffer } = pass.join;
      const { head, rows } = buffer;
      const pieces = pass.take(commit);
      counts.early = (counts.early ?? 0) + rows - buffer.rows;
      isBehind ||= pass.join.isReplaying || (buffer.head !== head && buffer.rows > 0);
      const { partition } = partitions.get(pass.complete.name) as AssignedPartition;
      const provenance = { topic: topic.name, partition };
      for (const piece of pieces) yield { ...piece, provenance, epoch: 0, layout: topic.layout() };
    }
    return isBehind;
  }

  followed(): string[] {
    return [...this.passes.values()].map(({ join }) => join.name);
  }

  acknowledge(watermarks: Map<string, Watermarks>): void {
    for (const pass of this.passes.values()) pass.applied = watermarks.get(pass.join.name)?.applied ?? pass.applied;
  }

  /**
   * Takes the complete joins that have a backlog, and adds the early passes that have one. Follow-ups that wait for their
   * early releases are left out, or a reader that merges the partitions would hold those releases back for them.
   */
  partitionsWithBacklog(complete: string[]): string[] {
    const progress = this.assignment?.feed.progress();
    if (!progress) return complete;
    const unfetched = new Set(this.context.examples.partitionsWithBacklog?.());
    const hasBacklog = (pass: EarlyPass): boolean => {
      if (!pass.isEnabled(progress, this.early.evidence.isEnough)) return false;
      return pass.join.buffer.rows === 0 ? unfetched.has(pass.complete.name) : !pass.join.need(progress);
    };
    const early = [...this.passes.values()].filter(hasBacklog).map(({ join }) => join.name);
    return [...complete.filter((name) => !this.passOf(name).blocksFollowUps), ...early];
  }

  private passOf(partition: string): EarlyPass {
    return this.passes.get(partition) as EarlyPass;
  }

  private async updateEvidence(): Promise<void> {
    const { early } = this;
    await early.evidence.update(this.reading.shards);
    const { isEnough, positives } = early.evidence;
    if (early.announced === isEnough) return;
    early.announced = isEnough;
    if (isEnough) this.context.log.info('Learning from early labels');
    else
      this.context.log.info('Examples wait for their whole window, until enough positives have shown the delays', {
        positives,
        needed: POSITIVES_TO_START,
      });
  }
}
