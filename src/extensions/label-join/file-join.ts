import { failure, usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { ExternalLabel } from '../../records/external-labels.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import { asNegatives, asOutcomePartition, type JoinContext } from './context.js';
import { dryRunJoin, FileTally, mismatchIn } from './dry-run.js';
import { type JoinFigures, noCounts } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { OutcomeFileScan } from './outcome-file-scan.js';
import { describeSample, type JoinReport } from './report.js';

/** Labels examples in files by outcomes in other files. No example is buffered, since outcomes can be read ahead. */
export class FileJoin implements JoinedSource {
  readonly isFinite = true;
  private counts = noCounts();
  private scan: OutcomeFileScan | undefined;
  private hasPassedDryRun = false;

  constructor(
    private readonly examples: FileSet,
    private readonly outcomes: FileSet,
    private readonly context: JoinContext,
  ) {
    if (outcomes.isLive)
      throw usageError('outcomes.source.files: a pipe cannot be read again for a replay. Save it to a file.');
  }

  get isLive(): boolean {
    return this.examples.isLive;
  }

  get expectedRecords(): number | undefined {
    return this.examples.expectedRecords;
  }

  samples(...request: Parameters<Source['samples']>): ReturnType<Source['samples']> {
    return asNegatives(this.examples.samples(...request));
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { signal } = reading;
    const stored = await reading.stored?.();
    await this.examples.plan(stored);
    await reading.resume(await this.outcomePartitions(stored));
    signal.addEventListener('abort', this.context.cancel);
    let epoch: number | undefined;
    // A file that has had a positive label needs no dry run. A pipe is tallied, and checked at its end.
    let partitionWithPositive: string | undefined;
    const piped = new FileTally();
    try {
      for await (const piece of this.examples.readPlan(reading)) {
        const scan =
          piece.epoch === epoch ? (this.scan as OutcomeFileScan) : await this.startEpoch(piece.epoch, reading);
        epoch = piece.epoch;
        const labels = await scan.labels(piece);
        if (!signal.aborted) this.checkInput();
        if (this.isLive && piped.positives === 0) piped.add(piece, labels, scan, this.context);
        if (labels.includes(ExternalLabel.positive)) partitionWithPositive = piece.partition;
        if (partitionWithPositive !== piece.partition && labels.includes(ExternalLabel.negative))
          await this.dryRunOnce(reading);
        // A stop ends the outcomes early, so these labels may be wrong.
        if (signal.aborted) return;
        const missingTail = scan.missingTail();
        if (missingTail) throw failure(missingTail);
        yield { ...piece, labels };
      }
      if (signal.aborted || !this.scan) return;
      const mismatch = mismatchIn([piped], this.scan, this.context);
      if (mismatch) throw failure(mismatch);
      await this.scan.finish();
    } finally {
      await this.scan?.close();
      this.scan = undefined;
    }
  }

  /** Starts a new scan of the outcomes. Only the first epoch is counted, and only it reports bad outcomes. */
  private async startEpoch(epoch: number, { reject, signal }: ReadOptions): Promise<OutcomeFileScan> {
    await this.scan?.finish();
    await this.scan?.close();
    const counts = noCounts();
    if (epoch === 0) this.counts = counts;
    this.scan = new OutcomeFileScan(
      this.outcomes.readAll(signal),
      this.context,
      counts,
      epoch === 0 ? reject : undefined,
    );
    return this.scan;
  }

  private checkInput(): void {
    const problem = this.context.inputCheck.problem();
    if (problem) throw usageError(problem);
  }

  /** Runs before a file's negatives are emitted, unless a positive has already shown that its keys and times match. */
  private async dryRunOnce({ signal, spec }: ReadOptions): Promise<void> {
    if (this.hasPassedDryRun || this.isLive) return;
    const mismatch = await dryRunJoin({ examples: this.examples, outcomes: this.outcomes }, this.context, signal, spec);
    if (mismatch) throw failure(mismatch);
    this.hasPassedDryRun = !signal.aborted;
  }

  /** An outcome file that has only grown keeps its stored identity. */
  private async outcomePartitions(stored: Partition[] = []): Promise<Partition[]> {
    const identities = new Map(stored.map(({ name, identity }) => [name, identity]));
    const partitions: Partition[] = [];
    for (const file of await this.outcomes.locate('start')) {
      const partition = asOutcomePartition(file);
      const earlier = await this.outcomes.identityBeforeGrowth(file, identities.get(partition.name) ?? '');
      if (earlier) partition.identity = earlier;
      partitions.push(partition);
    }
    return partitions;
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    return [...(await this.examples.locate(to)), ...(await this.outcomePartitions())];
  }

  async locateAmong(stored: Partition[]): Promise<Partition[]> {
    return [...(await this.examples.locateAmong(stored)), ...(await this.outcomePartitions(stored))];
  }

  async inspectJoin(signal: AbortSignal): Promise<JoinReport> {
    const report: JoinReport = { lines: [], warnings: [], problems: [] };
    const { keyReaders, inputCheck } = this.context;
    const files = { examples: this.examples, outcomes: this.outcomes };
    for (const side of ['examples', 'outcomes'] as const) {
      for await (const piece of files[side].readAll(signal)) {
        if (piece.spans.count === 0) continue;
        await keyReaders[side].read(piece, 1);
        inputCheck.note(side, keyReaders[side], piece);
        describeSample(side, keyReaders[side], piece.spans.count, report);
        break;
      }
    }
    const canDryRun = report.problems.length === 0 && !this.isLive;
    const problem = inputCheck.problem() ?? (canDryRun ? await dryRunJoin(files, this.context, signal) : undefined);
    if (problem) report.problems.push(problem);
    else if (signal.aborted)
      report.warnings.push(
        'the files are too large for a dry run of the join here. Training does one before it learns.',
      );
    return report;
  }

  joinFigures(): JoinFigures {
    const { size = 0, bytes = 0 } = this.scan?.matcher ?? {};
    return { ...this.counts, heldOutcomes: size, outcomeBytes: bytes };
  }

  progress(): number | undefined {
    return this.examples.progress();
  }

  async close(): Promise<void> {
    await Promise.all([this.examples.close(), this.outcomes.close()]);
  }
}
