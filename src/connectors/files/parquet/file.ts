import { createHash } from 'node:crypto';
import { openForReading, type ReadableFile } from '../../../base/storage/files.js';
import { absolutePath } from '../../../base/storage/paths.js';
import { unlessAborted } from '../../../base/waiting.js';
import { foldName } from '../../../records/features/column-names.js';
import { Spans } from '../../../records/formats/framing.js';
import type { Layout, ModelSpec } from '../../../records/spec.js';
import type { FileOptions } from '../../../records/stream/file-set.js';
import { END_OF_PARTITION, position } from '../../../records/stream/ranges.js';
import type { Piece } from '../../../records/stream/source.js';
import { columnUses } from './column-uses.js';
import { type Field, fieldsOf } from './fields.js';
import { folderColumns } from './folder-columns.js';
import { type Footer, readFooter, readFooterBytes } from './footer.js';
import { readLines } from './lines.js';
import { errorInFile, Unsupported } from './problems.js';
import { selectFields } from './selection.js';
import type { ParquetLocation } from './signature.js';

/*
 * Reads a Parquet file as JSON records, so that a row has the features of the same record in JSON. A row's offset is its
 * index in the file, which does not depend on the columns that are read.
 */

/** All files share this object, so that one batch can hold rows from several. */
export const LAYOUT: Layout = { format: 'json' };
const FIRST_CONTENT_BYTES = 1 << 16;
const CONTENT_BYTES = 8 << 20;

export type Rows = Pick<Piece, 'layout' | 'bytes' | 'spans' | 'start' | 'end'>;

export interface RowOptions {
  spec: ModelSpec | undefined;
  /** The offsets of the first wanted row, and of the row after the last. */
  first: number;
  end?: number;
  /** Ends the reading without an error. */
  signal: AbortSignal;
  /** Receives the names of the top-level columns, those of the folders included. */
  onColumns?(names: string[]): void;
  /** Receives the bytes of the file that the latest rows stand for, whether they were read or skipped. */
  onRead?(bytes: number): void;
}

export class ParquetFile {
  readonly folders: Map<string, string>;

  constructor(
    private readonly location: ParquetLocation,
    private readonly options: FileOptions,
  ) {
    this.folders = folderColumns(absolutePath(location.path));
  }

  /** Yields consecutive pieces. The last one has no rows, and reaches to the end of the partition. */
  async *rows(options: RowOptions): AsyncIterable<Rows> {
    const pieces = this.whileOpen((file) => this.readRows(file, options))[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await unlessAborted(pieces.next(), options.signal);
        if (!next || next.done) return;
        yield next.value;
      }
    } finally {
      // Closing waits for the current read, and a stop must not.
      const closing = pieces.return?.().catch(() => {});
      if (!options.signal.aborted) await closing;
    }
  }

  /**
   * Yields the bytes by which a state recognises the file. They start with the folders' columns, since the same file in
   * another folder holds other records. The footer's hash follows, so that no file counts as another one that has grown.
   */
  content(): AsyncIterable<Uint8Array> {
    const { folders } = this;
    const { batchBytes } = this.options.input.limits;
    return this.whileOpen(async function* (file) {
      yield Buffer.from(JSON.stringify([...folders]));
      const footer = await readFooterBytes(file, batchBytes);
      yield createHash('sha256').update(footer).digest();
      // Most callers want only the start.
      yield await file.read(0, FIRST_CONTENT_BYTES);
      for (let at = FIRST_CONTENT_BYTES; at < file.size; at += CONTENT_BYTES) yield await file.read(at, CONTENT_BYTES);
    });
  }

  private async *whileOpen<Item>(read: (file: ReadableFile) => AsyncIterable<Item>): AsyncIterable<Item> {
    let file: ReadableFile | undefined;
    try {
      file = await openForReading(this.location.path, this.location.listed);
      yield* read(file);
    } catch (error) {
      throw errorInFile(this.location.name, error);
    } finally {
      await file?.close();
    }
  }

  /** Returns the fields to read, and the folders' columns as members of a JSON object. */
  private chooseColumns(footer: Footer, { spec, onColumns }: RowOptions): { fields: Field[]; constants: string[] } {
    const { fields, columnCount } = fieldsOf(footer.schema);
    if (footer.rowGroups.some(({ chunks }) => chunks.length !== columnCount))
      throw new Error('a row group does not have the columns of the schema');
    const names = fields.map(({ name }) => name);
    onColumns?.([...names, ...this.folders.keys()]);
    const stored = new Set(names.map(foldName));
    const added = [...this.folders].filter(([name]) => !stored.has(foldName(name)));
    return {
      fields: selectFields(fields, columnUses(spec, this.options), spec?.declared ?? this.options.input),
      constants: added.map(([name, json]) => `${JSON.stringify(name)}:${json}`),
    };
  }

  private async *readRows(file: ReadableFile, options: RowOptions): AsyncIterable<Rows> {
    const { spec, first, end = Infinity, onRead } = options;
    const { input, decodedFormat } = this.options;
    if (decodedFormat === 'avro' || decodedFormat === 'protobuf')
      throw new Unsupported(
        'is a Parquet file, which holds its own schema',
        'Leave out input.schema and input.registry',
      );
    const limits = { ...input.limits, recordBytes: (spec ?? input).limits.recordBytes };
    const footer = await readFooter(file, limits.batchBytes);
    const rowGroups = footer.rowGroups.filter(({ firstRow, rows }) => firstRow + rows > first && firstRow < end);
    const spans = new Spans();
    let start = position(first);
    let row = rowGroups[0]?.firstRow ?? footer.rows;
    const bytesPerRow = file.size / footer.rows;
    onRead?.(footer.rows > 0 ? row * bytesPerRow : file.size);
    if (rowGroups.length > 0) {
      const { fields, constants } = this.chooseColumns(footer, options);
      for await (const { bytes, ends } of readLines(file, rowGroups, fields, constants, limits)) {
        spans.count = 0;
        for (let line = 0; line < ends.length; line++, row++)
          if (row >= first && row < end) spans.add(line === 0 ? 0 : ends[line - 1] + 1, ends[line], row, row + 1);
        onRead?.(ends.length * bytesPerRow);
        if (spans.count === 0) continue;
        const next = position(Math.min(row, end));
        yield { layout: LAYOUT, bytes, spans, start, end: next };
        start = next;
      }
    }
    spans.count = 0;
    yield { layout: LAYOUT, bytes: new Uint8Array(0), spans, start, end: END_OF_PARTITION };
  }
}
