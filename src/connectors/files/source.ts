import { failure, usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { ModelSpec } from '../../records/spec.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import { END_OF_PARTITION } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Sample } from '../../records/stream/source.js';
import { digestOfAll, fingerprintIn, fingerprintOf } from './file-content.js';
import { anonymousPart, listFiles, matchParts, originAt, partitionInEpoch, wholeFiles } from './file-list.js';
import { FileReader, type InputFile, type InputPart } from './file-reader.js';

/** Sending digests takes a call to every shard, so the digests of small files are batched. */
const SEND_DIGESTS_EVERY_MS = 1000;

export type PartOptions = Parameters<FileReader['read']>[1];

/** Reads files, globs and standard input. It plans which parts to read, and `FileReader` reads each part. */
export class FileSource implements FileSet {
  readonly isFinite = true;
  readonly isLive: boolean;
  expectedRecords: number | undefined;
  private bytesRead = 0;
  protected readonly reader: FileReader;
  /** The parts to read in each epoch, once `plan` has run. */
  protected parts: InputPart[] | undefined;
  private aliases: Partition[] = [];
  /** Partitions whose files have been read to the end, and whose digests the shards are missing. */
  private unsentDigests: Partition[] = [];

  protected constructor(
    protected readonly files: InputFile[],
    protected readonly options: FileOptions,
  ) {
    this.reader = new FileReader(options, (partition) => this.unsentDigests.push(partition));
    this.isLive = files.some(({ size }) => size === undefined);
    if (this.isLive && options.epochs > 1)
      throw usageError('A pipe cannot be read more than once. Save it to a file, or use one epoch.');
  }

  static async open(patterns: string[], options: FileOptions): Promise<FileSource> {
    return new FileSource(await listFiles(patterns), options);
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    for (const file of this.files) {
      const sample = await this.reader.sample(file, spec, signal, this.files);
      if (sample === 'empty') continue;
      if (sample) yield sample;
      return;
    }
    const name = this.files.length === 1 ? this.files[0].name : 'The data';
    throw failure(`${name} has no rows. Check the export that made it.`);
  }

  /** Estimates `expectedRecords` from the first records. Errors are ignored here, because reading reports them later. */
  async estimate(): Promise<this> {
    if (this.isLive) return this;
    // gzip usually compresses text to about a quarter of its size.
    const bytes = this.files.reduce((sum, { path, size = 0 }) => sum + size * (path.endsWith('.gz') ? 4 : 1), 0);
    try {
      for await (const sample of this.samples(undefined, new AbortController().signal)) {
        const { starts, ends, count } = sample.read();
        this.expectedRecords = count > 0 ? (bytes * count) / (ends[count - 1] - starts[0] + 1) : 0;
        if (sample.bytesPerRecord) this.expectedRecords = bytes / sample.bytesPerRecord;
      }
    } catch {
      this.expectedRecords = 0;
    }
    return this;
  }

  /**
   * Decides what to read. Given a state's partitions, it matches the files to them by content, and leaves out any file
   * that duplicates another in this run.
   */
  async plan(stored?: Partition[]): Promise<void> {
    this.unsentDigests = [];
    if (!stored) {
      this.parts = await wholeFiles(this.files);
      this.aliases = [];
      return;
    }
    const { parts, aliases } = await matchParts(this.files, stored, (path, size) =>
      this.reader.decompress({ path, name: path, size }, { maxBytes: size }),
    );
    this.parts = parts;
    this.aliases = aliases;
    const read = new Set(parts.map(({ file }) => file));
    for (const { name } of this.files.filter((file) => !read.has(file)))
      this.reader.logOnce('info', `${name} holds the same rows as another of the files, and is skipped`);
  }

  /** Returns the partition of each planned part, in order. */
  partitionsOf(epoch: number): Partition[] {
    return (this.parts as InputPart[]).map((part) => partitionInEpoch(part, epoch));
  }

  /** Returns the planned partitions that have no rows of their own, and only point to other partitions. */
  aliasPartitions(): Partition[] {
    return this.aliases;
  }

  /** Returns the name of a planned file that has grown since the state recorded it, if there is one. */
  grownFile(): string | undefined {
    return this.parts?.find(({ end, partition }) => end !== undefined || partition.content?.original)?.file.name;
  }

  /** Reads each file whole, and returns a digest of its decompressed bytes. */
  async digests(): Promise<string[]> {
    const digests: string[] = [];
    for (const file of this.files) digests.push(await digestOfAll(this.reader.decompress(file, {})));
    return digests;
  }

  private everyPartition(): Partition[] {
    return Array.from({ length: this.options.epochs }, (_, epoch) => this.partitionsOf(epoch)).flat();
  }

  async identityBeforeGrowth(file: Partition, earlierIdentity: string): Promise<string | undefined> {
    const before = fingerprintIn(earlierIdentity);
    if (!before || before.size >= (fingerprintIn(file.identity)?.size ?? 0)) return undefined;
    return (await fingerprintOf(file.name, before.size)) === before.fingerprint ? before.fingerprint : undefined;
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    await this.plan();
    const origin = originAt(to);
    return this.everyPartition().map((partition) => ({ ...partition, origin }));
  }

  async locateAmong(stored: Partition[]): Promise<Partition[]> {
    await this.plan(stored);
    return this.everyPartition();
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    await this.plan(await reading.stored?.());
    yield* this.readPlan(reading);
  }

  async *readPlan(reading: ReadOptions): AsyncIterable<Piece> {
    const { spec, resume, signal } = reading;
    this.bytesRead = 0;
    const onRead = (count: number): void => {
      this.bytesRead += count;
    };
    let sentAt = -Infinity;
    const sendDigests = async (): Promise<void> => {
      await resume(this.unsentDigests.splice(0));
      sentAt = performance.now();
    };
    for (let epoch = 0; epoch < this.options.epochs; epoch++) {
      const positions = await resume([...this.partitionsOf(epoch), ...(epoch === 0 ? this.aliases : [])]);
      for (const [index, part] of (this.parts as InputPart[]).entries()) {
        if (signal.aborted) return;
        if (positions[index] >= END_OF_PARTITION) {
          this.skipLearned(part, epoch);
          continue;
        }
        const options = { epoch, spec, signal, onRead, resumeAt: positions[index] };
        for await (const piece of this.readPart(part, options, reading)) {
          if (this.unsentDigests.length > 0 && performance.now() - sentAt >= SEND_DIGESTS_EVERY_MS) await sendDigests();
          yield piece;
        }
      }
      if (this.unsentDigests.length > 0 && !signal.aborted) await sendDigests();
    }
  }

  protected readPart(part: InputPart, options: PartOptions, _reading: ReadOptions): AsyncIterable<Piece> {
    return this.reader.read(part, options);
  }

  protected skipLearned({ file, end }: InputPart, epoch: number): void {
    if (end === undefined) this.bytesRead += file.size ?? 0;
    const subject = end === undefined ? file.name : `The start of ${file.name}`;
    if (epoch === 0) this.reader.logOnce('info', `${subject} has been learned already, and is skipped`);
  }

  /** Yields the records of each file, or of each planned part, regardless of stored positions. */
  *readEach(signal: AbortSignal, spec?: ModelSpec): Iterable<AsyncIterable<Piece>> {
    const parts = this.parts ?? this.files.map(anonymousPart);
    for (const part of parts) yield this.reader.read(part, { epoch: 0, spec, signal });
  }

  async *readAll(signal: AbortSignal, spec?: ModelSpec): AsyncIterable<Piece> {
    for (const pieces of this.readEach(signal, spec)) yield* pieces;
  }

  progress(): number | undefined {
    if (this.isLive) return undefined;
    const totalBytes = this.options.epochs * this.files.reduce((sum, { size = 0 }) => sum + size, 0);
    return Math.min(1, this.bytesRead / (totalBytes || 1));
  }

  async close(): Promise<void> {}
}
