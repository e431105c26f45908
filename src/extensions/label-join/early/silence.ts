import { ExternalLabel } from '../../../records/external-labels.js';
import type { Matcher } from '../matcher.js';
import { MIN_MISSING_POSITIVES, MIN_POSITIVES_FOR_RATE, MIN_UNMATCHED } from '../mismatch.js';

/** The positive rate is averaged over at most this many positives. */
const POSITIVES_REMEMBERED = 1000;

/**
 * Notices when one partition's early labels turn all negative although outcomes keep coming, as when keys stop matching.
 * The check of complete labels would notice only a whole window later, when the model had learned a rate of 0.
 */
export class SilenceWatch {
  /** Whether the current run of negatives is taken to be false. */
  isSuspect = false;
  private examples = 0;
  private positives = 0;
  private run = { length: 0, since: Infinity };

  constructor(
    private readonly matcher: Pick<Matcher, 'timesBetween'>,
    private readonly wait: number,
  ) {}

  /** Takes a release's labels, and the times of its examples. Sets the early labels that must not be learned to NaN. */
  screen(labels: Uint8Array, timeOf: (record: number) => number, earlyLabels: Float64Array): void {
    for (const [record, label] of labels.entries()) {
      if (label === ExternalLabel.positive) this.endRun();
      if (label !== ExternalLabel.negative) continue;
      this.extendRun(timeOf(record));
      if (this.isSuspect) earlyLabels[record] = Number.NaN;
    }
  }

  private endRun(): void {
    // A stray match during a mismatch must not make its run look usual.
    this.examples += this.isSuspect ? this.examples / this.positives : this.run.length + 1;
    this.positives++;
    this.run = { length: 0, since: Infinity };
    this.isSuspect = false;
    if (this.positives <= POSITIVES_REMEMBERED) return;
    this.examples /= 2;
    this.positives /= 2;
  }

  private extendRun(time: number): void {
    const { run } = this;
    run.length++;
    run.since = Math.min(run.since, time);
    // By then the complete labels of the run have been checked, and they stop the join if they do not match.
    if (time - run.since > this.wait) {
      this.isSuspect = false;
      return;
    }
    if (this.isSuspect || this.positives < MIN_POSITIVES_FOR_RATE) return;
    // Counting outcomes scans their table, so it is done only each time that this many more positives are missing.
    const longRun = Math.ceil((MIN_MISSING_POSITIVES * this.examples) / this.positives);
    if (run.length % longRun === 0) this.isSuspect = this.matcher.timesBetween(run.since, time).length >= MIN_UNMATCHED;
  }
}
