import { usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { linkedAbort } from '../../base/waiting.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import type { KafkaSource } from '../../kafka/consumer/source.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { Layout } from '../../records/spec.js';
import type { Piece, ReadOptions, Source, Watermarks } from '../../records/stream/source.js';
import { ReleaseStore } from './commits.js';
import { type JoinFigures, noCounts } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { asNegatives, asOutcomes, ROWS_TO_JUDGE } from './parts.js';
import { Placement, type Side } from './placement.js';
import { ReleasedKeys } from './released-keys.js';
import { describeSample, type JoinReport } from './report.js';
import { Session, type TopicParts } from './session.js';

/** The offsets at the end of each partition that are looked at before a run, and by "freshet check". */
const SAMPLE_OFFSETS = 1000;

type Given = Omit<TopicParts, 'examples' | 'counts' | 'released' | 'settled' | 'describe'>;

/**
 * Examples on one topic, labelled by outcomes on another. Only the examples are read in the consumer group: whoever gets
 * their partition p reads partition p of the outcomes too.
 */
export class TopicJoin implements JoinedSource {
  readonly isFinite = false;
  readonly isLive = true;
  readonly needsFeed = true;
  private readonly parts: TopicParts;
  private session: Session | undefined;
  private isInspected = false;

  constructor(
    private readonly examples: KafkaSource,
    given: Given,
  ) {
    this.parts = {
      ...given,
      examples,
      counts: noCounts(),
      released: new ReleasedKeys(),
      settled: new Map(),
      describe: async (signal) => (await this.describe(signal))?.outcomes,
    };
    given.topics.outcomes.watch();
  }

  /** The partitions of both topics. It refuses topics that differ in their number. */
  async describe(signal?: AbortSignal): Promise<Record<Side, TopicPartition[]> | undefined> {
    const { topics } = this.parts;
    const outcomes = await topics.outcomes.describe(signal);
    const examples = outcomes && (await topics.examples.describe(signal));
    if (!examples || !outcomes) return undefined;
    if (examples.length === outcomes.length) return { examples, outcomes };
    throw usageError(
      `The topics ${topics.examples.name} and ${topics.outcomes.name} are not partitioned alike: they have ${examples.length} and ${outcomes.length} partitions. Copy one to a topic with as many partitions as the other, keyed by outcomes.key.`,
    );
  }

  problems(): Problem[] {
    return [...this.examples.problems(), ...this.parts.topics.outcomes.problems(), ...(this.session?.problems() ?? [])];
  }

  start(): void {
    this.examples.start();
  }

  get skipped(): number {
    return this.examples.skipped;
  }

  samples(...request: Parameters<Source['samples']>): ReturnType<Source['samples']> {
    return asNegatives(this.examples.samples(...request));
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { signal, spec } = reading;
    if (!this.isInspected) {
      const { report, misplaced } = await this.inspect(spec.feed, signal);
      const refusal = misplaced ?? this.parts.premises.problem(ROWS_TO_JUDGE);
      if (refusal) throw usageError(refusal);
      for (const line of report.warnings.concat(report.problems)) this.parts.log.warn(line);
      this.isInspected = true;
    }
    this.parts.settled.clear();
    this.session = new Session(this.parts, reading, new ReleaseStore(reading.shards ?? []));
    try {
      yield* this.session.pieces();
    } finally {
      this.session = undefined;
    }
  }

  async inspectJoin(signal: AbortSignal, layout: Layout | undefined): Promise<JoinReport> {
    const { report, misplaced, shared } = await this.inspect(layout, signal);
    const agreement =
      shared > 0 ? `${shared} sampled keys are in both, in the same partitions` : 'no sampled key is misplaced';
    const falsePremise = this.parts.premises.problem();
    if (falsePremise) report.problems.push(falsePremise);
    if (misplaced) report.problems.push(misplaced);
    else report.lines.push(`  the topics are partitioned alike: ${agreement}`);
    return report;
  }

  /** Reads the latest records of every partition of both topics. */
  private async inspect(
    exampleLayout: Layout | undefined,
    signal: AbortSignal,
  ): Promise<{ report: JoinReport; misplaced?: string; shared: number }> {
    const { topics, outcomeLayout } = this.parts;
    const report: JoinReport = { lines: [], warnings: [], problems: [] };
    const described = await this.describe(signal);
    if (!described) return { report, shared: 0 };
    const placement = new Placement(topics, described.examples.length);
    for (const [side, layout] of [
      ['examples', exampleLayout],
      ['outcomes', outcomeLayout],
    ] as const) {
      const isSeen = layout && (await this.sample(side, described[side], layout, { placement, report, signal }));
      if (!isSeen) report.lines.push(`  ${side}: ${topics[side].name} has no records yet`);
    }
    return { report, misplaced: placement.problem(), shared: placement.shared };
  }

  /** One fetch of each partition that has records. Returns whether there was any row. */
  private async sample(
    side: Side,
    partitions: TopicPartition[],
    layout: Layout,
    { placement, report, signal }: { placement: Placement; report: JoinReport; signal: AbortSignal },
  ): Promise<boolean> {
    const stamps = this.parts.stamps[side];
    const cursors = partitions
      .filter(({ low, high }) => high > low)
      .map((one) => ({ ...one, offset: Math.max(one.low, one.high - SAMPLE_OFFSETS) }));
    if (cursors.length === 0) return false;
    const unheard = new Set(cursors.map(({ partition }) => partition));
    const [halt, unlink] = linkedAbort(signal);
    let isSeen = false;
    try {
      for await (const { cursor, parts } of this.parts.topics[side].read(cursors, layout, halt.signal)) {
        for (const part of parts) {
          const wanted = placement.wants(side, cursor.partition);
          if ('damage' in part || part.spans.count === 0 || (isSeen && wanted <= 0)) continue;
          await stamps.read(part, Math.max(1, wanted));
          this.parts.premises.note(side, stamps, part);
          placement.note(side, cursor.partition, stamps.keyTexts);
          if (!isSeen) describeSample(side, stamps, part.spans.count, report);
          isSeen = true;
        }
        unheard.delete(cursor.partition);
        if (unheard.size === 0) break;
      }
    } finally {
      halt.abort();
      unlink();
    }
    return isSeen;
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    const outcomes = (await this.parts.topics.outcomes.describe()) ?? [];
    return [...(await this.examples.locate(to)), ...outcomes.map((one) => asOutcomes(toPartition(one, 0)))];
  }

  followed(): string[] {
    return this.examples.followed();
  }

  acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void> {
    for (const [partition, { safe }] of watermarks) this.parts.settled.set(partition, safe);
    return this.examples.acknowledge(watermarks, isLast, examples);
  }

  earlierProgress(signal: AbortSignal): ReturnType<KafkaSource['earlierProgress']> {
    return this.examples.earlierProgress(signal);
  }

  skip(): string | undefined {
    const partitions = this.session?.skip() ?? [];
    if (partitions.length === 0) return undefined;
    return `The examples that wait in ${partitions.join(', ')} for outcomes that match are rejected, and learning goes on after them.`;
  }

  lag(): ReturnType<KafkaSource['lag']> {
    return this.examples.lag();
  }

  /** Examples that wait for their window are no backlog to hurry through. */
  backlog(): number {
    return this.session?.isReleasing ? this.examples.backlog() : 0;
  }

  timeAt(partition: string): number | undefined {
    return this.session?.timeOf(partition);
  }

  joinFigures(): JoinFigures {
    return { ...this.parts.counts, heldOutcomes: 0, outcomeBytes: 0, ...this.session?.figures() };
  }

  async close(): Promise<void> {
    await Promise.all([this.examples, ...Object.values(this.parts.topics)].map((one) => one.close()));
  }
}
