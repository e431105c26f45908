import { isDeepStrictEqual } from 'node:util';
import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { unlessAborted } from '../../base/waiting.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { type Detection, describeLayout, detect } from '../../records/formats/detect.js';
import { Framer, type Spans } from '../../records/formats/framing.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import type { FileOptions } from '../../records/stream/file-set.js';
import { END_OF_PARTITION, offsetOf, type Position, position } from '../../records/stream/ranges.js';
import { copyRecords, type Piece, type Sample } from '../../records/stream/source.js';
import { type ByteChunks, type ByteOptions, type PeekedStream, peek, readBytes } from './file-bytes.js';
import { ContentDigest } from './file-content.js';
import { type FilePart, type ListedFile, partitionInEpoch } from './file-list.js';
import { absentColumns, columnsUnder, listColumns } from './model-fit.js';
import type { ParquetFile } from './parquet/file.js';
import { ParquetFinder } from './parquet/finder.js';
import { dropSummaryRows, withoutTotals } from './totals-row.js';

export interface InputFile extends ListedFile {
  peeked?: Promise<PeekedStream>;
  /** The layout as detected without a model. It is cached, because detection is a large part of a short run. */
  detection?: Detection;
  isConsumed?: boolean;
}

type FileLocation = Pick<InputFile, 'path' | 'name' | 'size' | 'listed'>;

export type InputPart = FilePart<InputFile>;

interface PartOptions {
  epoch: number;
  spec: ModelSpec | undefined;
  signal: AbortSignal;
  /** The rows before this position are not needed, and a file that can skip them does. */
  resumeAt?: Position;
  onRead?: ByteOptions['onRead'];
}

const MAX_LOGGED = 100;
/** A pause of this length in a pipe ends the head that detection sees. */
const PIPE_PAUSE_MS = 2000;

/**
 * Returns the length of the head that detection sees, which does not depend on chunk boundaries. It is undefined if
 * more bytes are needed.
 */
function endOfHead(head: Buffer): number | undefined {
  let end = 0;
  for (let lines = 0; lines < SAMPLE_RECORDS + 100; lines++) {
    const next = head.indexOf(10, end) + 1;
    if (next === 0 || next > SAMPLE_BYTES) return head.length >= SAMPLE_BYTES ? end || SAMPLE_BYTES : undefined;
    end = next;
  }
  return end;
}

/** Keeps only the records whose file offsets are from `first` up to `end`. */
function keepBetween(spans: Spans, first: number, end: number): void {
  while (spans.count > 0 && spans.offsets[spans.count - 1] >= end) spans.count--;
  let early = 0;
  while (early < spans.count && spans.offsets[early] < first) early++;
  spans.dropFirst(early);
}

/** Reads one file at a time: detects its layout, checks that layout against the model, and frames its records. */
export class FileReader {
  private readonly logged = new Set<string>();
  private readonly parquet: ParquetFinder;

  /** `onDigest` receives the partition of a file that has been read to its end, with the file's digest filled in. */
  constructor(
    private readonly options: FileOptions,
    private readonly onDigest: (partition: Partition) => void,
  ) {
    this.parquet = new ParquetFinder(options);
  }

  /** Yields the bytes that identify a file. For text, they are its decompressed content. */
  async *decompress(file: FileLocation, more: Partial<ByteOptions>): ByteChunks {
    const parquet = await this.parquet.find(file);
    yield* parquet?.content() ?? this.textOf(file, more);
  }

  private textOf({ path, name, size, listed }: FileLocation, more: Partial<ByteOptions>): ByteChunks {
    const { decodedFormat, input } = this.options;
    const isBinary = decodedFormat === 'avro' || decodedFormat === 'protobuf';
    return readBytes(path, name, size !== undefined, { isBinary, limits: input.limits, listed, ...more });
  }

  private openBytes(file: InputFile, { onRead, maxBytes }: Partial<ByteOptions> = {}): Promise<PeekedStream> {
    const hasHead = (head: Buffer): boolean => endOfHead(head) !== undefined;
    if (file.size !== undefined) return peek(this.textOf(file, { onRead, maxBytes }), hasHead);
    file.peeked ??= peek(this.textOf(file, { onRead }), hasHead, PIPE_PAUSE_MS);
    return file.peeked;
  }

  private detect({ head, isPartial }: PeekedStream, file: InputFile, spec: ModelSpec | undefined): Detection {
    const { input, decodedFormat: format } = this.options;
    if (format) return { layout: { format }, framing: { kind: format === 'module' ? 'lines' : 'prefixed' }, skip: 0 };
    if (file.detection && (!spec || isDeepStrictEqual(spec.layout, JSON.parse(JSON.stringify(file.detection.layout)))))
      return file.detection;
    const end = isPartial ? head.lastIndexOf(10) + 1 : endOfHead(head);
    // `readBytes` has already converted an Avro container file to JSON.
    const detection = detect(head.subarray(0, end), {
      input: input.format === 'avro' ? { ...input, format: 'json' } : input,
      spec,
      place: file.name,
    });
    if (!spec) file.detection = detection;
    return detection;
  }

  /** Returns a file's first records, or undefined if the signal aborts first. `list` holds all the source's files. */
  async sample(
    file: InputFile,
    spec: ModelSpec | undefined,
    signal: AbortSignal,
    list: InputFile[] = [],
  ): Promise<Sample | 'empty' | undefined> {
    const ofParquet = await unlessAborted(this.parquet.sample(file, list), signal);
    if (ofParquet || signal.aborted) return ofParquet;
    const peeked = await unlessAborted(this.openBytes(file), signal);
    if (!peeked) return undefined;
    if (file.size !== undefined) await peeked.close();
    const { layout, framing, skip } = this.detect(peeked, file, spec);
    const framer = new Framer(framing, this.options.input.limits.recordBytes);
    const end = framing.kind === 'lines' ? endOfHead(peeked.head) : Math.min(SAMPLE_BYTES, peeked.head.length);
    framer.push(peeked.head.subarray(0, end), peeked.isWhole && (end ?? peeked.head.length) === peeked.head.length);
    const rows = { layout, bytes: framer.bytes.data, spans: framer.spans };
    dropSummaryRows(rows, skip);
    const { count } = framer.spans;
    if (count === 0 && peeked.isWhole) return 'empty';
    const records = copyRecords(rows, 0, Math.min(count, SAMPLE_RECORDS));
    return { read: () => records, isPartial: peeked.isPartial, isLast: true };
  }

  async *read(part: InputPart, options: PartOptions): AsyncIterable<Piece> {
    const parquet = await unlessAborted(this.parquet.find(part.file), options.signal);
    if (options.signal.aborted) return;
    if (parquet) {
      yield* this.readParquet(parquet, part, options);
      return;
    }
    yield* withoutTotals(this.readRecords(part, options), (row, kind) =>
      this.logOnce('warn', `The ${row} row of ${part.file.name} looks like ${kind}, and is skipped`),
    );
  }

  private async *readParquet(parquet: ParquetFile, part: InputPart, options: PartOptions): AsyncIterable<Piece> {
    const { epoch, spec, signal, resumeAt = 0n, onRead } = options;
    const { name } = part.file;
    const { name: partition, origin } = partitionInEpoch(part, epoch);
    const onColumns = (topLevel: string[]): void => {
      if (!spec) return;
      this.logOnce('info', `Reading ${name} as Parquet`, 'Parquet');
      this.checkLayout({ format: 'json', columns: columnsUnder(topLevel, spec) }, spec, name);
    };
    const first = Math.max(origin, offsetOf(resumeAt));
    for await (const rows of parquet.rows({ spec, first, end: part.end, signal, onColumns, onRead }))
      yield { ...rows, partition, provenance: { file: name }, epoch };
  }

  /** Starts at the first byte, for the header and the line numbers. The batcher drops rows that are already learned. */
  private async *readRecords(part: InputPart, { epoch, spec, signal, onRead }: PartOptions): AsyncIterable<Piece> {
    const { file } = part;
    const { name: partition, origin } = partitionInEpoch(part, epoch);
    const { content } = part.partition;
    const digest = content && !content.digest && part.end === undefined ? new ContentDigest() : undefined;
    if (file.isConsumed)
      throw failure(
        `A shard was lost, and ${file.name} cannot be read again. Save it to a file to train with recovery.`,
      );
    file.isConsumed = file.size === undefined;
    // The state records the file at this size, so rows that are appended meanwhile are left for the next run.
    const peeked = await unlessAborted(this.openBytes(file, { onRead, maxBytes: content && file.size }), signal);
    if (!peeked) return;
    const chunks = peeked.chunks[Symbol.asyncIterator]();
    try {
      let { layout, framing, skip, titles = 0 } = this.detect(peeked, file, spec);
      if (titles > 0) this.logOnce('warn', `${file.name}: the first ${titles} rows read as a title, and are skipped`);
      if (spec && peeked.head.length > 0) {
        this.logLayout(layout, file.name, skip - titles);
        this.checkLayout(layout, spec, file.name);
      }
      const framer = new Framer(framing, (spec ?? this.options.input).limits.recordBytes);
      for (let start = position(origin); start < END_OF_PARTITION; ) {
        const next = await unlessAborted(chunks.next(), signal);
        if (!next) return;
        if (!next.done) digest?.add(next.value);
        framer.push(next.value ?? new Uint8Array(0), next.done === true);
        if (next.done && framer.isUnfinished) {
          const unfinished = framing.kind === 'json' ? 'its JSON array' : 'a record';
          throw failure(`${file.name} ends inside ${unfinished}, so it is cut off or damaged. Copy it again.`);
        }
        skip -= framer.spans.dropFirst(skip);
        if (next.done && content && digest) {
          content.digest = digest.text;
          this.onDigest(part.partition);
        }
        keepBetween(framer.spans, origin, part.end ?? Infinity);
        const isLast = next.done || framer.offset >= (part.end ?? Infinity);
        const end = isLast ? END_OF_PARTITION : position(framer.offset);
        if (end <= start) continue;
        const { bytes, spans } = framer;
        yield { partition, provenance: { file: file.name }, epoch, layout, bytes: bytes.data, spans, start, end };
        start = end;
      }
    } finally {
      // A pipe may be waiting for input that never comes, and closing it would wait too.
      if (file.size !== undefined) await peeked.close();
    }
  }

  /** Logs one line for each key, because epochs, replays and similar files would repeat it. */
  logOnce(level: keyof Log, message: string, key = message): void {
    if (this.logged.has(key) || this.logged.size >= MAX_LOGGED) return;
    this.logged.add(key);
    this.options.log[level](message);
  }

  private logLayout(layout: Layout, name: string, headerRow: number): void {
    let description = describeLayout(this.options.input.registry ? { ...layout, registered: [] } : layout);
    if (layout.columns) description += headerRow > 0 ? `, header in row ${headerRow}` : ', no header';
    this.logOnce('info', `Reading ${name} as ${description}`, description);
  }

  /** Refuses a file that has nothing in common with the model, and warns if only some columns are missing. */
  private checkLayout(layout: Layout, spec: ModelSpec, name: string): void {
    const absent = absentColumns(layout, spec, name, this.options.input);
    if (absent.length === 0) return;
    const message = `${name} lacks the column ${listColumns(absent)}, which counts as missing in each row`;
    this.logOnce('warn', message, absent.join());
  }
}
