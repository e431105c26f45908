import { crc32 } from 'node:zlib';
import type { Encoding, PageHeader } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { decompressPage } from './codecs.js';
import { unsupportedEncoding } from './encodings.js';
import type { ColumnField } from './fields.js';
import type { Chunk } from './footer.js';
import { Unsupported } from './problems.js';
import type { ColumnBytes } from './read-plan.js';

/** A header is longer than this only if it holds the statistics of long values. */
const USUAL_HEADER_BYTES = 256;
const MAX_HEADER_BYTES = 16 << 20;
const NO_BYTES: Buffer = Buffer.alloc(0);

/** A decompressed page. The levels are empty if the column has none. */
export interface Page {
  isDictionary: boolean;
  entries: number;
  encoding: Encoding;
  repetitions: Buffer;
  definitions: Buffer;
  values: Buffer;
}

/** Reads the pages of one chunk. */
export class PageReader {
  private buffered = NO_BYTES;
  /** The bytes of the chunk that follow the buffered ones, and those of them that have been fetched. */
  private unreadBytes: number;
  private restOfSlice = NO_BYTES;

  constructor(
    private readonly bytes: ColumnBytes,
    private readonly chunk: Chunk,
    private readonly column: ColumnField,
    private readonly maxPageBytes: number,
  ) {
    this.unreadBytes = chunk.end - chunk.start;
  }

  /** Waits for the chunk's first bytes. */
  start(): Promise<void> {
    return this.buffer(1);
  }

  async next(): Promise<Page> {
    for (;;) {
      const header = await this.nextHeader();
      const { compressed_page_size: storedBytes, uncompressed_page_size: pageBytes } = header;
      if (!(storedBytes >= 0 && pageBytes >= 0) || storedBytes > this.buffered.length + this.unreadBytes)
        throw new Error('a page lies outside its column');
      const length = Math.max(storedBytes, pageBytes);
      if (length > this.maxPageBytes)
        throw new Unsupported(`has a page of ${length} bytes`, 'Raise input.limits.batchBytes, or write smaller pages');
      await this.buffer(storedBytes);
      const stored = this.take(storedBytes);
      if (header.crc !== undefined && crc32(stored) !== header.crc >>> 0) throw new Error('a page fails its checksum');
      if (header.type !== 'INDEX_PAGE') return this.unpack(header, stored);
    }
  }

  /** Moves past whatever follows the last value, so that the column's next chunk can be read. */
  async finish(): Promise<void> {
    this.unreadBytes -= this.restOfSlice.length;
    while (this.unreadBytes > 0) this.unreadBytes -= (await this.bytes.next()).length;
  }

  /** Buffers at least this many bytes, or all that the chunk has left. Only what spans two slices is copied. */
  private async buffer(length: number): Promise<void> {
    const parts = this.buffered.length > 0 ? [this.buffered] : [];
    for (let total = this.buffered.length; total < length && this.unreadBytes > 0; ) {
      const slice = this.restOfSlice.length > 0 ? this.restOfSlice : await this.bytes.next();
      const part = total === 0 ? slice : slice.subarray(0, length - total);
      this.restOfSlice = slice.subarray(part.length);
      parts.push(part);
      total += part.length;
      this.unreadBytes -= part.length;
    }
    this.buffered = parts.length === 1 ? parts[0] : Buffer.concat(parts);
  }

  private take(length: number): Buffer {
    const taken = this.buffered.subarray(0, length);
    this.buffered = this.buffered.subarray(length);
    return taken;
  }

  /** A header does not state its length, so one that does not parse is tried again with more bytes. */
  private async nextHeader(): Promise<PageHeader> {
    for (let wanted = USUAL_HEADER_BYTES; ; wanted = 2 * this.buffered.length) {
      await this.buffer(wanted);
      const { buffer, byteOffset, length } = this.buffered;
      const reader = { view: new DataView(buffer, byteOffset, length), offset: 0 };
      try {
        const header = parquetHeader(reader);
        this.take(reader.offset);
        return header;
      } catch (error) {
        if (this.unreadBytes === 0 || length >= MAX_HEADER_BYTES)
          throw new Error('a page has no valid header', { cause: error });
      }
    }
  }

  private unpack(header: PageHeader, stored: Buffer): Page {
    const { codec } = this.chunk;
    const { uncompressed_page_size: pageBytes, data_page_header: v1, data_page_header_v2: v2 } = header;
    if (header.type === 'DATA_PAGE_V2' && v2) {
      // In version 2, the levels come first and are never compressed.
      const { repetition_levels_byte_length: repetitionBytes, definition_levels_byte_length: definitionBytes } = v2;
      const levelBytes = repetitionBytes + definitionBytes;
      const valueCodec = v2.is_compressed ? codec : 'UNCOMPRESSED';
      return {
        isDictionary: false,
        entries: v2.num_values,
        encoding: v2.encoding,
        repetitions: stored.subarray(0, repetitionBytes),
        definitions: stored.subarray(repetitionBytes, levelBytes),
        values: decompressPage(valueCodec, stored.subarray(levelBytes), pageBytes - levelBytes),
      };
    }
    let rest = decompressPage(codec, stored, pageBytes);
    const takeLevels = (maxLevel: number, encoding: Encoding): Buffer => {
      if (maxLevel === 0) return NO_BYTES;
      if (encoding !== 'RLE') throw unsupportedEncoding(encoding);
      const end = 4 + rest.readUInt32LE(0);
      const levels = rest.subarray(4, end);
      rest = rest.subarray(end);
      return levels;
    };
    if (header.type === 'DATA_PAGE' && v1) {
      const repetitions = takeLevels(this.column.repetition, v1.repetition_level_encoding);
      const definitions = takeLevels(this.column.definition, v1.definition_level_encoding);
      const { num_values: entries, encoding } = v1;
      return { isDictionary: false, entries, encoding, repetitions, definitions, values: rest };
    }
    if (header.type !== 'DICTIONARY_PAGE' || !header.dictionary_page_header) throw new Error('a page has no type');
    const entries = header.dictionary_page_header.num_values;
    return {
      isDictionary: true,
      entries,
      encoding: 'PLAIN',
      repetitions: NO_BYTES,
      definitions: NO_BYTES,
      values: rest,
    };
  }
}
