import { failure, usageError } from '../../base/errors.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { slicePiece } from '../../records/stream/pieces.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import type { CommitStore } from './commit-store.js';
import { type BackfillOptions, type OutcomeFiles, outcomePartitionsOf, type TopicJoinContext } from './context.js';
import { dryRunJoin } from './dry-run.js';
import { type JoinCounts, noCounts } from './figures.js';
import { NEVER } from './matcher.js';
import { OutcomeFileScan } from './outcome-file-scan.js';
import type { Outcome } from './outcome-table.js';
import { formatTime } from './report.js';
import { type Period, readPeriod } from './topic-period.js';

async function* noPieces(): AsyncIterable<Piece> {}

/**
 * Labels the examples in a backfill's files, until the next interruption. Outcomes dated before `until` come from files
 * too, if there are any. The others come from the topic, so the last examples wait until it has closed their windows.
 */
export class BackfillJoin {
  private files: OutcomeFiles | undefined;
  private scan: OutcomeFileScan | undefined;
  private hasPassedDryRun = false;
  private partitionWithPositive: string | undefined;

  constructor(
    private readonly options: BackfillOptions,
    private readonly context: TopicJoinContext,
    private readonly reading: ReadOptions & { store: CommitStore },
  ) {}

  async *label(whole: Piece): AsyncIterable<Piece> {
    const { signal } = this.reading;
    const { until } = this.options;
    if (whole.spans.count === 0) return yield whole;
    const scan = this.scan ?? (await this.start());
    const first = await this.labelKnown(whole, scan);
    if (signal.aborted) return;
    if (first.end > first.start) yield first;
    if (first.spans.count === whole.spans.count) return;
    await this.addFromTopic(scan, { index: 1, from: until, to: until + this.context.settings.wait });
    scan.knownUntil = Infinity;
    const rest = await this.labelKnown(slicePiece(whole, first.spans.count, whole.spans.count), scan);
    if (!signal.aborted) yield rest;
  }

  /** Counts the outcomes that the last examples have left, and frees them. */
  async finish(): Promise<void> {
    if (!this.reading.signal.aborted) await this.scan?.finish();
    await this.close();
  }

  async close(): Promise<void> {
    const { scan, files } = this;
    this.scan = undefined;
    this.files = undefined;
    await scan?.close();
    await files?.set.close();
  }

  private async start(): Promise<OutcomeFileScan> {
    const { signal, resume, stored, reject } = this.reading;
    this.files = await this.options.openOutcomeFiles?.(signal);
    if (this.files) {
      const partitions = await outcomePartitionsOf(this.files.set, await stored?.());
      // The backfill takes a stored partition with content for one of its own files.
      await resume(partitions.map((partition) => ({ ...partition, content: undefined })));
    }
    this.scan = await this.newScan(this.context.counts, reject);
    return this.scan;
  }

  private async newScan(counts: JoinCounts, reject?: ReadOptions['reject']): Promise<OutcomeFileScan> {
    const { files, context } = this;
    const { until } = this.options;
    const keyReaders = { ...context.keyReaders, outcomes: files?.keyReader ?? context.keyReaders.outcomes };
    const pieces = files?.set.readAll(this.reading.signal) ?? noPieces();
    const scan = new OutcomeFileScan(pieces, { ...context, keyReaders }, counts, reject, until);
    if (files) return scan;
    await this.addFromTopic(scan, { index: 0, from: NEVER, to: until });
    scan.noteComplete(until);
    return scan;
  }

  private async addFromTopic(scan: OutcomeFileScan, period: Period): Promise<void> {
    // Files are read ahead until memory is full, and their outcomes are evicted only when more are read.
    const bytesOfFiles = this.files ? scan.matcher.bytes : 0;
    const add = (outcome: Outcome): void => {
      scan.add(outcome);
      if (scan.matcher.bytes - bytesOfFiles <= this.context.settings.maxOutcomeBytes) return;
      throw failure(
        'The outcomes that the backfill needs from their topic do not fit in memory. Export the earlier ones for outcomes.source.backfill.files, or raise outcomes.maxOutcomeBytes.',
      );
    };
    const missingUntil = await readPeriod(period, add, this.context, this.reading);
    if (missingUntil >= period.from) scan.gaps.push({ from: period.from, until: missingUntil });
  }

  /** Returns the start of a piece with its labels. It ends before the first example whose outcomes are not yet known. */
  private async labelKnown(piece: Piece, scan: OutcomeFileScan): Promise<Piece> {
    const labelled = await scan.labels(piece);
    const { labels } = labelled;
    const known = { ...slicePiece(piece, 0, labels.length), ...labelled };
    if (this.reading.signal.aborted) return known;
    const inputProblem = this.context.inputCheck.problem();
    if (inputProblem) throw usageError(inputProblem);
    if (labels.includes(ExternalLabel.expired)) this.reportGap(scan);
    if (labels.includes(ExternalLabel.positive)) this.partitionWithPositive = piece.partition;
    if (this.partitionWithPositive !== piece.partition && labels.includes(ExternalLabel.negative))
      await this.dryRunOnce();
    const missingTail = scan.missingTail();
    if (missingTail && !this.reading.signal.aborted) throw failure(missingTail);
    return known;
  }

  private reportGap({ gaps }: OutcomeFileScan): void {
    const { onGap, topics } = this.context;
    if (onGap === 'skip') return;
    const remedy = this.files
      ? 'Choose a later source.backfill.until, with files that reach it'
      : 'Export the earlier outcomes, and name them in outcomes.source.backfill.files';
    const until = formatTime(Math.max(...gaps.map((gap) => gap.until)));
    throw failure(
      `${topics.outcomes.name} lacks the outcomes up to ${until}, which examples of the backfill need. ${remedy}. To continue without those examples, set source.kafka.onGap to skip.`,
    );
  }

  /** Runs before a file's negatives are emitted, unless a positive has already shown that its keys and times match. */
  private async dryRunOnce(): Promise<void> {
    const { signal } = this.reading;
    if (this.hasPassedDryRun) return;
    const readEach = (): Iterable<AsyncIterable<Piece>> => this.context.examples.readBackfill?.(signal) ?? [];
    const mismatch = await dryRunJoin(readEach, () => this.newScan(noCounts()), this.context, signal);
    if (mismatch) throw failure(mismatch);
    this.hasPassedDryRun = true;
  }
}
