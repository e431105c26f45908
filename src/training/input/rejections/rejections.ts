import { failure } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { printable } from '../../../base/printable.js';
import { rateLimited } from '../../../base/rate-limited.js';
import { SAMPLE_RECORDS } from '../../../records/formats/sample-size.js';
import { rejectedShareLimit } from '../../../records/rejection.js';
import type { DeadLetters } from '../../../records/stream/dead-letters.js';
import { type BadRecord, describeLocation } from '../../../records/stream/source.js';
import type { RejectedRecord } from '../../monitoring/view.js';

const LATEST_KEPT = 10;
const HOPELESS_RECORDS = 2000;
const EXCERPT_BYTES = 300;
const LINE_EVERY_MS = 2000;

/** Handles bad records. All go to the dead letters, and as many to the log as a person can read. */
export class Rejections {
  /** Describes the first bad record, for the error that fails a run. */
  first: string | undefined;
  private firstLabel: string | undefined;
  /** The latest bad records, oldest first. */
  latest: RejectedRecord[] = [];
  private readonly logSkipped = rateLimited((line) => this.log.warn(line), LINE_EVERY_MS);

  constructor(
    private readonly log: Log,
    private readonly deadLetters?: DeadLetters,
    private readonly onEach?: (record: BadRecord) => void,
  ) {}

  async take(records: BadRecord[]): Promise<void> {
    const now = Date.now();
    for (const { at, reason, message } of records) {
      this.first ??= `${describeLocation(at)}: ${message}`;
      if (reason === 'label') this.firstLabel ??= `${describeLocation(at)}: ${message}`;
      this.logSkipped(`Skipped ${describeLocation(at)} (${reason}): ${message}`);
    }
    if (this.onEach) records.forEach(this.onEach);
    const newest = records.slice(-LATEST_KEPT).map(({ at, reason, message, bytes }) => ({
      time: now,
      place: describeLocation(at),
      reason,
      message: printable(message),
      excerpt:
        printable(Buffer.from(bytes.subarray(0, EXCERPT_BYTES)).toString().replaceAll('\t', ' ⇥ ')) +
        (bytes.length > EXCERPT_BYTES ? '…' : ''),
    }));
    this.latest = [...this.latest, ...newest].slice(-LATEST_KEPT);
    await this.deadLetters?.write(records);
  }

  /** Throws if the share of rejected records is above the limit. */
  throwIfTooMany(rejected: number, records: number, maxShare: number | undefined): void {
    const limit = rejectedShareLimit(records, maxShare);
    if (rejected <= limit * records) return;
    const remedy = 'Check --format and --label, or raise input.maxRejectedShare';
    throw failure(
      `${rejected} of ${records} records were rejected, which is more than ${limit * 100}%. The first: ${this.first}. ${remedy}.`,
    );
  }

  /** Throws if all examples were positive while labels were rejected, as when a rare class 2 starts late in a file. */
  throwIfClassLost({ examples, positives }: { examples: number; positives: number }): void {
    if (!this.firstLabel || positives < examples || examples < SAMPLE_RECORDS) return;
    throw failure(
      `All ${examples} examples have the label 1, and other labels were rejected, so the model has learned nothing. The first: ${this.firstLabel}.`,
    );
  }
}

/** Whether the first records of a finite run are all bad, so that reading the rest is pointless. */
export const isAllRejected = ({ records, rejectedInAll }: { records: number; rejectedInAll: number }): boolean =>
  records >= HOPELESS_RECORDS && rejectedInAll === records;
