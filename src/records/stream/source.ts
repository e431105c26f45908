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

/** Consecutive records of one partition. A piece is valid only until the next one is requested. */
export interface Piece {
  partition: string;
  provenance: Provenance;
  /** The pass over the data, counted from 0. */
  epoch: number;
  layout: Layout;
  bytes: Uint8Array;
  spans: Spans;
  /** The Kafka keys by offset, if they were requested. */
  keys?: Map<number, Buffer>;
  /** The Kafka timestamps by offset, if they were requested. */
  times?: Map<number, number>;
  labels?: Records['labels'];
  labelValues?: Records['labelValues'];
  early?: Records['early'];
  /** Each piece starts where the previous piece of its partition ended, even if the offsets have gaps. */
  start: Position;
  end: Position;
}

/** Returns a record's position. In a file the offset is enough, and `place` is only a line number. */
export const positionOf = (provenance: Provenance, offset: number, place: number): Position =>
  position(offset, 'topic' in provenance ? place : 0);

export type RecordLocation = Provenance & { offset: number; line?: number; row?: number };

export const locationOf = (provenance: Provenance, offset: number, place: number): RecordLocation =>
  'topic' in provenance ? { ...provenance, offset, row: place } : { ...provenance, offset, line: place };

export function describeLocation(at: RecordLocation): string {
  if ('file' in at) return `${at.file}, line ${at.line}`;
  const record = `topic ${at.topic}, partition ${at.partition}, offset ${at.offset}`;
  return at.row ? `${record}, row ${at.row + 1}` : record;
}

export interface BadRecord {
  at: RecordLocation;
  reason: Reason;
  message: string;
  bytes: Uint8Array;
}

/** The first records, for inference. */
export interface Sample {
  /** Detects the records' layout, and throws if it is unclear. */
  read(): Records;
  /** Whether the source is live and had no more records yet. */
  isPartial: boolean;
  /** Whether no other sample will follow. */
  isLast: boolean;
  /** For a topic, the number of records in this sample plus those that sampling has moved past. */
  seen?: number;
  /**
   * Set if these records precede a stream of another layout. `layout` is absent while that stream is empty. `lacks` names
   * columns of these records that the stream does not have.
   */
  feed?: { layout: Layout | undefined; lacks: string[] };
  /** The columns that come from the names of a file's folders, such as `day` in `day=2024-03-01`. */
  folderColumns?: string[];
  /** The mean size of a record in its file, if the file states how many it has. */
  bytesPerRecord?: number;
  /** If the records' labels are placeholders for amounts, labels like the real ones, for scaling the model. */
  typicalLabels?: number[];
  /** Set for a later part of the previous sample. If it is unusable too, that is not reported again. */
  isRetry?: boolean;
}

export interface ReadOptions {
  spec: ModelSpec;
  /**
   * Registers partitions with the shards, and returns where to resume each. A topic passes `compare` to handle
   * elections.
   */
  resume(partitions: Partition[], compare?: CompareLogs): Promise<Position[]>;
  /** Returns the partitions that the shards know. It is absent if the shards' state does not outlast this run. */
  stored?(): Promise<Partition[]>;
  /** Counts records that the source leaves out of its pieces on purpose. */
  countFiltered?(records: number): void;
  /** Rejects data that is too damaged to reach a parser. It resolves once the dead letter is durable. */
  reject(bad: BadRecord): Promise<void>;
  /** A topic's partition is not fetched while this returns true. Other partitions are unaffected. */
  isPaused?(partition: string): boolean;
  /** A source that holds records back, as a join does, passes each piece here when it arrives. */
  onArrival?(piece: Piece): Promise<void>;
  /** Ends the reading without an error. */
  signal: AbortSignal;
}

/** The rows of one epoch, divided into one share for each worker. */
export interface WorkerShares {
  epoch: number;
  shares: AsyncIterable<Piece>[];
}

export interface Watermarks {
  applied: number;
  /** The offset up to which every shard has a checkpoint. */
  safe: number;
}

/** What a consumer group's commits reveal about an earlier model of this pipeline, for rebuilding a lost model. */
export interface EarlierProgress {
  /** The examples that the earlier model had learned, or 0 if there was none. */
  examples: number;
  /** Whether `examples` was estimated from offsets, because the commits hold no count. */
  isEstimate: boolean;
  /** Where each partition ends now. */
  ends: { partition: string; offset: number }[];
  /** Whether a new model reads every record that the topic has ever held. */
  isReplayable: boolean;
}

/** A stream of records, such as a topic or a set of files. */
export interface Source {
  /** Whether the source ends by itself. */
  readonly isFinite: boolean;
  /** Whether records arrive in real time, so that a partial batch must be sent after the linger time. */
  readonly isLive: boolean;
  /** Whether records are delivered some time after they arrive. Such a source calls `ReadOptions.onArrival`. */
  readonly holdsRecordsBack?: boolean;
  /** Whether the records have no header, so that their layout must be stored in the spec's `feed`. */
  readonly needsStoredLayout?: boolean;
  /** Called by a run that will learn from the source, but not by a command that only inspects it. */
  start?(): void;
  /** Yields successively larger or later samples, without consuming any records. */
  samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample>;
  /** Takes the spec from the first sample. It returns true if that sample was unrepresentative, and the next is better. */
  resample?(spec: ModelSpec, signal: AbortSignal): Promise<boolean>;
  /** Reads from the positions that the shards have stored. It is called again after an interruption. */
  read(reading: ReadOptions): AsyncIterable<Piece>;
  /** While a stream is reading the files that precede it, reads each of them whole, whatever has been learned. */
  readBackfill?(signal: AbortSignal): Iterable<AsyncIterable<Piece>>;
  /** Replaces `read` if the source divides its rows among the workers. */
  shares?(reading: ReadOptions): AsyncIterable<WorkerShares>;
  /** Returns a record's original location, if the pieces' provenance differs from it. */
  trace?(at: RecordLocation): Promise<RecordLocation>;
  /** If a partition holds shuffled rows, returns how many. The place of each is then its number in the input. */
  shuffledRows?(partition: string): number | undefined;
  /** Returns every partition, with its origin at the start, at the end, or at a time in epoch milliseconds. */
  locate(to: 'start' | 'end' | number): Promise<Partition[]>;
  /** Returns the partitions that `read` would register beside the stored ones, if they differ from those of `locate`. */
  locateAmong?(stored: Partition[]): Promise<Partition[]>;
  /**
   * Returns the partitions that have more records to deliver without waiting for a producer. Only a source that reads
   * several partitions side by side has this.
   */
  partitionsWithBacklog?(): string[];
  /** Returns the partitions whose watermarks `acknowledge` should receive. */
  followed?(): string[];
  /** Receives the watermarks. `examples` is the model's count, which `earlierProgress` returns to a later process. */
  acknowledge?(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void>;
  earlierProgress?(signal: AbortSignal): Promise<EarlierProgress | undefined>;
  /** Returns the problems that currently prevent reading. */
  problems?(): Problem[];
  /** Carries out `freshet skip` for records that block reading. It returns a reply, or undefined if there are none. */
  skip?(): string | undefined;
  /** Returns each partition's lag, omitting those whose lag is unknown. */
  lag?(): { topic: string; partition: number; records: number }[];
  /** Records that retention removed before they were read. */
  readonly skipped?: number;
  /** An estimate of the number of records, if there is one. The same data always gives the same estimate. */
  readonly expectedRecords?: number;
  /** Estimates how many rows of a stream are still unread. */
  backlog?(): number;
  /** Returns the source's timestamp for a recently read record, in epoch milliseconds. */
  timeAt?(partition: string, offset: number): number | undefined;
  /** Returns the fraction of the source that has been read, if that is known. */
  progress?(): number | undefined;
  close(): Promise<void>;
}

/** Copies a piece's records from `first` up to `end`, so that they outlast the piece. */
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
