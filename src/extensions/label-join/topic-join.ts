import { usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { linkedAbort } from '../../base/waiting.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import type { KafkaSource } from '../../kafka/consumer/source.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { Layout } from '../../records/spec.js';
import type { Piece, ReadOptions, Source, Watermarks } from '../../records/stream/source.js';
import { CommitStore } from './commit-store.js';
import { asNegatives, asOutcomePartition, MIN_ROWS_TO_CHECK } from './context.js';
import { CopartitionCheck } from './copartition-check.js';
import { type JoinFigures, noCounts } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { RecentLabels } from './recent-labels.js';
import { describeSample, type JoinReport } from './report.js';
import type { Side } from './settings.js';
import { type TopicJoinContext, TopicJoinSession } from './topic-join-session.js';

/** This many offsets at the end of each partition are sampled before a run, and by `freshet check`. */
const SAMPLE_OFFSETS = 1000;

type TopicJoinOptions = Omit<TopicJoinContext, 'examples' | 'counts' | 'recentLabels' | 'settled' | 'describe'>;

/**
 * Labels examples on one topic by outcomes on another. Only the examples are read in the consumer group: the trainer
 * that is assigned partition p of the examples also reads partition p of the outcomes.
 */
export class TopicJoin implements JoinedSource {
  readonly isFinite = false;
  readonly isLive = true;
  readonly needsStoredLayout = true;
  readonly holdsRecordsBack = true;
  private readonly context: TopicJoinContext;
  private session: TopicJoinSession | undefined;
  private isInspected = false;

  constructor(
    private readonly examples: KafkaSource,
    options: TopicJoinOptions,
  ) {
    this.context = {
      ...options,
      examples,
      counts: noCounts(),
      recentLabels: new RecentLabels(),
      settled: new Map(),
      describe: async (signal) => (await this.describe(signal))?.outcomes,
    };
    options.topics.outcomes.watch();
  }

  /** Returns the partitions of both topics, and throws if their numbers differ. */
  async describe(signal?: AbortSignal): Promise<Record<Side, TopicPartition[]> | undefined> {
    const { topics } = this.context;
    const outcomes = await topics.outcomes.describe(signal);
    const examples = outcomes && (await topics.examples.describe(signal));
    if (!examples || !outcomes) return undefined;
    if (examples.length === outcomes.length) return { examples, outcomes };
    throw usageError(
      `The topics ${topics.examples.name} and ${topics.outcomes.name} are not partitioned alike: they have ${examples.length} and ${outcomes.length} partitions. Copy one to a topic with as many partitions as the other, keyed by outcomes.key.`,
    );
  }

  problems(): Problem[] {
    return [
      ...this.examples.problems(),
      ...this.context.topics.outcomes.problems(),
      ...(this.session?.problems() ?? []),
    ];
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
      const refusal = misplaced ?? this.context.inputCheck.problem(MIN_ROWS_TO_CHECK);
      if (refusal) throw usageError(refusal);
      for (const line of report.warnings.concat(report.problems)) this.context.log.warn(line);
      this.isInspected = true;
    }
    this.context.settled.clear();
    this.session = new TopicJoinSession(this.context, reading, new CommitStore(reading.shards ?? []));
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
    const inputProblem = this.context.inputCheck.problem();
    if (inputProblem) report.problems.push(inputProblem);
    if (misplaced) report.problems.push(misplaced);
    else report.lines.push(`  the topics are partitioned alike: ${agreement}`);
    return report;
  }

  /** Reads the latest records of every partition of both topics. */
  private async inspect(
    exampleLayout: Layout | undefined,
    signal: AbortSignal,
  ): Promise<{ report: JoinReport; misplaced?: string; shared: number }> {
    const { topics, outcomeLayout } = this.context;
    const report: JoinReport = { lines: [], warnings: [], problems: [] };
    const described = await this.describe(signal);
    if (!described) return { report, shared: 0 };
    const copartitionCheck = new CopartitionCheck(topics, described.examples.length);
    for (const [side, layout] of [
      ['examples', exampleLayout],
      ['outcomes', outcomeLayout],
    ] as const) {
      const isSeen = layout && (await this.sample(side, described[side], layout, { copartitionCheck, report, signal }));
      if (!isSeen) report.lines.push(`  ${side}: ${topics[side].name} has no records yet`);
    }
    return { report, misplaced: copartitionCheck.problem(), shared: copartitionCheck.shared };
  }

  /** Samples one fetch of each partition that has records. Returns whether it found any row. */
  private async sample(
    side: Side,
    partitions: TopicPartition[],
    layout: Layout,
    {
      copartitionCheck,
      report,
      signal,
    }: { copartitionCheck: CopartitionCheck; report: JoinReport; signal: AbortSignal },
  ): Promise<boolean> {
    const keyReader = this.context.keyReaders[side];
    const cursors = partitions
      .filter(({ low, high }) => high > low)
      .map((one) => ({ ...one, offset: Math.max(one.low, one.high - SAMPLE_OFFSETS) }));
    if (cursors.length === 0) return false;
    const pending = new Set(cursors.map(({ partition }) => partition));
    const [stopping, unlink] = linkedAbort(signal);
    let isSeen = false;
    try {
      for await (const { cursor, chunks } of this.context.topics[side].read(cursors, layout, stopping.signal)) {
        for (const chunk of chunks) {
          const wanted = copartitionCheck.keysWanted(side, cursor.partition);
          if ('damage' in chunk || chunk.spans.count === 0 || (isSeen && wanted <= 0)) continue;
          await keyReader.read(chunk, Math.max(1, wanted));
          this.context.inputCheck.note(side, keyReader, chunk);
          copartitionCheck.note(side, cursor.partition, keyReader.keyTexts);
          if (!isSeen) describeSample(side, keyReader, chunk.spans.count, report);
          isSeen = true;
        }
        pending.delete(cursor.partition);
        if (pending.size === 0) break;
      }
    } finally {
      stopping.abort();
      unlink();
    }
    return isSeen;
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    const outcomes = (await this.context.topics.outcomes.describe()) ?? [];
    return [...(await this.examples.locate(to)), ...outcomes.map((one) => asOutcomePartition(toPartition(one, 0)))];
  }

  partitionsWithBacklog(): string[] {
    return this.session?.partitionsWithBacklog() ?? [];
  }

  followed(): string[] {
    return this.examples.followed();
  }

  acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void> {
    for (const [partition, { safe }] of watermarks) this.context.settled.set(partition, safe);
    return this.examples.acknowledge(watermarks, isLast, examples);
  }

  earlierProgress(signal: AbortSignal): ReturnType<KafkaSource['earlierProgress']> {
    return this.examples.earlierProgress(signal);
  }

  skip(): string | undefined {
    const partitions = this.session?.skip() ?? [];
    if (partitions.length === 0) return undefined;
    return `The examples in ${partitions.join(', ')} that were waiting for matching outcomes are rejected, and learning continues after them.`;
  }

  lag(): ReturnType<KafkaSource['lag']> {
    return this.examples.lag();
  }

  /** Examples that are waiting for their window to close do not count as backlog. */
  backlog(): number {
    return this.session?.isCommitting ? this.examples.backlog() : 0;
  }

  timeAt(partition: string): number | undefined {
    return this.session?.timeOf(partition);
  }

  joinFigures(): JoinFigures {
    return { ...this.context.counts, heldOutcomes: 0, outcomeBytes: 0, ...this.session?.figures() };
  }

  async close(): Promise<void> {
    await Promise.all([this.examples, ...Object.values(this.context.topics)].map((one) => one.close()));
  }
}
