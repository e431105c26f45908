import type { ColumnChunk, CompressionCodec, RowGroup, SchemaTree } from 'hyparquet';
import { parquetMetadata, parquetSchema } from 'hyparquet/src/metadata.js';
import type { ReadableFile } from '../../../base/storage/files.js';
import { Unsupported } from './problems.js';

/** A file ends with its footer's length and a magic number. */
const TRAILER_BYTES = 8;
const MAGIC_BYTES = 4;
/** One read of this size fetches most footers. */
const USUAL_FOOTER_BYTES = 1 << 17;

/** The pages of one column in one row group. */
export interface Chunk {
  start: number;
  end: number;
  codec: CompressionCodec;
  /** The number of values, including one for each null and each empty list. */
  entries: number;
  uncompressedBytes: number;
}

export interface RowGroupLayout {
  firstRow: number;
  rows: number;
  chunks: Chunk[];
}

export interface Footer {
  schema: SchemaTree;
  rows: number;
  /** Empty row groups are left out. */
  rowGroups: RowGroupLayout[];
}

const encrypted = (): Error =>
  new Unsupported('is an encrypted Parquet file, which cannot be read', 'Export it without encryption');

/** Returns the footer with the trailer that follows it. */
export async function readFooterBytes(file: ReadableFile, maxBytes: number): Promise<Buffer> {
  const tailBytes = Math.min(file.size, USUAL_FOOTER_BYTES);
  const tail = await file.read(file.size - tailBytes, tailBytes);
  const magic = tail.subarray(-MAGIC_BYTES).toString('latin1');
  if (magic === 'PARE') throw encrypted();
  if (magic !== 'PAR1' || tail.length < MAGIC_BYTES + TRAILER_BYTES) throw new Error('it does not end with a footer');
  const length = tail.readUInt32LE(tail.length - TRAILER_BYTES) + TRAILER_BYTES;
  if (length > file.size - MAGIC_BYTES) throw new Error('its footer is longer than the file');
  if (length > maxBytes) throw new Unsupported(`has a footer of ${length} bytes`, 'Raise input.limits.batchBytes');
  return length <= tail.length ? tail.subarray(-length) : file.read(file.size - length, length);
}

function chunkOf({ meta_data: metadata, file_path: otherFile }: ColumnChunk, dataEnd: number): Chunk {
  if (otherFile) throw new Unsupported('is only a summary of other Parquet files', 'Give those files');
  if (!metadata) throw new Error('its footer does not describe a column');
  const dataStart = Number(metadata.data_page_offset);
  // Some writers give an offset of 0 for a dictionary that does not exist.
  const start = Math.min(Number(metadata.dictionary_page_offset) || dataStart, dataStart);
  const end = start + Number(metadata.total_compressed_size);
  if (!(start >= MAGIC_BYTES && start < end && end <= dataEnd)) throw new Error('a column lies outside the file');
  return {
    start,
    end,
    codec: metadata.codec,
    entries: Number(metadata.num_values),
    uncompressedBytes: Number(metadata.total_uncompressed_size),
  };
}

const hasEncryptedColumn = ({ columns }: RowGroup): boolean => columns.some((column) => column.crypto_metadata);

export async function readFooter(file: ReadableFile, maxBytes: number): Promise<Footer> {
  const bytes = await readFooterBytes(file, maxBytes);
  const metadata = parquetMetadata(bytes, { geoparquet: false });
  if (metadata.row_groups.some(hasEncryptedColumn)) throw encrypted();
  const rowGroups: RowGroupLayout[] = [];
  let firstRow = 0;
  for (const { num_rows: rowCount, columns } of metadata.row_groups) {
    const rows = Number(rowCount);
    if (rows === 0) continue;
    const chunks = columns.map((column) => chunkOf(column, file.size - bytes.length));
    if (!(rows > 0) || chunks.some(({ entries }) => !(entries >= rows)))
      throw new Error('its footer miscounts a row group');
    rowGroups.push({ firstRow, rows, chunks });
    firstRow += rows;
  }
  if (firstRow !== Number(metadata.num_rows)) throw new Error('its row groups do not add up to its number of rows');
  return { schema: parquetSchema(metadata), rows: firstRow, rowGroups };
}
