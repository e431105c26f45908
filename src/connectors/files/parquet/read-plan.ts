import type { ReadableFile } from '../../../base/storage/files.js';
import type { Chunk } from './footer.js';

/*
 * Plans the reads of a file. Each may be a request to an object store, so small neighbouring chunks share one. A large
 * row group is read a part of each column at a time, so that memory does not depend on its size.
 */

/** About this many bytes are being decoded at a time, and as many are read ahead. */
const BYTES_IN_USE = 8 << 20;
const MIN_READ_BYTES = 1 << 18;
/** Reading this many unwanted bytes costs less than another read. */
const MAX_GAP_BYTES = 1 << 15;

/** One read, which starts when its bytes are first wanted. */
class Read {
  private bytes: Promise<Buffer> | undefined;

  constructor(
    private readonly file: ReadableFile,
    readonly start: number,
    public end: number,
  ) {}

  begin(): Promise<Buffer> {
    if (!this.bytes) {
      this.bytes = this.file.read(this.start, this.end - this.start);
      // The error reaches whoever awaits the bytes, and nobody may await those that were read ahead.
      this.bytes.catch(() => {});
    }
    return this.bytes;
  }
}

interface Slice {
  read: Read;
  start: number;
  end: number;
}

/** The bytes of one column, over all the row groups, as slices that each lie within one chunk. */
export class ColumnBytes {
  /** The next slice is last, so that taking a slice frees its memory. */
  private readonly slices: Slice[];
  private hasStarted = false;

  constructor(slices: Slice[]) {
    this.slices = slices.toReversed();
  }

  async next(): Promise<Buffer> {
    const { read, start, end } = this.slices.pop() as Slice;
    const reading = read.begin();
    // Many readers want only the first rows, so reading ahead starts with the second slice.
    if (this.hasStarted) void this.slices.at(-1)?.read.begin();
    this.hasStarted = true;
    const bytes = await reading;
    if (bytes.length < read.end - read.start) throw new Error('it became shorter while it was read');
    return bytes.subarray(start - read.start, end - read.start);
  }
}

/** `rowGroups` holds the wanted chunks of each row group. The result has an item for each wanted column. */
export function planReads(file: ReadableFile, rowGroups: Chunk[][]): ColumnBytes[] {
  const columns = (rowGroups[0] ?? []).map((): Slice[] => []);
  let shared: Read | undefined;

  function readOfWhole({ start, end }: Chunk): Read {
    const isNear = shared && start >= shared.end && start - shared.end <= MAX_GAP_BYTES;
    if (shared && isNear && end - shared.start <= BYTES_IN_USE / 2) shared.end = end;
    else shared = new Read(file, start, end);
    return shared;
  }

  for (const chunks of rowGroups) {
    const totalBytes = chunks.reduce((sum, { start, end }) => sum + end - start, 0);
    for (const [column, chunk] of chunks.entries()) {
      const length = chunk.end - chunk.start;
      const readBytes = Math.max(MIN_READ_BYTES, Math.ceil((length * BYTES_IN_USE) / totalBytes));
      for (let start = chunk.start; start < chunk.end; start += readBytes) {
        const end = Math.min(chunk.end, start + readBytes);
        const read = length <= readBytes ? readOfWhole(chunk) : new Read(file, start, end);
        columns[column].push({ read, start, end });
      }
    }
  }
  return columns.map((slices) => new ColumnBytes(slices));
}
