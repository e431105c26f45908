import { isDeepStrictEqual } from 'node:util';
import { failure, quote, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { unlessAborted } from '../../base/waiting.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { declaredRole, foldName } from '../../records/features/columns.js';
import { type Detection, describeLayout, detect } from '../../records/formats/detect.js';
import { Framer, type Spans } from '../../records/formats/framing.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { isSparseFormat, type Layout, type ModelSpec } from '../../records/spec.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import { END_OF_PARTITION, position } from '../../records/stream/ranges.js';
import { copyRecords, type Piece, type ReadOptions, type Sample } from '../../records/stream/source.js';
import { type Chunks, type Peeked, peek, type ReadingOptions, readBytes } from './file-bytes.js';
import { Digest, digestOfAll, fingerprintIn, fingerprintOf } from './file-content.js';
import {
  type FilePart,
  inEpoch,
  type ListedFile,
  listFiles,
  originAt,
  partsAmong,
  unidentified,
  wholeFiles,
} from './file-list.js';
import { endsWithTotals, withoutTotals } from './totals-row.js';

interface InputFile extends ListedFile {
  peeked?: Promise<Peeked>;
  /** How it reads where no model says what to expect. Finding that out is a large part of a short run. */
  unaided?: Detection;
  isConsumed?: boolean;
}

type Part = FilePart<InputFile>;

/** Each note of a file's digest is a call to every shard, so those of small files are sent together. */
const NOTE_EVERY_MS = 1000;

/** Where the head that detection sees ends: after enough whole lines, wherever the chunks ended. */
function endOfHead(head: Buffer): number | undefined {
  let at = 0;
  for (let lines = 0; lines < SAMPLE_RECORDS + 100; lines++) {
    const next = head.indexOf(10, at) + 1;
    if (next === 0 || next > SAMPLE_BYTES) return head.length >= SAMPLE_BYTES ? at || SAMPLE_BYTES : undefined;
    at = next;
  }
  return at;
}

/** Leaves the records that start from one offset of their file up to another. */
function keepBetween(spans: Spans, first: number, end: number): void {
  while (spans.count > 0 && spans.offsets[spans.count - 1] >= end) spans.count--;
  let early = 0;
  while (early < spans.count && spans.offsets[early] < first) early++;
  spans.dropFirst(early);
}

/** Files, globs and standard input, each file with a layout of its own. */
export class FileSource implements FileSet {
  readonly isFinite = true;
  readonly isLive: boolean;
  expectedRecords: number | undefined;
  private bytesRead = 0;
  private readonly announced = new Set<string>();
  /** What is read in each epoch, once that has been worked out. */
  private parts: Part[] | undefined;
  private aliases: Partition[] = [];
  /** Partitions whose files have been read to their end, and whose digests the shards lack. */
  private unnoted: Partition[] = [];

  private constructor(
    private readonly files: InputFile[],
    private readonly options: FileOptions,
  ) {
    this.isLive = files.some(({ size }) => size === undefined);
    if (this.isLive && options.epochs > 1)
      throw usageError('A pipe cannot be read more than once. Save it to a file, or use one epoch.');
  }

  static async open(patterns: string[], options: FileOptions): Promise<FileSource> {
    return new FileSource(await listFiles(patterns), options);
  }

  private unpack(
    { path, name, size }: Pick<InputFile, 'path' | 'name' | 'size'>,
    more: Partial<ReadingOptions>,
  ): Chunks {
    const { decodedFormat, input } = this.options;
    const isBinary = decodedFormat === 'avro' || decodedFormat === 'protobuf';
    return readBytes(path, name, size !== undefined, { isBinary, limits: input.limits, ...more });
  }

  private openBytes(file: InputFile, { onRead, maxBytes }: Partial<ReadingOptions> = {}): Promise<Peeked> {
    const hasHead = (head: Buffer): boolean => endOfHead(head) !== undefined;
    if (file.size !== undefined) return peek(this.unpack(file, { onRead, maxBytes }), hasHead);
    file.peeked ??= peek(this.unpack(file, { onRead }), hasHead, 2000);
    return file.peeked;
  }

  private detect({ head, isPartial }: Peeked, file: InputFile, spec: ModelSpec | undefined): Detection {
    const { input, decodedFormat: format } = this.options;
    if (format) return { layout: { format }, framing: { kind: format === 'module' ? 'lines' : 'prefixed' }, skip: 0 };
    if (file.unaided && (!spec || isDeepStrictEqual(spec.layout, JSON.parse(JSON.stringify(file.unaided.layout)))))
      return file.unaided;
    const end = isPartial ? head.lastIndexOf(10) + 1 : endOfHead(head);
    // An Avro container file has been turned into JSON by now.
    const detection = detect(head.subarray(0, end), {
      input: input.format === 'avro' ? { ...input, format: 'json' } : input,
      spec,
      place: file.name,
    });
    if (!spec) file.unaided = detection;
    return detection;
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    for (const file of this.files) {
      const peeked = await unlessAborted(this.openBytes(file), signal);
      if (!peeked) return;
      if (file.size !== undefined) await peeked.close();
      const { layout, framing, skip } = this.detect(peeked, file, spec);
      const framer = new Framer(framing, this.options.input.limits.recordBytes);
      const end = framing.kind === 'lines' ? endOfHead(peeked.head) : Math.min(SAMPLE_BYTES, peeked.head.length);
      framer.push(peeked.head.subarray(0, end), peeked.isWhole && (end ?? peeked.head.length) === peeked.head.length);
      if (layout.columns && endsWithTotals({ bytes: framer.bytes.data, spans: framer.spans })) framer.spans.count--;
      const { count } = framer.spans;
      if (count <= skip && peeked.isWhole) continue;
      const records = copyRecords(
        { layout, bytes: framer.bytes.data, spans: framer.spans },
        Math.min(skip, count),
        Math.min(count, skip + SAMPLE_RECORDS),
      );
      yield { read: () => records, isPartial: peeked.isPartial, isLast: true };
      return;
    }
    throw failure(
      `${this.files.length === 1 ? this.files[0].name : 'The data'} has no rows. Check the export that made it.`,
    );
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
      this.unpack({ path, name: path, size }, { maxBytes: size }),
    );
    this.parts = parts;
    this.aliases = aliases;
    const read = new Set(parts.map(({ file }) => file));
    for (const { name } of this.files.filter((file) => !read.has(file)))
      this.announce('info', `${name} holds the same rows as another of the files, and is skipped`);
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
    for (const file of this.files) digests.push(await digestOfAll(this.unpack(file, {})));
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
        for await (const piece of this.readPart(part, epoch, spec, signal, onRead)) {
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
    if (epoch === 0) this.announce('info', `${what} has been learned already, and is skipped`);
  }

  /** The records of each file, or of each part of the plan if there is one, with no shards to ask. */
  *readEach(signal: AbortSignal, spec?: ModelSpec): Iterable<AsyncIterable<Piece>> {
    const parts = this.parts ?? this.files.map(unidentified);
    for (const part of parts) yield this.readPart(part, 0, spec, signal);
  }

  /** Every record once. */
  async *readAll(signal: AbortSignal, spec?: ModelSpec): AsyncIterable<Piece> {
    for (const pieces of this.readEach(signal, spec)) yield* pieces;
  }

  private readPart(...request: Parameters<FileSource['readRecords']>): AsyncIterable<Piece> {
    const [{ file }] = request;
    return withoutTotals(this.readRecords(...request), () =>
      this.announce('warn', `The last row of ${file.name} looks like totals, and is skipped`),
    );
  }

  /** Always from the start, since the header and the line numbers are there; the batcher drops what the shards hold. */
  private async *readRecords(
    part: Part,
    epoch: number,
    spec: ModelSpec | undefined,
    signal: AbortSignal,
    onRead?: ReadingOptions['onRead'],
  ): AsyncIterable<Piece> {
    const { file } = part;
    const { name: partition, origin } = inEpoch(part, epoch);
    const { content } = part.partition;
    const digest = content && !content.digest && part.end === undefined ? new Digest() : undefined;
    if (file.isConsumed)
      throw failure(
        `A shard was lost, and ${file.name} cannot be read again. Save it to a file to train with recovery.`,
      );
    file.isConsumed = file.size === undefined;
    // A state knows the file at this size. What is added meanwhile is left for the next run.
    const peeked = await unlessAborted(this.openBytes(file, { onRead, maxBytes: content && file.size }), signal);
    if (!peeked) return;
    const chunks = peeked.chunks[Symbol.asyncIterator]();
    try {
      let { layout, framing, skip, titles = 0 } = this.detect(peeked, file, spec);
      if (titles > 0) this.announce('warn', `${file.name}: the first ${titles} rows read as a title, and are skipped`);
      if (spec && peeked.head.length > 0) this.compare(layout, spec, file.name, skip - titles);
      const framer = new Framer(framing, (spec ?? this.options.input).limits.recordBytes);
      for (let start = position(origin); start < END_OF_PARTITION; ) {
        const next = await unlessAborted(chunks.next(), signal);
        if (!next) return;
        if (!next.done) digest?.add(next.value);
        framer.push(next.value ?? new Uint8Array(0), next.done === true);
        if (next.done && framer.isUnfinished)
          throw failure(
            `${file.name} ends inside ${framing.kind === 'json' ? 'its JSON array' : 'a record'}, so it is cut off or damaged. Copy it again.`,
          );
        skip -= framer.spans.dropFirst(skip);
        if (next.done && content && digest) {
          content.digest = digest.text;
          this.unnoted.push(part.partition);
        }
        keepBetween(framer.spans, origin, part.end ?? Infinity);
        const isLast = next.done || framer.offset >= (part.end ?? Infinity);
        const end = isLast ? END_OF_PARTITION : position(framer.offset);
        if (end <= start) continue;
        yield {
          partition,
          provenance: { file: file.name },
          epoch,
          layout,
          bytes: framer.bytes.data,
          spans: framer.spans,
          start,
          end,
        };
        start = end;
      }
    } finally {
      // A pipe may be waiting for input that never comes, and closing it would wait too.
      if (file.size !== undefined) await peeked.close();
    }
  }

  private announce(level: keyof Log, message: string, identity = message): void {
    if (this.announced.has(identity) || this.announced.size >= 100) return;
    this.announced.add(identity);
    this.options.log[level](message);
  }

  /** Says how a file is read, and where that differs from what the model knows. */
  private compare(layout: Layout, spec: ModelSpec, name: string, skip: number): void {
    const shown = this.options.input.registry ? { ...layout, registered: [] } : layout;
    const how = describeLayout(shown) + (layout.columns ? (skip > 0 ? `, header in row ${skip}` : ', no header') : '');
    this.announce('info', `Reading ${name} as ${how}`, how);
    const mismatch = (problem: string): Error =>
      usageError(`${name} does not fit the model: ${problem}. Check the file, or set --format.`);
    if (isSparseFormat(layout.format) !== isSparseFormat(spec.layout.format)) {
      const problem = `it reads as ${layout.format}, and the model was learned from ${spec.layout.format}`;
      if (this.options.input.format === 'auto') throw mismatch(problem);
    }
    if (!layout.columns || isSparseFormat(spec.layout.format)) return;
    const present = new Set(layout.columns.map(foldName));
    const features = spec.columns.filter(
      ({ name: column, kind }) =>
        !['label', 'weight', 'id', 'ignored', undefined].includes(declaredRole(spec.declared, column) ?? kind),
    );
    const absent = features.filter((column) => !present.has(foldName(column.name))).map((column) => quote(column.name));
    if (absent.length > 0 && absent.length === features.length)
      throw mismatch(`it has none of the columns ${absent.slice(0, 10).join(', ')}`);
    if (absent.length > 0)
      this.announce(
        'warn',
        `${name} lacks the column ${absent.slice(0, 10).join(', ')}, which counts as missing in each row`,
        absent.join(),
      );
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
