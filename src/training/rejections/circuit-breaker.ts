import { interruption } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { linkedAbort, within } from '../../base/waiting.js';
import type { Position } from '../../records/stream/ranges.js';
import { describePlace, locationOf, type Piece, type ReadOptions, type Source } from '../../records/stream/source.js';
import { HeldRun, slicePiece } from './held-run.js';
import { FLOOD_RECORDS, recordsRejected } from './problem.js';
import type { RecordCheck, Verdicts } from './record-check.js';

/** A feed is broken where more than this share of its latest records is rejected. */
const BROKEN_SHARE = 0.9;
/** This many good records in a row show that a partition has recovered. */
const RECORDS_TO_RECOVER = 10;
/** A flood is held this long for good records to follow, before it counts as having stopped learning. */
const WAIT_MS = 1000;
/** A few bad records are let go as strays once no more have come for this long. */
const QUIET_MS = 2000;
const LOOK_EVERY_MS = 100;
/** Of a healthy piece, only so many of the last records are read here as well as by a worker. */
const PROBED_RECORDS = 2;
const MAX_HELD_BYTES = 32 << 20;
/** Sources give their records' times to about this precision. */
const TIME_MARGIN_MS = 100;
/** A label join stores each piece's boundaries on the shards, which keep a limited number of them. */
const MAX_JOINED_PIECES = 5000;

/** Reads a source's pieces, less any that it holds back. */
export type Screen = (reading: ReadOptions) => AsyncIterable<Piece>;

/**
 * Keeps a broken feed from using up its records. A run of nearly all bad records is held back from the workers, so it is
 * neither rejected nor committed, while reading goes on ahead. Good records that come later show that it was only junk,
 * and let it go. Otherwise learning stops until the settings fit or an operator skips it.
 */
export class CircuitBreaker {
  private readonly held = new Map<string, HeldRun>();
  /** For each partition, the position before which records have been let go and are being read again. */
  private readonly releasedUntil = new Map<string, Position>();
  /** Bad records that were let go as strays, since the last good ones. A slow flood adds up here. */
  private strays = 0;
  /** Runs that have been let go, and have yet to be handed on. */
  private released: HeldRun[] = [];
  private latestGoodTime = -Infinity;
  private lastBadAt = 0;
  private latestReason = '';
  private isOpen = false;
  private isSkipOrdered = false;
  /** The bad records that one good record makes up for. */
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

  /** An operator's order to let the held records go. It says what it did, or nothing if learning had not stopped. */
  skip(): string | undefined {
    if (!this.isOpen) return undefined;
    this.isSkipOrdered = true;
    return `The ${this.total((run) => run.rejected)} rejected records are skipped, and learning goes on.`;
  }

  /** The source's pieces, less those that are held. */
  async *read(reading: ReadOptions, check: RecordCheck): AsyncIterable<Piece> {
    if (this.goodWeight === Infinity) return yield* this.source.read(reading);
    const [ending, unlink] = linkedAbort(reading.signal);
    const pieces = this.source.read({ ...reading, signal: ending.signal })[Symbol.asyncIterator]();
    let pending: Promise<IteratorResult<Piece>> | undefined;
    try {
      for (;;) {
        if (this.mayReadAhead || ending.signal.aborted) pending ??= pieces.next();
        const next = pending ?? new Promise<never>(() => {});
        const result = await (this.held.size > 0 ? within(LOOK_EVERY_MS, next) : next);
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
    return this.held.size === 0 || [...this.held.values()].every((run) => run.joinedPieces < MAX_JOINED_PIECES);
  }

  /** Holds what is suspect of a piece. It gives the rest, unless that must follow records which were held before. */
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
    const verdicts = await check(piece, 0);
    const { clearAt } = this.weigh(verdicts, count, run.suspicion);
    if (clearAt === undefined) {
      this.hold(run, piece, verdicts);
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
    const run = new HeldRun();
    this.hold(run, piece, await check(piece, 0));
    this.held.set(piece.partition, run);
  }

  private release(partition: string, run: HeldRun): void {
    this.held.delete(partition);
    if (!run.pieces) this.releasedUntil.set(partition, run.end);
    this.released.push(run);
  }

  /** The first record of the bad run that a piece ends in, or its count if it ends well. It reads as few as it can. */
  private async startOfBadRun(piece: Piece, check: RecordCheck): Promise<number> {
    const { count } = piece.spans;
    let probed = Math.min(count, PROBED_RECORDS);
    let probe = await check(piece, count - probed);
    // Records that the user's filter drops say nothing of the feed.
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
      // What comes before the window is not known, so it is taken to be bad.
      const suspicion = first > 0 ? Infinity : 0;
      const { clearAt } = this.weigh(await check(piece, first), count - first, suspicion);
      if (clearAt !== undefined) this.strays = 0;
      if (clearAt !== undefined || first === 0) return first + (clearAt ?? 0);
    }
  }

  /** Each bad record adds 1, and each good one takes off `goodWeight`. `clearAt` is the index after the last 0. */
  private weigh(verdicts: Verdicts, count: number, before: number): { suspicion: number; clearAt?: number } {
    const bad = new Set(verdicts.rejected.map(({ record }) => record));
    const dropped = new Set(verdicts.filtered);
    const most = RECORDS_TO_RECOVER * this.goodWeight;
    let suspicion = Math.min(most, before);
    let clearAt: number | undefined;
    for (let record = 0; record < count; record++) {
      if (bad.has(record)) suspicion = Math.min(most, suspicion + 1);
      else if (!dropped.has(record)) suspicion = Math.max(0, suspicion - this.goodWeight);
      if (suspicion === 0) clearAt = record + 1;
    }
    return { suspicion, clearAt };
  }

  private hold(run: HeldRun, piece: Piece, verdicts: Verdicts): void {
    const { spans, provenance } = piece;
    run.suspicion = this.weigh(verdicts, spans.count, run.suspicion).suspicion;
    run.rejected += verdicts.rejected.length;
    run.time = this.timeOf(piece) ?? run.time;
    run.add(piece, this.total(({ bytes }) => bytes) < MAX_HELD_BYTES);
    const latest = verdicts.rejected.at(-1);
    if (!latest) return;
    const place = locationOf(provenance, spans.offsets[latest.record], spans.places[latest.record]);
    this.latestReason = `${describePlace(place)}: ${latest.message}`;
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

  /** Lets go of the runs that have turned out to be junk or strays, and decides whether the rest stop learning. */
  private *review(): Iterable<Piece> {
    const isFlood = this.strays + this.total((run) => run.rejected) >= FLOOD_RECORDS;
    const isStray = !isFlood && performance.now() - this.lastBadAt >= QUIET_MS;
    const hasWaited = (run: HeldRun): boolean => performance.now() - run.startedAt >= WAIT_MS;
    for (const [partition, run] of this.held) {
      // Good records in another partition count only if they are later, since a backlog is not read evenly.
      const isOver = (run.time ?? Infinity) + TIME_MARGIN_MS < this.latestGoodTime;
      if (!isOver && !isStray && !this.isSkipOrdered) continue;
      if (!isOver) this.strays += run.rejected;
      this.release(partition, run);
    }
    if (this.isSkipOrdered) this.strays = 0;
    this.isSkipOrdered = false;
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
    else this.log.info('Learning goes on past the rejected records');
  }

  private total(read: (run: HeldRun) => number): number {
    let sum = 0;
    for (const run of this.held.values()) sum += read(run);
    return sum;
  }
}
