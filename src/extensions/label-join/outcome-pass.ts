import { failure } from '../../base/errors.js';
import { toleratedShare } from '../../records/rejection.js';
import { Joined } from '../../records/source-labels.js';
import { DROPPED, type KeySample, SOUND } from '../../records/stamps/stamps.js';
import { describePlace, locationOf, type Piece, type ReadOptions } from '../../records/stream/source.js';
import type { JoinCounts } from './figures.js';
import { Matcher, NEVER } from './matcher.js';
import { LEAST_MISSING, POSITIVES_TO_KNOW } from './mismatch.js';
import { badOutcome, type JoinParts } from './parts.js';
import { ReleasedKeys } from './released-keys.js';
import { formatTime } from './report.js';
import { type JoinWindow, windowOf } from './settings.js';

const MAX_SAMPLES = 10_000;

function disorder({ provenance, spans }: Piece, row: number): Error {
  const place = describePlace(locationOf(provenance, spans.offsets[row], spans.places[row]));
  return failure(
    `${place} is out of order, and the outcomes are too many to hold at once. Sort both by time, or raise outcomes.maxOutcomeBytes or outcomes.grace.`,
  );
}

/**
 * One pass over the outcome files, as far ahead of the examples as memory allows. Where they all fit, the order of neither
 * matters. Otherwise a row that is too far out of order fails the run, so a label never depends on what was held.
 */
export class OutcomePass {
  readonly matcher: Matcher;
  /** The outcomes that had a key and a time, and a few of those keys from all over. */
  soundRecords = 0;
  readonly samples: KeySample[] = [];
  private readonly pieces: AsyncIterator<Piece>;
  private readonly window: JoinWindow;
  private isEnded = false;
  private latest = NEVER;
  private latestHeartbeat = NEVER;
  /** The examples from after the last outcome or heartbeat of all. */
  private pastTheEnd = 0;
  /** The end of the latest window that has been closed. */
  private closedUntil = NEVER;
  private firstProblem: string | undefined;
  private records = 0;

  constructor(
    pieces: AsyncIterable<Piece>,
    private readonly parts: JoinParts,
    counts: JoinCounts,
    private readonly reject: ReadOptions['reject'] | undefined,
  ) {
    this.pieces = pieces[Symbol.asyncIterator]();
    this.window = windowOf(parts.settings);
    this.matcher = new Matcher(this.window, counts, new ReleasedKeys());
  }

  async labels(piece: Piece): Promise<Uint8Array> {
    const { matcher, window } = this;
    const stamps = this.parts.stamps.examples;
    await stamps.read(piece);
    this.parts.premises.note('examples', stamps, piece);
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
      if (this.isEnded && time > this.latest && time > this.latestHeartbeat) this.pastTheEnd++;
    }
    return labels;
  }

  /** Why the labels so far are false, if the examples go on long after the outcomes have ended, as when a file is missing. */
  cutShort(): string | undefined {
    const { positive, negative } = this.matcher.counts.examples;
    const missing = (this.pastTheEnd * positive) / (positive + negative - this.pastTheEnd);
    if (positive < POSITIVES_TO_KNOW || missing < LEAST_MISSING) return undefined;
    const end = formatTime(Math.max(this.latest, this.latestHeartbeat));
    return `The outcomes end at ${end}, and at least ${this.pastTheEnd} examples come later, so their labels are unknown. Add the outcomes of that time, or leave those examples out. If none happened, add a heartbeat with a later time.`;
  }

  /** The outcomes of some time that have labelled no example. Those that were let go of are no longer dated. */
  unclaimedIn(isWanted: (time: number) => boolean): number {
    return this.matcher.droppedUnclaimed + this.matcher.countUnclaimed((_key, time) => isWanted(time));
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
    this.parts.premises.note('outcomes', stamps, piece);
    if (this.samples.length < MAX_SAMPLES) this.samples.push(...stamps.samples);
    const { keys, times, faults } = stamps;
    for (let row = 0; row < piece.spans.count; row++) {
      if (faults[row] === SOUND) {
        if (times[row] <= this.closedUntil) throw disorder(piece, row);
        this.soundRecords++;
        this.latest = Math.max(this.latest, times[row]);
        matcher.add(keys[2 * row], keys[2 * row + 1], times[row], 0);
      } else if (faults[row] === Joined.heartbeat) {
        counts.heartbeat++;
        this.latestHeartbeat = Math.max(this.latestHeartbeat, times[row]);
      } else if (faults[row] !== DROPPED && this.reject) {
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
