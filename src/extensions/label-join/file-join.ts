import { failure, usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { ExternalLabel } from '../../records/external-labels.js';
import type { ModelSpec } from '../../records/spec.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import { type JoinContext, outcomePartitionsOf } from './context.js';
import { dryRunJoin, FileTally, mismatchIn } from './dry-run.js';
import { delaysOf } from './early/delays.js';
import { OpenWindows } from './early/file-stages.js';
import { type JoinFigures, noCounts } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { OutcomeFileScan } from './outcome-file-scan.js';
import { describeSample, type JoinReport } from './report.js';
import { labelledSamples, type OutcomeRows, outcomeRowsOf } from './samples.js';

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

  samples(spec: ModelSpec | undefined, signal: AbortSignal): ReturnType<Source['samples']> {
    const { context } = this;
    const readOutcomes = (): AsyncIterable<OutcomeRows> =>
      outcomeRowsOf(this.outcomes.readAll(signal), context.keyReaders.outcomes);
    return labelledSamples(this.examples.samples(spec, signal), context, spec ? undefined : readOutcomes);
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { signal } = reading;
    const stored = await reading.stored?.();
    await this.examples.plan(stored);
    await reading.resume(await outcomePartitionsOf(this.outcomes, stored));
    signal.addEventListener('abort', this.context.cancel);
    let epoch: number | undefined;
    // A file that has had a positive label needs no dry run. A pipe is tallied, and checked at its end.
    let partitionWithPositive: string | undefined;
    const piped = new FileTally();
    const delays = delaysOf(this.context.settings);
    const openWindows = delays && new OpenWindows(delays, reading.shards);
    try {
      for await (const piece of this.examples.readPlan(reading)) {
        const scan =
          piece.epoch === epoch ? (this.scan as OutcomeFileScan) : await this.startEpoch(piece.epoch, reading);
        epoch = piece.epoch;
        const { labels, labelValues, early } = await scan.labels(piece);
        if (!signal.aborted) this.checkInput();
        if (this.isLive && piped.positives === 0) piped.add(piece, labels, scan, this.context);
        if (labels.includes(ExternalLabel.positive)) partitionWithPositive = piece.partition;
        if (partitionWithPositive !== piece.partition && labels.includes(ExternalLabel.negative))
          await this.dryRunOnce(reading);
        // A stop ends the outcomes early, so these labels may be wrong.
        if (signal.aborted) return;
        const missingTail = scan.missingTail();
        if (missingTail) throw failure(missingTail);
        await openWindows?.decide({ labels, early, epoch });
        yield { ...piece, labels, labelValues, early };
      }
      if (signal.aborted || !this.scan) return;
      const mismatch = mismatchIn([piped], this.scan, this.context);
      if (mismatch) throw failure(mismatch);
      openWindows?.report(this.context.log);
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
    const mismatch = await this.dryRun(signal, spec);
    if (mismatch) throw failure(mismatch);
    this.hasPassedDryRun = !signal.aborted;
  }

  private dryRun(signal: AbortSignal, spec?: ModelSpec): Promise<string | undefined> {
    const { examples, outcomes, context } = this;
    const newScan = (): OutcomeFileScan =>
      new OutcomeFileScan(outcomes.readAll(signal), context, noCounts(), undefined);
    return dryRunJoin(() => examples.readEach(signal, spec), newScan, context, signal);
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    return [...(await this.examples.locate(to)), ...(await outcomePartitionsOf(this.outcomes))];
  }

  async locateAmong(stored: Partition[]): Promise<Partition[]> {
    return [...(await this.examples.locateAmong(stored)), ...(await outcomePartitionsOf(this.outcomes, stored))];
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
    const problem = inputCheck.problem() ?? (canDryRun ? await this.dryRun(signal) : undefined);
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
