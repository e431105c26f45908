import type { Problem } from '../../base/health.js';
import type { Spans } from '../formats/framing.js';
import type { Records } from '../parser.js';
import type { Reason } from '../rejection.js';
import type { Layout, ModelSpec } from '../spec.js';
import type { CompareLogs } from './elections.js';
import type { Partition } from './partition.js';
import { type Position, position } from './ranges.js';

/** Says where records come from, in messages and dead letters. */
export type Provenance = { file: string } | { topic: string; partition: number };

/** Consecutive records of one partition. It is valid only until the next piece is asked for. */
export interface Piece {
  partition: string;
  provenance: Provenance;
  /** From 0. */
  epoch: number;
  layout: Layout;
  bytes: Uint8Array;
  spans: Spans;
  /** Kafka's keys by offset, where they were asked for. */
  keys?: Map<number, Buffer>;
  /** Kafka's timestamps, likewise. */
  times?: Map<number, number>;
  labels?: Records['labels'];
  /** A partition's pieces tile it: each starts where the last ended, whatever lies between the records. */
  start: Position;
  end: Position;
}

/** A record's position. In a file its offset says it all, and `place` is only the line number. */
export const positionOf = (provenance: Provenance, offset: number, place: number): Position =>
  position(offset, 'topic' in provenance ? place : 0);

export type RecordLocation = Provenance & { offset: number; line?: number; row?: number };

export const locationOf = (provenance: Provenance, offset: number, place: number): RecordLocation =>
  'topic' in provenance ? { ...provenance, offset, row: place } : { ...provenance, offset, line: place };

export function describePlace(at: RecordLocation): string {
  if ('file' in at) return `${at.file}, line ${at.line}`;
  return `topic ${at.topic}, partition ${at.partition}, offset ${at.offset}${at.row ? `, row ${at.row + 1}` : ''}`;
}

export interface BadRecord {
  at: RecordLocation;
  reason: Reason;
  message: string;
  bytes: Uint8Array;
}

/** The first records, for inference. */
export interface Sample {
  /** Detects their layout, which can fail on records that make no sense. */
  read(): Records;
  /** Whether the source is live, and had no more just yet. */
  isPartial: boolean;
  /** Whether no other sample will follow. */
  isLast: boolean;
  /** Of a topic: the records in this sample, and those that the search has left behind. */
  seen?: number;
}

export interface ReadOptions {
  spec: ModelSpec;
  /** Registers partitions with the shards, and returns where to resume each. A topic says how to compare its leaders' logs. */
  resume(partitions: Partition[], compare?: CompareLogs): Promise<Position[]>;
  /** The partitions that the shards know. It is absent where they end with this run. */
  stored?(): Promise<Partition[]>;
  /** For damage that no reader can be given. It resolves once the dead letter is durable. */
  reject(bad: BadRecord): Promise<void>;
  /** While this holds, a topic's partition is not fetched. The others are. */
  isPaused?(partition: string): boolean;
  /** Ends the reading without an error. */
  signal: AbortSignal;
}

/** The rows of one epoch, as each worker is to have them. */
export interface Shares {
  epoch: number;
  shares: AsyncIterable<Piece>[];
}

export interface Watermarks {
  applied: number;
  safe: number;
}

/** What a topic's consumer group shows of an earlier model of this pipeline, and how far a new one can follow it. */
export interface EarlierProgress {
  /** The examples that the earlier model had learned, or 0 if there was none. */
  examples: number;
  /** Whether that count was worked out from offsets, since the commits carry none. */
  isEstimate: boolean;
  /** Where each partition ends now. */
  ends: { partition: string; offset: number }[];
  /** Whether a new model reads every record that the topic has ever held. */
  isReplayable: boolean;
}

export interface Source {
  /** Whether it ends by itself. */
  readonly isFinite: boolean;
  /** Whether records arrive in their own time, so that a batch must not wait for ever to fill. */
  readonly isLive: boolean;
  /** Whether its records have no header, so that the model must remember their layout. */
  readonly needsFeed?: boolean;
  /** Called by a run that will learn from it, and not by a command that only looks at it. */
  start?(): void;
  /** Ever larger or later samples. Taking them consumes nothing. */
  samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample>;
  /** Reads from where the shards say. After an interruption it is called again. */
  read(reading: ReadOptions): AsyncIterable<Piece>;
  /** Takes the place of `read` where the source divides its rows among the workers. */
  shares?(reading: ReadOptions): AsyncIterable<Shares>;
  /** Where a record really came from, if its pieces cannot say. */
  trace?(at: RecordLocation): RecordLocation;
  /** Every partition, with its origin at the start, the end or a time in epoch milliseconds. */
  locate(to: 'start' | 'end' | number): Promise<Partition[]>;
  /** The partitions that reading would claim in a state that has these, where they differ from those of `locate`. */
  locateAmong?(stored: Partition[]): Promise<Partition[]>;
  /** The partitions whose watermarks it wants to hear, and what it does with them. */
  followed?(): string[];
  /** `examples` is the model's count, which `earlierProgress` gives to a later process. */
  acknowledge?(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void>;
  earlierProgress?(signal: AbortSignal): Promise<EarlierProgress | undefined>;
  /** What keeps it from reading just now. */
  problems?(): Problem[];
  /** An operator's order to go on past the records that have stopped it. It says what it did, or nothing if none had. */
  skip?(): string | undefined;
  /** It leaves out a partition whose lag is not known. */
  lag?(): { topic: string; partition: number; records: number }[];
  /** Records that retention removed before they were read. */
  readonly skipped?: number;
  /** About how many records it holds, where that is known. For the same data it is always the same. */
  readonly expectedRecords?: number;
  /** About how many rows wait in a stream. */
  backlog?(): number;
  /** Its own time for a record that it has lately yielded, in epoch milliseconds. */
  timeAt?(partition: string, offset: number): number | undefined;
  /** The share that has been read, where that is known. */
  progress?(): number | undefined;
  close(): Promise<void>;
}

/** Copies the first records of a piece, so that they outlast it. */
export function copyRecords(
  { layout, bytes, spans }: Pick<Piece, 'layout' | 'bytes' | 'spans'>,
  first = 0,
  end = spans.count,
): Records {
  return {
    layout,
    bytes: new Uint8Array(bytes),
    count: end - first,
    starts: spans.starts.slice(first, end),
    ends: spans.ends.slice(first, end),
  };
}
