import type { Piece } from '../../records/stream/source.js';
import type { RecordEvents } from './record-events.js';

/** A piece that waits for its history values, with the events that its records stand for. */
export interface Chunk {
  piece: Piece;
  events: RecordEvents;
  /** The time by which each record is merged. It is never NaN. */
  mergeTimes: Float64Array;
}

/** Consecutive records of one chunk, from `first` up to `end`. */
export interface ChunkPart {
  chunk: Chunk;
  first: number;
  end: number;
}

export interface MergedRecords {
  /** The parts of one partition are in its order. */
  parts: ChunkPart[];
  /** For each record in event time, the index of the part that it is the next record of. */
  order: number[];
}

export interface MergeLimits {
  minRecords: number;
  maxRecords: number;
  /** Beyond `minRecords`, no record after this time is taken. */
  maxTime: number;
  /** Whether more records of this queue are about to arrive. */
  hasBacklog(queue: string): boolean;
}

/** A partition is not fetched while this many of its bytes wait. */
const MAX_WAITING_BYTES = 2 << 20;
/** What a chunk costs beyond its records, so that many tiny chunks also fill a queue. */
const CHUNK_OVERHEAD_BYTES = 1 << 10;

const bytesOf = ({ piece }: Chunk): number => piece.bytes.length + CHUNK_OVERHEAD_BYTES;

class ChunkQueue {
  readonly chunks: Chunk[] = [];
  /** The next record of the oldest chunk. */
  next = 0;
  bytes = 0;
  /** The time of the next record. A chunk without records only moves a position, so it comes first. */
  time = Infinity;

  constructor(readonly name: string) {}

  add(chunk: Chunk): void {
    this.chunks.push(chunk);
    this.bytes += bytesOf(chunk);
    this.updateTime();
  }

  /** Moves past one record, or past a chunk that has none. */
  advance(): void {
    const chunk = this.chunks[0];
    this.next++;
    if (this.next >= chunk.events.count) {
      this.chunks.shift();
      this.bytes -= bytesOf(chunk);
      this.next = 0;
    }
    this.updateTime();
  }

  private updateTime(): void {
    const chunk = this.chunks[0];
    if (!chunk) this.time = Infinity;
    else this.time = chunk.events.count > 0 ? chunk.mergeTimes[this.next] : -Infinity;
  }
}

/** Merges queues of records by event time, and keeps the order within each. The caller decides how long to wait for one. */
export class TimeMerge {
  private readonly queues = new Map<string, ChunkQueue>();

  add(name: string, chunk: Chunk): void {
    const queue = this.queues.get(name) ?? new ChunkQueue(name);
    this.queues.set(name, queue);
    queue.add(chunk);
  }

  get isEmpty(): boolean {
    return this.queues.size === 0;
  }

  has(name: string): boolean {
    return this.queues.has(name);
  }

  isFull(name: string): boolean {
    return (this.queues.get(name)?.bytes ?? 0) >= MAX_WAITING_BYTES;
  }

  /** Returns the time of the next record, or Infinity if none waits. */
  nextTime(): number {
    return Math.min(...[...this.queues.values()].map(({ time }) => time));
  }

  /** Takes records in event time. It stops when a queue with a backlog runs empty, as its next record may be the earliest. */
  take({ minRecords, maxRecords, maxTime, hasBacklog }: MergeLimits): MergedRecords {
    const queues = [...this.queues.values()];
    /** The index of each queue's latest part. */
    const latestParts = queues.map(() => -1);
    const parts: ChunkPart[] = [];
    const order: number[] = [];
    while (order.length < maxRecords && !this.isEmpty) {
      const earliest = indexOfEarliest(queues);
      const queue = queues[earliest];
      if (queue.time > maxTime && order.length >= minRecords) break;
      const chunk = queue.chunks[0];
      if (latestParts[earliest] < 0 || parts[latestParts[earliest]].chunk !== chunk) {
        latestParts[earliest] = parts.length;
        parts.push({ chunk, first: queue.next, end: queue.next });
      }
      if (chunk.events.count > 0) {
        parts[latestParts[earliest]].end++;
        order.push(latestParts[earliest]);
      }
      queue.advance();
      if (queue.chunks.length > 0) continue;
      this.queues.delete(queue.name);
      if (hasBacklog(queue.name)) break;
    }
    return { parts, order };
  }
}

function indexOfEarliest(queues: ChunkQueue[]): number {
  let earliest = 0;
  for (let index = 1; index < queues.length; index++) if (queues[index].time < queues[earliest].time) earliest = index;
  return earliest;
}

/** A record is merged by the least of its own time and the times of this many records after it. */
const LOOKAHEAD = 3;
/** Clocks may differ by this much. A record that is dated further ahead has a wrong time. */
const CLOCK_SKEW_MS = 60_000;
/** If this many of a chunk's records, and most of them, are dated in the future, they are believed, as in a simulation. */
const MIN_FUTURE_RECORDS = 16;

export function latestPlausibleOf(times: Float64Array): number {
  const now = Date.now() + CLOCK_SKEW_MS;
  let ahead = 0;
  let dated = 0;
  for (const time of times) {
    if (time > now) ahead++;
    if (!Number.isNaN(time)) dated++;
  }
  return ahead >= MIN_FUTURE_RECORDS && ahead > dated / 2 ? Infinity : now;
}

/**
 * Returns the times to merge by. A record with a wrong clock would otherwise hold its partition back until all others
 * had reached its time. A record without a usable time goes with the records after it, or else at once.
 */
export function mergeTimesOf(times: Float64Array): Float64Array {
  const latest = latestPlausibleOf(times);
  const mergeTimes = new Float64Array(times.length);
  for (let record = 0; record < times.length; record++) {
    let least = Infinity;
    for (let next = record; next <= record + LOOKAHEAD && next < times.length; next++)
      if (times[next] <= latest && times[next] < least) least = times[next];
    mergeTimes[record] = least === Infinity ? -Infinity : least;
  }
  return mergeTimes;
}
