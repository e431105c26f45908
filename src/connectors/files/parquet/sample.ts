import { Spans } from '../../../records/formats/framing.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../../records/formats/sample-size.js';
import { copyRecords, type Sample } from '../../../records/stream/source.js';
import { LAYOUT, type ParquetFile } from './file.js';

/** Returns the first rows of some files, with all their columns. It is 'empty' if the first file is. */
export async function sampleOf(files: AsyncIterable<ParquetFile>): Promise<Sample | 'empty'> {
  const { signal } = new AbortController();
  const parts: Buffer[] = [];
  const spans = new Spans();
  const folderColumns = new Set<string>();
  let length = 0;
  let rowsRead = 0;
  let bytesInFiles = 0;
  const onRead = (bytes: number): void => {
    bytesInFiles += bytes;
  };
  const isFull = (): boolean => spans.count === SAMPLE_RECORDS || length >= SAMPLE_BYTES;
  for await (const file of files) {
    for (const name of file.folders.keys()) folderColumns.add(name);
    for await (const piece of file.rows({ spec: undefined, first: 0, signal, onRead })) {
      const { starts, ends, count } = piece.spans;
      for (let row = 0; row < count && spans.count < SAMPLE_RECORDS; row++)
        spans.add(length + starts[row], length + ends[row], 0, 0);
      parts.push(Buffer.from(piece.bytes));
      length += piece.bytes.length;
      rowsRead += count;
      if (isFull()) break;
    }
    if (spans.count === 0) return 'empty';
    if (isFull()) break;
  }
  const rows = { layout: LAYOUT, bytes: Buffer.concat(parts), spans };
  return {
    read: () => copyRecords(rows),
    isPartial: false,
    isLast: true,
    bytesPerRecord: bytesInFiles / rowsRead,
    folderColumns: [...folderColumns],
  };
}
