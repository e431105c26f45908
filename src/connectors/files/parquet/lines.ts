import type { ReadableFile } from '../../../base/storage/files.js';
import type { Limits } from '../../../records/settings.js';
import { ColumnReader } from './column-reader.js';
import { columnsOf, type Field } from './fields.js';
import type { Chunk, RowGroupLayout } from './footer.js';
import { CELL_BYTES, Kernel } from './kernel.js';
import { planReads } from './read-plan.js';
import { type Lines, RowWriter } from './row-writer.js';

/** Columns are decoded in steps of about this many bytes, so that their cells stay in the CPU's cache. */
const STEP_BYTES = 1 << 19;
const MAX_STEP_ROWS = 4096;

function rowsPerStep(chunks: Chunk[], rows: number): number {
  const bytes = chunks.reduce((sum, chunk) => sum + CELL_BYTES * chunk.entries + chunk.uncompressedBytes, 0);
  return Math.max(1, Math.min(MAX_STEP_ROWS, Math.floor((STEP_BYTES * rows) / bytes)));
}

/** Yields the rows of some row groups as lines of JSON. `constants` are members that every row ends with. */
export async function* readLines(
  file: ReadableFile,
  rowGroups: RowGroupLayout[],
  fields: Field[],
  constants: string[],
  { recordBytes, batchBytes }: Limits,
): AsyncIterable<Lines> {
  const columns = columnsOf(fields);
  const wanted = rowGroups.map(({ chunks }) => columns.map(({ index }) => chunks[index]));
  const bytes = planReads(file, wanted);
  const kernel = Kernel.acquire();
  try {
    const readers = columns.map((column, index) => new ColumnReader(kernel, column, bytes[index], batchBytes));
    const writer = new RowWriter(kernel, fields, constants, recordBytes);
    for (const [group, { rows }] of rowGroups.entries()) {
      const chunks = wanted[group];
      await Promise.all(readers.map((reader, index) => reader.startChunk(chunks[index])));
      const step = rowsPerStep(chunks, rows);
      for (let done = 0; done < rows; done += step) {
        const count = Math.min(step, rows - done);
        for (const reader of readers) await reader.readRows(count);
        yield* writer.write(readers, count);
      }
      if (!readers.every((reader) => reader.isAtEndOfChunk)) throw new Error('a column has more values than rows');
    }
  } finally {
    kernel.release();
  }
}
