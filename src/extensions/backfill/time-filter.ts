import { failure } from '../../base/errors.js';
import { rateLimited } from '../../base/rate-limited.js';
import { Spans } from '../../records/formats/framing.js';
import { rejectedShareLimit } from '../../records/rejection.js';
import type { Position } from '../../records/stream/ranges.js';
import {
  type BadRecord,
  describeLocation,
  locationOf,
  type Piece,
  positionOf,
  type ReadOptions,
} from '../../records/stream/source.js';
import type { BackfillContext } from './context.js';

/** A lower count of records without a time never stops a backfill. */
const MIN_UNDATED_TO_FAIL = 20;
const WARN_EVERY_MS = 600_000;

/**
 * Keeps the files' events from before `until`, and all the topic's other events. A piece keeps its start and its end,
 * so the positions move past the records that are left out.
 */
export class TimeFilter {
  private readonly kept = new Spans();
  /** For each partition, the position before which records have been counted, here or by an earlier process. */
  private readonly countedUntil = new Map<string, Position>();
  private fileRecords = 0;
  private readonly warn: (line: string) => void;

  constructor(private readonly context: BackfillContext) {
    this.warn = rateLimited((line) => context.log.warn(line), WARN_EVERY_MS);
  }

  /** Returns options whose `resume` also notes the positions, so that a replay counts no record again. */
  following(reading: ReadOptions): ReadOptions {
    const resume: ReadOptions['resume'] = async (partitions, compare) => {
      const positions = await reading.resume(partitions, compare);
      for (const [index, { name }] of partitions.entries()) this.noteCounted(name, positions[index]);
      return positions;
    };
    return { ...reading, resume };
  }

  /** A record without a time is rejected, since the topic may hold it too. `times` is from the last read. */
  async ofFiles(piece: Piece, times: Float64Array, reading: ReadOptions): Promise<Piece> {
    const { eventTimes, settings, figures } = this.context;
    const firstNew = this.firstUncounted(piece);
    const undated: BadRecord[] = [];
    let leftOut = 0;
    this.kept.count = 0;
    for (let row = 0; row < times.length; row++) {
      if (times[row] < settings.until || eventTimes.isDropped(row)) this.keep(piece, row);
      else if (row < firstNew) continue;
      else if (times[row] >= settings.until) leftOut++;
      else undated.push(this.badRecord(piece, row));
    }
    this.fileRecords += times.length;
    this.throwIfTooManyUndated(undated);
    await Promise.all(undated.map((record) => reading.reject(record)));
    figures.undated.files += undated.length;
    figures.leftOut.files += leftOut;
    return this.finish(piece, leftOut, reading);
  }

  /** A record without a time is kept, as it would be without a backfill. The workers reject it if it is malformed. */
  ofTopic(piece: Piece, times: Float64Array, reading: ReadOptions): Piece {
    const { eventTimes, settings, figures } = this.context;
    const firstNew = this.firstUncounted(piece);
    let leftOut = 0;
    let undated = 0;
    this.kept.count = 0;
    for (let row = 0; row < times.length; row++) {
      if (times[row] < settings.until) {
        if (row >= firstNew) leftOut++;
        continue;
      }
      this.keep(piece, row);
      if (row < firstNew || !eventTimes.isUndated(row)) continue;
      if (undated === 0) this.warnOfUndated(piece, row);
      undated++;
    }
    figures.undated.topic += undated;
    figures.leftOut.topic += leftOut;
    return this.finish(piece, leftOut, reading);
  }

  private keep({ spans }: Piece, row: number): void {
    this.kept.add(spans.starts[row], spans.ends[row], spans.offsets[row], spans.places[row]);
  }

  private finish(piece: Piece, leftOut: number, reading: ReadOptions): Piece {
    reading.countFiltered?.(leftOut);
    this.noteCounted(piece.partition, piece.end);
    return { ...piece, spans: this.kept };
  }

  private noteCounted(partition: string, until: Position): void {
    if (until > (this.countedUntil.get(partition) ?? 0n)) this.countedUntil.set(partition, until);
  }

  private firstUncounted({ partition, provenance, spans, end }: Piece): number {
    const counted = this.countedUntil.get(partition) ?? 0n;
    if (counted >= end) return spans.count;
    let row = 0;
    while (row < spans.count && positionOf(provenance, spans.offsets[row], spans.places[row]) < counted) row++;
    return row;
  }

  private badRecord({ provenance, bytes, spans }: Piece, row: number): BadRecord {
    const { reason, message } = this.context.eventTimes.rejectionOf(row);
    return {
      at: locationOf(provenance, spans.offsets[row], spans.places[row]),
      reason,
      message,
      bytes: new Uint8Array(bytes.subarray(spans.starts[row], spans.ends[row])),
    };
  }

  private warnOfUndated(piece: Piece, row: number): void {
    const { at, message } = this.badRecord(piece, row);
    this.warn(`${describeLocation(at)} is learned from the topic, although ${message}`);
  }

  /** This throws before the piece is passed on, so that its records can still be learned under corrected settings. */
  private throwIfTooManyUndated(latest: BadRecord[]): void {
    const { figures, input } = this.context;
    const undated = figures.undated.files + latest.length;
    const limit = rejectedShareLimit(this.fileRecords, input.maxRejectedShare);
    if (latest.length === 0 || undated < MIN_UNDATED_TO_FAIL || undated <= limit * this.fileRecords) return;
    const [{ at, message }] = latest;
    throw failure(
      `source.backfill: ${undated} of ${this.fileRecords} records in the files cannot be dated, which is more than ${limit * 100}%. One is ${describeLocation(at)}: ${message}. To reject them and go on, raise input.maxRejectedShare.`,
    );
  }
}
