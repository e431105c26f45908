import { type JoinWindow, windowOf } from '../../config/outcomes.js';
import { failure, usageError } from '../../errors.js';
import { Joined } from '../../features/joined-labels.js';
import { toleratedShare } from '../../features/rejection.js';
import type { Partition } from '../../rpc/generated/shard.js';
import type { FileSource } from '../files.js';
import { describePlace, type Piece, type Reading, type Source, whereabouts } from '../source.js';
import { type JoinCounts, type JoinFigures, noCounts } from './figures.js';
import { Matcher, NEVER } from './matcher.js';
import { asNegatives, asOutcomes, badOutcome, doubtAboutUnit, type JoinParts, NO_POSITIVE } from './parts.js';
import { ReleasedKeys } from './released-keys.js';
import { describeSample, type JoinReport } from './report.js';
import { DROPPED, SOUND } from './stamps.js';

function disorder({ provenance, spans }: Piece, row: number): Error {
  const place = describePlace(whereabouts(provenance, spans.offsets[row], spans.places[row]));
  return failure(
    `${place} is out of order, and the outcomes are too many to hold at once. Sort both by time, or raise outcomes.maxOutcomeBytes or outcomes.grace.`,
  );
}

/**
 * One pass over the outcome files, as far ahead of the examples as memory allows. Where they all fit, the order of neither
 * matters. Otherwise a row that is too far out of order fails the run, so a label never depends on what was held.
 */
class OutcomePass {
  readonly matcher: Matcher;
  private readonly window: JoinWindow;
  private isEnded = false;
  private latest = NEVER;
  /** The end of the latest window that has been closed. */
  private closedUntil = NEVER;
  private firstProblem: string | undefined;
  private records = 0;

  constructor(
    private readonly pieces: AsyncIterator<Piece>,
    private readonly parts: JoinParts,
    counts: JoinCounts,
    private readonly reject: Reading['reject'] | undefined,
  ) {
    this.window = windowOf(parts.settings);
    this.matcher = new Matcher(this.window, counts, new ReleasedKeys());
  }

  async labels(piece: Piece): Promise<Uint8Array> {
    const { matcher, window } = this;
    const stamps = this.parts.stamps.examples;
    await stamps.read(piece);
    const { keys, times, faults } = stamps;
    const labels = faults.slice(0, piece.spans.count);
    for (let row = 0; row < labels.length; row++) {
      if (faults[row] !== SOUND) continue;
      const time = times[row];
      while (!this.isEnded && (!this.isFull || this.latest <= time + window.wait + window.grace))
        await this.readOn(time);
      if (time - window.early <= matcher.horizon) throw disorder(piece, row);
      this.closedUntil = Math.max(this.closedUntil, time + window.wait);
      labels[row] = matcher.label(keys[2 * row], keys[2 * row + 1], time);
    }
    return labels;
  }

  /** Reads the outcomes after the last example's window, which are counted and may show a disorder. */
  async finish(): Promise<void> {
    this.matcher.dropUntil(Infinity);
    while (!this.isEnded) await this.readOn(Infinity);
  }

  async close(): Promise<void> {
    await this.pieces.return?.();
  }

  private get isFull(): boolean {
    return this.matcher.bytes >= this.parts.settings.maxOutcomeBytes;
  }

  private async readOn(exampleTime: number): Promise<void> {
    if (this.isFull) this.matcher.dropUntil(exampleTime - this.window.reach);
    if (this.isFull)
      throw failure(
        `The ${this.matcher.size} outcomes of one window do not fit in memory. Raise outcomes.maxOutcomeBytes, or shorten outcomes.wait.`,
      );
    const { value, done } = await this.pieces.next();
    if (done) this.isEnded = true;
    else await this.take(value);
  }

  private async take(piece: Piece): Promise<void> {
    const { matcher } = this;
    const counts = matcher.counts.outcomes;
    const stamps = this.parts.stamps.outcomes;
    await stamps.read(piece);
    const { keys, times, faults } = stamps;
    for (let row = 0; row < piece.spans.count; row++) {
      if (faults[row] === SOUND) {
        if (times[row] <= this.closedUntil) throw disorder(piece, row);
        this.latest = Math.max(this.latest, times[row]);
        matcher.add(keys[2 * row], keys[2 * row + 1], times[row], 0);
      } else if (faults[row] === Joined.heartbeat) counts.heartbeat++;
      else if (faults[row] !== DROPPED && this.reject) {
        const bad = badOutcome(piece, row, stamps);
        this.firstProblem ??= `${describePlace(bad.at)}: ${bad.message}`;
        counts.rejected++;
        await this.reject(bad);
      }
    }
    this.records += piece.spans.count;
    // They are few beside the examples, so the run's own share of bad records would never show it.
    if (this.reject && counts.rejected > this.records * toleratedShare(this.records, this.parts.maxRejectedShare))
      throw failure(
        `${counts.rejected} of the first ${this.records} outcomes cannot be read, so the labels would be wrong. The first: ${this.firstProblem}.`,
      );
  }
}

/** Examples in files, labelled by outcomes in other files. No example waits, since the outcomes can be read ahead. */
export class FileJoin implements Source {
  readonly isFinite = true;
  private counts = noCounts();
  private pass: OutcomePass | undefined;
  private hasWarned = false;

  constructor(
    private readonly examples: FileSource,
    private readonly outcomes: FileSource,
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

  async *read(reading: Reading): AsyncIterable<Piece> {
    const { signal } = reading;
    const resume: Reading['resume'] = async (partitions) => reading.resume([...partitions, ...(await this.known())]);
    signal.addEventListener('abort', this.parts.cancel);
    let epoch: number | undefined;
    try {
      for await (const piece of this.examples.read({ ...reading, resume })) {
        if (piece.epoch !== epoch) await this.turnTo(piece.epoch, reading);
        epoch = piece.epoch;
        const labels = await (this.pass as OutcomePass).labels(piece);
        // A stop ends the outcomes early, and then these labels are not to be trusted.
        if (signal.aborted) return;
        this.warnOfUnit(piece);
        yield { ...piece, labels };
      }
      if (!signal.aborted) await this.pass?.finish();
    } finally {
      await this.pass?.close();
      this.pass = undefined;
    }
    const { positive, negative } = this.counts.examples;
    if (!signal.aborted && positive === 0 && negative > 0) this.parts.log.warn(NO_POSITIVE);
  }

  /** Only the first epoch is counted, and has its bad outcomes reported. */
  private async turnTo(epoch: number, { reject, signal }: Reading): Promise<void> {
    await this.pass?.finish();
    await this.pass?.close();
    const counts = noCounts();
    if (epoch === 0) this.counts = counts;
    const pieces = this.outcomes.readAll(signal)[Symbol.asyncIterator]();
    this.pass = new OutcomePass(pieces, this.parts, counts, epoch === 0 ? reject : undefined);
  }

  private warnOfUnit({ spans }: Piece): void {
    const doubt = !this.hasWarned && doubtAboutUnit(this.parts.stamps.examples, spans.count);
    if (doubt) this.parts.log.warn(doubt);
    this.hasWarned ||= spans.count > 0;
  }

  private async known(): Promise<Partition[]> {
    return (await this.outcomes.locate('start')).map(asOutcomes);
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    return [...(await this.examples.locate(to)), ...(await this.known())];
  }

  async inspectJoin(signal: AbortSignal): Promise<JoinReport> {
    const report: JoinReport = { lines: [], warnings: [], problems: [] };
    for (const side of ['examples', 'outcomes'] as const) {
      const stamps = this.parts.stamps[side];
      for await (const piece of this[side].readAll(signal)) {
        if (piece.spans.count === 0) continue;
        await stamps.read(piece, 1);
        describeSample(side, stamps, piece.spans.count, report);
        break;
      }
    }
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
