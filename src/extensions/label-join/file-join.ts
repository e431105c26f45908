import { failure, usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Joined } from '../../records/source-labels.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import { type JoinFigures, noCounts } from './figures.js';
import { FileTally, mismatchIn, tryJoin } from './file-trial.js';
import type { JoinedSource } from './joined-source.js';
import { OutcomePass } from './outcome-pass.js';
import { asNegatives, asOutcomes, type JoinParts } from './parts.js';
import { describeSample, type JoinReport } from './report.js';

/** Examples in files, labelled by outcomes in other files. No example waits, since the outcomes can be read ahead. */
export class FileJoin implements JoinedSource {
  readonly isFinite = true;
  private counts = noCounts();
  private pass: OutcomePass | undefined;
  private isTried = false;

  constructor(
    private readonly examples: FileSet,
    private readonly outcomes: FileSet,
    private readonly parts: JoinParts,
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
    signal.addEventListener('abort', this.parts.cancel);
    let epoch: number | undefined;
    // The partition whose labels have shown a positive, and for a pipe, all that they have shown.
    let vouchedFor: string | undefined;
    const piped = new FileTally();
    try {
      for await (const piece of this.examples.readPlan(reading)) {
        const pass = piece.epoch === epoch ? (this.pass as OutcomePass) : await this.turnTo(piece.epoch, reading);
        epoch = piece.epoch;
        const labels = await pass.labels(piece);
        if (!signal.aborted) this.checkPremises();
        if (this.isLive && piped.positives === 0) piped.add(piece, labels, pass, this.parts);
        if (labels.includes(Joined.positive)) vouchedFor = piece.partition;
        if (vouchedFor !== piece.partition && labels.includes(Joined.negative)) await this.tryOnce(reading);
        // A stop ends the outcomes early, and then these labels are not to be trusted.
        if (signal.aborted) return;
        const cutShort = pass.cutShort();
        if (cutShort) throw failure(cutShort);
        yield { ...piece, labels };
      }
      if (signal.aborted || !this.pass) return;
      const mismatch = mismatchIn([piped], this.pass, this.parts);
      if (mismatch) throw failure(mismatch);
      await this.pass.finish();
    } finally {
      await this.pass?.close();
      this.pass = undefined;
    }
  }

  /** Only the first epoch is counted, and has its bad outcomes reported. */
  private async turnTo(epoch: number, { reject, signal }: ReadOptions): Promise<OutcomePass> {
    await this.pass?.finish();
    await this.pass?.close();
    const counts = noCounts();
    if (epoch === 0) this.counts = counts;
    this.pass = new OutcomePass(this.outcomes.readAll(signal), this.parts, counts, epoch === 0 ? reject : undefined);
    return this.pass;
  }

  private checkPremises(): void {
    const problem = this.parts.premises.problem();
    if (problem) throw usageError(problem);
  }

  /** No negative of a file is handed on until the join is known to work. A pipe can be judged only at its end. */
  private async tryOnce({ signal, spec }: ReadOptions): Promise<void> {
    if (this.isTried || this.isLive) return;
    const mismatch = await tryJoin({ examples: this.examples, outcomes: this.outcomes }, this.parts, signal, spec);
    if (mismatch) throw failure(mismatch);
    this.isTried = !signal.aborted;
  }

  /** A file of outcomes that has only grown keeps the identity that the state has for it. */
  private async outcomePartitions(stored: Partition[] = []): Promise<Partition[]> {
    const identities = new Map(stored.map(({ name, identity }) => [name, identity]));
    const partitions: Partition[] = [];
    for (const file of await this.outcomes.locate('start')) {
      const partition = asOutcomes(file);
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
    const { stamps, premises } = this.parts;
    const files = { examples: this.examples, outcomes: this.outcomes };
    for (const side of ['examples', 'outcomes'] as const) {
      for await (const piece of files[side].readAll(signal)) {
        if (piece.spans.count === 0) continue;
        await stamps[side].read(piece, 1);
        premises.note(side, stamps[side], piece);
        describeSample(side, stamps[side], piece.spans.count, report);
        break;
      }
    }
    const canTry = report.problems.length === 0 && !this.isLive;
    const problem = premises.problem() ?? (canTry ? await tryJoin(files, this.parts, signal) : undefined);
    if (problem) report.problems.push(problem);
    else if (signal.aborted)
      report.warnings.push('the files are too large to try the join here. A run tries it before it learns.');
    return report;
  }

  joinFigures(): JoinFigures {
    const { size = 0, bytes = 0 } = this.pass?.matcher ?? {};
    return { ...this.counts, heldOutcomes: size, outcomeBytes: bytes };
  }

  progress(): number | undefined {
    return this.examples.progress();
  }

  async close(): Promise<void> {
    await Promise.all([this.examples.close(), this.outcomes.close()]);
  }
}
