import { failure, usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { ModelSpec } from '../../records/spec.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import { END_OF_PARTITION } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Sample } from '../../records/stream/source.js';
import { digestOfAll, fingerprintIn, fingerprintOf } from './file-content.js';
import { inEpoch, listFiles, originAt, partsAmong, unidentified, wholeFiles } from './file-list.js';
import { FileReader, type InputFile, type Part } from './file-reader.js';

/** Each note of a file's digest is a call to every shard, so those of small files are sent together. */
const NOTE_EVERY_MS = 1000;

/** Files, globs and standard input, each file with a layout of its own. */
export class FileSource implements FileSet {
  readonly isFinite = true;
  readonly isLive: boolean;
  expectedRecords: number | undefined;
  private bytesRead = 0;
  private readonly reader: FileReader;
  /** What is read in each epoch, once that has been worked out. */
  private parts: Part[] | undefined;
  private aliases: Partition[] = [];
  /** Partitions whose files have been read to their end, and whose digests the shards lack. */
  private unnoted: Partition[] = [];

  private constructor(
    private readonly files: InputFile[],
    private readonly options: FileOptions,
  ) {
    this.reader = new FileReader(options, (partition) => this.unnoted.push(partition));
    this.isLive = files.some(({ size }) => size === undefined);
    if (this.isLive && options.epochs > 1)
      throw usageError('A pipe cannot be read more than once. Save it to a file, or use one epoch.');
  }

  static async open(patterns: string[], options: FileOptions): Promise<FileSource> {
    return new FileSource(await listFiles(patterns), options);
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    for (const file of this.files) {
      const sample = await this.reader.sample(file, spec, signal);
      if (sample === 'empty') continue;
      if (sample) yield sample;
      return;
    }
    const name = this.files.length === 1 ? this.files[0].name : 'The data';
    throw failure(`${name} has no rows. Check the export that made it.`);
  }

  /** Sets `expectedRecords` from the first ones. Whatever is wrong with them is reported when they are read. */
  async estimate(): Promise<this> {
    if (this.isLive) return this;
    // Text usually packs to about a quarter.
    const bytes = this.files.reduce((sum, { path, size = 0 }) => sum + size * (path.endsWith('.gz') ? 4 : 1), 0);
    try {
      for await (const sample of this.samples(undefined, new AbortController().signal)) {
        const { starts, ends, count } = sample.read();
        this.expectedRecords = count > 0 ? (bytes * count) / (ends[count - 1] - starts[0] + 1) : 0;
      }
    } catch {
      this.expectedRecords = 0;
    }
    return this;
  }

  /**
   * Works out what to read. Given the partitions of a state, it finds the files among them by their content, and leaves
   * out any that repeats another of this run.
   */
  async plan(stored?: Partition[]): Promise<void> {
    this.unnoted = [];
    if (!stored) {
      this.parts = await wholeFiles(this.files);
      this.aliases = [];
      return;
    }
    const { parts, aliases } = await partsAmong(this.files, stored, (path, size) =>
      this.reader.unpack({ path, name: path, size }, { maxBytes: size }),
    );
    this.parts = parts;
    this.aliases = aliases;
    const read = new Set(parts.map(({ file }) => file));
    for (const { name } of this.files.filter((file) => !read.has(file)))
      this.reader.logOnce('info', `${name} holds the same rows as another of the files, and is skipped`);
  }

  /** The partitions of the plan's parts, in their order. */
  partitionsOf(epoch: number): Partition[] {
    return (this.parts as Part[]).map((part) => inEpoch(part, epoch));
  }

  /** The partitions of the plan that hold no rows, and only point to others. */
  aliasPartitions(): Partition[] {
    return this.aliases;
  }

  /** The name of a file in the plan that has grown, if there is one. */
  grownFile(): string | undefined {
    return this.parts?.find(({ end, partition }) => end !== undefined || partition.content?.original)?.file.name;
  }

  /** Of each file's unpacked bytes, which it reads whole. */
  async digests(): Promise<string[]> {
    const digests: string[] = [];
    for (const file of this.files) digests.push(await digestOfAll(this.reader.unpack(file, {})));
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

  async *readPlan({ spec, resume, signal }: ReadOptions): AsyncIterable<Piece> {
    this.bytesRead = 0;
    const onRead = (count: number): void => {
      this.bytesRead += count;
    };
    let notedAt = -Infinity;
    const note = async (): Promise<void> => {
      await resume(this.unnoted.splice(0));
      notedAt = performance.now();
    };
    for (let epoch = 0; epoch < this.options.epochs; epoch++) {
      const positions = await resume([...this.partitionsOf(epoch), ...(epoch === 0 ? this.aliases : [])]);
      for (const [index, part] of (this.parts as Part[]).entries()) {
        if (signal.aborted) return;
        if (positions[index] >= END_OF_PARTITION) {
          this.passOver(part, epoch);
          continue;
        }
        for await (const piece of this.reader.read(part, { epoch, spec, signal, onRead })) {
          if (this.unnoted.length > 0 && performance.now() - notedAt >= NOTE_EVERY_MS) await note();
          yield piece;
        }
      }
      if (this.unnoted.length > 0 && !signal.aborted) await note();
    }
  }

  private passOver({ file, end }: Part, epoch: number): void {
    if (end === undefined) this.bytesRead += file.size ?? 0;
    const what = end === undefined ? file.name : `The start of ${file.name}`;
    if (epoch === 0) this.reader.logOnce('info', `${what} has been learned already, and is skipped`);
  }

  /** The records of each file, or of each part of the plan if there is one, with no shards to ask. */
  *readEach(signal: AbortSignal, spec?: ModelSpec): Iterable<AsyncIterable<Piece>> {
    const parts = this.parts ?? this.files.map(unidentified);
    for (const part of parts) yield this.reader.read(part, { epoch: 0, spec, signal });
  }

  /** Every record once. */
  async *readAll(signal: AbortSignal, spec?: ModelSpec): AsyncIterable<Piece> {
    for (const pieces of this.readEach(signal, spec)) yield* pieces;
  }

  progress(): number | undefined {
    if (this.isLive) return undefined;
    return Math.min(
      1,
      this.bytesRead / (this.options.epochs * this.files.reduce((sum, { size = 0 }) => sum + size, 0) || 1),
    );
  }

  async close(): Promise<void> {}
}
