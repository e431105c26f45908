import { interruption } from '../../../base/errors.js';
import type { Problem } from '../../../base/health.js';
import type { Log } from '../../../base/log.js';
import { linkedAbort, within } from '../../../base/waiting.js';
import { slicePiece } from '../../../records/stream/pieces.js';
import type { Position } from '../../../records/stream/ranges.js';
import {
  describeLocation,
  locationOf,
  type Piece,
  type ReadOptions,
  type Source,
} from '../../../records/stream/source.js';
import { HeldRecords } from './held-records.js';
import { FLOOD_RECORDS, recordsRejected } from './problem.js';
import type { CheckResult, RecordCheck } from './record-check.js';

/** A topic counts as broken when more than this share of its latest records is rejected. */
const BROKEN_SHARE = 0.9;
/** This many good records in a row show that a partition has recovered. */
const RECORDS_TO_RECOVER = 10;
/** Many bad records are held this long, in case good records follow, before learning is reported as stopped. */
const WAIT_MS = 1000;
/** A few bad records are released as strays once no more have arrived for this long. */
const QUIET_MS = 2000;
const REVIEW_EVERY_MS = 100;
/** Only this many records at the end of a healthy piece are parsed here, in addition to the worker's parse. */
const PROBED_RECORDS = 2;
const MAX_HELD_BYTES = 32 << 20;
/** Sources report record times to about this precision. */
const TIME_MARGIN_MS = 100;
/** External labels store each piece's boundaries on the shards, which keep a limited number of them. */
const MAX_LABELLED_PIECES = 5000;

/** Reads a source's pieces, and may hold some of them back. */
export type Screen = (options: ReadOptions) => AsyncIterable<Piece>;

/**
 * Stops a broken topic from being consumed. A run of almost only bad records is held back from the workers, so those
 * records are neither rejected nor committed, while reading continues ahead. If good records follow, the run was only
 * junk and is released. Otherwise learning stops until the settings fit the records or an operator skips them.
 */
export class CircuitBreaker {
  private readonly held = new Map<string, HeldRecords>();
  /** For each partition, the position before which records have been released and are being read again. */
  private readonly releasedUntil = new Map<string, Position>();
  /** Bad records released as strays since the last good records. A slow flood of bad records adds up here. */
  private strays = 0;
  /** Runs that have been released, and have not been passed on yet. */
  private released: HeldRecords[] = [];
  private latestGoodTime = -Infinity;
  private lastBadAt = 0;
  private latestReason = '';
  /** An open breaker has stopped learning. */
  private isOpen = false;
  private isSkipRequested = false;
  /** The number of bad records that one good record cancels out. */
  private readonly goodWeight: number;

  constructor(
    private readonly source: Pick<Source, 'read' | 'timeAt'>,
    maxRejectedShare: number | undefined,
    private readonly log: Log,
  ) {
    const share = Math.max(BROKEN_SHARE, maxRejectedShare ?? 0);
    this.goodWeight = Math.round(share / (1 - share));
  }

  problem(): Problem | undefined {
    if (!this.isOpen) return undefined;
    const records = this.total((run) => run.records);
    return recordsRejected({ rejected: this.total((run) => run.rejected), records, reason: this.latestReason }, 'held');
  }

  /** Releases the held records for `freshet skip`. Returns the reply, or undefined if learning had not stopped. */
  skip(): string | undefined {
    if (!this.isOpen) return undefined;
    this.isSkipRequested = true;
    return `The ${this.total((run) => run.rejected)} rejected records are skipped, and learning continues.`;
  }

  /** Yields the source's pieces, except those that are held. */
  async *read(options: ReadOptions, check: RecordCheck): AsyncIterable<Piece> {
    if (this.goodWeight === Infinity) {
      yield* this.source.read(options);
      return;
    }
    const [ending, unlink] = linkedAbort(options.signal);
    const pieces = this.source.read({ ...options, signal: ending.signal })[Symbol.asyncIterator]();
    let pending: Promise<IteratorResult<Piece>> | undefined;
    try {
      for (;;) {
        if (this.mayReadAhead || ending.signal.aborted) pending ??= pieces.next();
        const next = pending ?? new Promise<never>(() => {});
        const result = await (this.held.size > 0 ? within(REVIEW_EVERY_MS, next) : next);
        if (result?.done) return;
        if (result) {
          pending = undefined;
          const passed = await this.admit(result.value, check);
          if (passed) yield passed;
        }
        if (this.held.size + this.released.length > 0) yield* this.review();
      }
    } finally {
      this.held.clear();
      this.released = [];
      this.isOpen = false;
      // A source that is waiting for records ends only with its signal.
      ending.abort();
      unlink();
      await pending?.catch(() => {});
      await pieces.return?.();
    }
  }

  private get mayReadAhead(): boolean {
    return this.held.size === 0 || [...this.held.values()].every((run) => run.labelledPieces < MAX_LABELLED_PIECES);
  }

  /** Holds the suspect end of a piece. Returns the rest, unless the rest must follow records that were held earlier. */
  private async admit(piece: Piece, check: RecordCheck): Promise<Piece | undefined> {
    const { count } = piece.spans;
    const run = this.held.get(piece.partition);
    if (!run) {
      if (count === 0 || piece.end <= (this.releasedUntil.get(piece.partition) ?? 0n)) return piece;
      const first = await this.startOfBadRun(piece, check);
      if (first === count) return piece;
      await this.startRun(slicePiece(piece, first, count), check);
      return first > 0 ? slicePiece(piece, 0, first) : undefined;
    }
    const checked = await check(piece, 0);
    const { clearAt } = this.trackSuspicion(checked, count, run.suspicion);
    if (clearAt === undefined) {
      this.hold(run, piece, checked);
      return undefined;
    }
    const recovered = slicePiece(piece, 0, clearAt);
    run.add(recovered, true);
    this.release(piece.partition, run);
    this.strays = 0;
    if (clearAt < count) await this.startRun(slicePiece(piece, clearAt, count), check);
    else this.noteGood(piece);
    return undefined;
  }

  private async startRun(piece: Piece, check: RecordCheck): Promise<void> {
    const run = new HeldRecords();
    this.hold(run, piece, await check(piece, 0));
    this.held.set(piece.partition, run);
  }

  private release(partition: string, run: HeldRecords): void {
    this.held.delete(partition);
    if (!run.pieces) this.releasedUntil.set(partition, run.end);
    this.released.push(run);
  }

  /**
   * Returns where the bad run at the end of a piece starts, or the piece's count if there is none. It parses few
   * records.
   */
  private async startOfBadRun(piece: Piece, check: RecordCheck): Promise<number> {
    const { count } = piece.spans;
    let probed = Math.min(count, PROBED_RECORDS);
    let probe = await check(piece, count - probed);
    // Records that the user's filter drops say nothing about the topic's health.
    while (probe.filtered.length === probed && probed < count) {
      probed = Math.min(count, 4 * probed);
      probe = await check(piece, count - probed);
    }
    if (probe.rejected.length === 0) {
      if (probe.filtered.length < probed) this.noteGood(piece);
      return count;
    }
    for (let size = 4 * RECORDS_TO_RECOVER; ; size *= 8) {
      const first = Math.max(0, count - size);
      // The records before this window have not been checked, so they are assumed to be bad.
      const suspicion = first > 0 ? Infinity : 0;
      const { clearAt } = this.trackSuspicion(await check(piece, first), count - first, suspicion);
      if (clearAt !== undefined) this.strays = 0;
      if (clearAt !== undefined || first === 0) return first + (clearAt ?? 0);
    }
  }

  /**
   * A bad record adds 1 to the suspicion, and a good one subtracts `goodWeight`. `clearAt` is the index after the last
   * 0.
   */
  private trackSuspicion(checked: CheckResult, count: number, before: number): { suspicion: number; clearAt?: number } {
    const bad = new Set(checked.rejected.map(({ record }) => record));
    const dropped = new Set(checked.filtered);
    const maxSuspicion = RECORDS_TO_RECOVER * this.goodWeight;
    let suspicion = Math.min(maxSuspicion, before);
    let clearAt: number | undefined;
    for (let record = 0; record < count; record++) {
      if (bad.has(record)) suspicion = Math.min(maxSuspicion, suspicion + 1);
      else if (!dropped.has(record)) suspicion = Math.max(0, suspicion - this.goodWeight);
      if (suspicion === 0) clearAt = record + 1;
    }
    return { suspicion, clearAt };
  }

  private hold(run: HeldRecords, piece: Piece, checked: CheckResult): void {
    const { spans, provenance } = piece;
    run.suspicion = this.trackSuspicion(checked, spans.count, run.suspicion).suspicion;
    run.rejected += checked.rejected.length;
    run.time = this.timeOf(piece) ?? run.time;
    run.add(piece, this.total(({ bytes }) => bytes) < MAX_HELD_BYTES);
    const latest = checked.rejected.at(-1);
    if (!latest) return;
    const place = locationOf(provenance, spans.offsets[latest.record], spans.places[latest.record]);
    this.latestReason = `${describeLocation(place)}: ${latest.message}`;
    this.lastBadAt = performance.now();
  }

  private noteGood(piece: Piece): void {
    this.strays = 0;
    // A producer whose clock runs ahead must not vouch for records that have yet to come.
    const time = Math.min(Date.now(), this.timeOf(piece) ?? -Infinity);
    this.latestGoodTime = Math.max(this.latestGoodTime, time);
  }

  private timeOf({ partition, spans }: Piece): number | undefined {
    return spans.count > 0 ? this.source.timeAt?.(partition, spans.offsets[spans.count - 1]) : undefined;
  }

  /** Releases the runs that turned out to be junk or strays, and decides whether the remaining runs stop learning. */
  private *review(): Iterable<Piece> {
    const isFlood = this.strays + this.total((run) => run.rejected) >= FLOOD_RECORDS;
    const isStray = !isFlood && performance.now() - this.lastBadAt >= QUIET_MS;
    const hasWaited = (run: HeldRecords): boolean => performance.now() - run.startedAt >= WAIT_MS;
    for (const [partition, run] of this.held) {
      // Good records in another partition count only if they are later, since a backlog is not read evenly.
      const isOver = (run.time ?? Infinity) + TIME_MARGIN_MS < this.latestGoodTime;
      if (!isOver && !isStray && !this.isSkipRequested) continue;
      if (!isOver) this.strays += run.rejected;
      this.release(partition, run);
    }
    if (this.isSkipRequested) this.strays = 0;
    this.isSkipRequested = false;
    this.setOpen(isFlood && [...this.held.values()].some(hasWaited));
    const released = this.released.splice(0);
    for (const run of released) yield* run.pieces ?? [];
    if (released.some((run) => !run.pieces))
      throw interruption('a long run of bad records is being read again to skip it');
  }

  private setOpen(isOpen: boolean): void {
    if (isOpen === this.isOpen) return;
    this.isOpen = isOpen;
    const problem = this.problem();
    if (problem) this.log.error(`${problem.cause} ${problem.remedy}`);
    else this.log.info('Learning continues past the rejected records');
  }

  private total(read: (run: HeldRecords) => number): number {
    let sum = 0;
    for (const run of this.held.values()) sum += read(run);
    return sum;
  }
}
