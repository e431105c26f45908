import { failure, usageError } from '../../base/errors.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { DROPPED, type KeySample, VALID } from '../../records/key-time/reader.js';
import { rejectedShareLimit } from '../../records/rejection.js';
import { describeLocation, locationOf, type Piece, type ReadOptions } from '../../records/stream/source.js';
import { badOutcome, type JoinContext, outcomeIn } from './context.js';
import { delaysOf } from './early/delays.js';
import { PieceStages } from './early/file-stages.js';
import type { JoinCounts } from './figures.js';
import { Matcher, NEVER } from './matcher.js';
import { MIN_MISSING_POSITIVES, MIN_POSITIVES_FOR_RATE, missingValues } from './mismatch.js';
import type { Outcome } from './outcome-table.js';
import { RecentLabels } from './recent-labels.js';
import { formatTime } from './report.js';
import { type JoinWindow, windowOf } from './settings.js';

const MAX_SAMPLES = 10_000;

function outOfOrderError({ provenance, spans }: Piece, row: number): Error {
  const place = describeLocation(locationOf(provenance, spans.offsets[row], spans.places[row]));
  return failure(
    `${place} is out of order, and the outcomes are too many to hold at once. Sort both by time, or raise outcomes.maxOutcomeBytes or outcomes.grace.`,
  );
}

export type Labels = { labels: Uint8Array } & Pick<Piece, 'labelValues' | 'early'>;

/**
 * Reads the outcome files once, as far ahead of the examples as memory allows. If all outcomes fit, neither side has to
 * be sorted. Otherwise a row that is too far out of order fails the run, so a label never depends on the memory limit.
 */
export class OutcomeFileScan {
  readonly matcher: Matcher;
  /** The number of outcomes with a key and a time, and a sample of their keys. */
  validRecords = 0;
  readonly samples: KeySample[] = [];
  /** An example is labelled only if its window ends before this time. */
  knownUntil: number;
  /** Periods whose outcomes are missing. An example that needs them expires. */
  readonly gaps: { from: number; until: number }[] = [];
  private readonly pieces: AsyncIterator<Piece>;
  private readonly window: JoinWindow;
  private isEnded = false;
  private latest = NEVER;
  private latestHeartbeat = NEVER;
  /** The number of examples dated after the very last outcome or heartbeat. */
  private examplesAfterOutcomes = 0;
  /** The end of the latest window that has been closed. */
  private closedUntil = NEVER;
  private firstProblem: string | undefined;
  private records = 0;
  private rejected = 0;
  private hasSeenValue = false;

  constructor(
    pieces: AsyncIterable<Piece>,
    private readonly context: JoinContext,
    counts: JoinCounts,
    private readonly reject: ReadOptions['reject'] | undefined,
    /** The outcomes from this time on are left out, because a backfill takes them from their topic. */
    private readonly until = Infinity,
  ) {
    this.knownUntil = until;
    this.pieces = pieces[Symbol.asyncIterator]();
    this.window = windowOf(context.settings);
    this.matcher = new Matcher(this.window, counts, new RecentLabels(), context.settings.value !== undefined);
  }

  /** Labels a piece's rows, up to the first whose window reaches `knownUntil`. */
  async labels(piece: Piece): Promise<Labels> {
    const { matcher, window, gaps } = this;
    const keyReader = this.context.keyReaders.examples;
    await keyReader.read(piece);
    this.context.inputCheck.note('examples', keyReader, piece);
    const { keys, times, statuses } = keyReader;
    const labels = statuses.slice(0, piece.spans.count);
    const labelValues = matcher.hasValues ? new Float64Array(labels.length) : undefined;
    const delays = delaysOf(this.context.settings);
    const stages = delays && new PieceStages(delays, matcher, labels.length);
    const early = stages?.early;
    for (let row = 0; row < labels.length; row++) {
      if (statuses[row] !== VALID) continue;
      const time = times[row];
      if (time + window.wait >= this.knownUntil)
        return { labels: labels.subarray(0, row), labelValues: labelValues?.subarray(0, row), early };
      if (gaps.length > 0 && gaps.some(({ from, until }) => time + window.wait >= from && time <= until)) {
        labels[row] = ExternalLabel.expired;
        matcher.counts.examples.expired++;
        continue;
      }
      while (!this.isEnded && (!this.isFull || this.latest <= time + window.wait + window.grace))
        await this.readNextPiece(time);
      if (time - window.early <= matcher.evictedUntil) throw outOfOrderError(piece, row);
      this.closedUntil = Math.max(this.closedUntil, time + window.wait);
      labels[row] = matcher.label(keys[2 * row], keys[2 * row + 1], time);
      if (labelValues) labelValues[row] = matcher.sum;
      stages?.set(row, keys[2 * row], keys[2 * row + 1], time, this.endTime);
      if (this.isEnded && time > this.latest && time > this.latestHeartbeat) this.examplesAfterOutcomes++;
    }
    return { labels, labelValues, early };
  }

  /** Adds an outcome from a topic. It may belong to an example there, so it never counts as unmatched. */
  add(outcome: Outcome): void {
    this.validRecords++;
    this.hasSeenValue = true;
    this.matcher.add({ ...outcome, partition: 0, offset: 0 }, true);
  }

  /** Notes that no outcome before this time is missing, as a heartbeat would. */
  noteComplete(time: number): void {
    this.latestHeartbeat = Math.max(this.latestHeartbeat, time);
  }

  /** Describes the problem if the examples continue long after the outcomes end, as when a file is missing. */
  missingTail(): string | undefined {
    const { positive, negative } = this.matcher.counts.examples;
    const missing = (this.examplesAfterOutcomes * positive) / (positive + negative - this.examplesAfterOutcomes);
    if (positive < MIN_POSITIVES_FOR_RATE || missing < MIN_MISSING_POSITIVES) return undefined;
    const end = formatTime(Math.max(this.latest, this.latestHeartbeat));
    return `The outcomes end at ${end}, and at least ${this.examplesAfterOutcomes} examples come later, so their labels are unknown. Add the outcomes of that time, or leave those examples out. If none happened, add a heartbeat with a later time.`;
  }

  /** Counts the unmatched outcomes of a period. Evicted outcomes have lost their times, so all of them are included. */
  unmatchedIn(isWanted: (time: number) => boolean): number {
    return this.matcher.evictedUnmatched + this.matcher.countUnmatched((_key, time) => isWanted(time));
  }

  /** Reads the remaining outcomes, to count them and to detect any that are out of order. */
  async finish(): Promise<void> {
    this.matcher.evictUntil(Infinity);
    while (!this.isEnded) await this.readNextPiece(Infinity);
  }

  async close(): Promise<void> {
    await this.pieces.return?.();
  }

  /** The time at which the outcomes end, if that is known. Under a backfill they go on, in their topic. */
  private get endTime(): number {
    return this.isEnded && this.until === Infinity ? Math.max(this.latest, this.latestHeartbeat) : Infinity;
  }

  private get isFull(): boolean {
    return this.matcher.bytes >= this.context.settings.maxOutcomeBytes;
  }

  private async readNextPiece(exampleTime: number): Promise<void> {
    if (this.isFull) this.matcher.evictUntil(exampleTime - this.window.lookback);
    if (this.isFull)
      throw failure(
        `The ${this.matcher.size} outcomes of one window do not fit in memory. Raise outcomes.maxOutcomeBytes, or shorten outcomes.wait.`,
      );
    const { value, done } = await this.pieces.next();
    if (done) this.isEnded = true;
    else await this.take(value);
    const lacksValues = this.matcher.hasValues && this.validRecords > 0 && !this.hasSeenValue;
    if (!lacksValues || !(this.isEnded || this.isFull)) return;
    const { cause, remedy } = missingValues(this.context.settings);
    throw usageError(`${cause} ${remedy}`);
  }

  private async take(piece: Piece): Promise<void> {
    const { matcher } = this;
    const counts = matcher.counts.outcomes;
    const keyReader = this.context.keyReaders.outcomes;
    await keyReader.read(piece);
    this.context.inputCheck.note('outcomes', keyReader, piece);
    if (this.samples.length < MAX_SAMPLES) this.samples.push(...keyReader.samples);
    const { times, statuses } = keyReader;
    for (let row = 0; row < piece.spans.count; row++) {
      if (statuses[row] !== DROPPED) this.records++;
      if (statuses[row] === VALID && times[row] >= this.until) this.noteComplete(times[row]);
      else if (statuses[row] === VALID) {
        if (times[row] <= this.closedUntil) throw outOfOrderError(piece, row);
        this.validRecords++;
        this.hasSeenValue ||= !Number.isNaN(keyReader.values[row]);
        this.latest = Math.max(this.latest, times[row]);
        matcher.add(outcomeIn(keyReader, row));
      } else if (statuses[row] === ExternalLabel.heartbeat) {
        counts.heartbeat++;
        this.noteComplete(times[row]);
      } else if (statuses[row] !== DROPPED && this.reject) {
        const bad = badOutcome(piece, row, keyReader);
        this.firstProblem ??= `${describeLocation(bad.at)}: ${bad.message}`;
        counts.rejected++;
        this.rejected++;
        await this.reject(bad);
      }
    }
    // Outcomes are few compared with examples, so the run's own limit on bad records would never be reached.
    if (this.rejected > this.records * rejectedShareLimit(this.records, this.context.maxRejectedShare))
      throw failure(
        `${this.rejected} of the first ${this.records} outcomes cannot be read, so the labels would be wrong. The first: ${this.firstProblem}.`,
      );
  }
}
