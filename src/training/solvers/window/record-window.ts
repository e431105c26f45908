import { copyBytes } from '../../../base/bytes.js';
import type { Records } from '../../../records/parser.js';
import type { Layout } from '../../../records/spec.js';

const CHUNK_BYTES = 4 << 20;
const CHUNK_RECORDS = 16_384;

/** Consecutive records in shared memory. A chunk is only appended to, so a fit can read it while it grows. */
export interface Chunk {
  id: number;
  layout: Layout;
  bytes: Uint8Array;
  /** Where each record starts, and where the last ends. */
  bounds: Int32Array;
  /** Each record's label, if the source supplies the labels. */
  labels?: Float64Array;
  /** A factor for each record's weight, if some labels are early ones. */
  weights?: Float32Array;
  /** The records before `first` have left the window. */
  first: number;
  count: number;
}

export function createChunk(id: number, layout: Layout, leastBytes: number, hasLabels = false): Chunk {
  const bytes = new Uint8Array(new SharedArrayBuffer(Math.max(CHUNK_BYTES, leastBytes)));
  const labels = hasLabels ? new Float64Array(CHUNK_RECORDS) : undefined;
  return { id, layout, bytes, labels, bounds: new Int32Array(CHUNK_RECORDS + 1), first: 0, count: 0 };
}

/** Gives a chunk weights, which are 1 until they are set. */
export function weightsOf(chunk: Chunk): Float32Array {
  chunk.weights ??= new Float32Array(CHUNK_RECORDS).fill(1);
  return chunk.weights;
}

/** The latest raw records of a stream, limited by count and by size. */
export class RecordWindow {
  count = 0;
  bytes = 0;
  /** Whether the window has dropped a record to stay within its limits. */
  isFull = false;
  private nextId: number;

  constructor(
    private readonly maxCount: number,
    private readonly maxBytes: number,
    /** The oldest first. */
    readonly chunks: Chunk[] = [],
  ) {
    for (const { bounds, first, count } of chunks) {
      this.count += count - first;
      this.bytes += bounds[count] - bounds[first];
    }
    this.nextId = (chunks.at(-1)?.id ?? 0) + 1;
    this.trim();
  }

  /** Copies the chosen records in. */
  add({ layout, bytes, starts, ends, labels, labelValues, labelWeights }: Records, chosen: number[]): void {
    const hasLabels = labels !== undefined;
    let chunk = this.chunks.at(-1);
    if (chunk && JSON.stringify(chunk.layout) !== JSON.stringify(layout)) chunk = undefined;
    if ((chunk?.labels !== undefined) !== hasLabels) chunk = undefined;
    for (const record of chosen) {
      // A line end follows each record, as in a file, since scanners look one byte past a record.
      const size = ends[record] - starts[record] + 1;
      if (!chunk || chunk.count === CHUNK_RECORDS || chunk.bounds[chunk.count] + size > chunk.bytes.length) {
        chunk = createChunk(this.nextId++, layout, size, hasLabels);
        this.chunks.push(chunk);
      }
      const at = chunk.bounds[chunk.count];
      copyBytes(bytes.subarray(starts[record], ends[record]), chunk.bytes, at);
      chunk.bytes[at + size - 1] = 10;
      if (chunk.labels && labels) chunk.labels[chunk.count] = (labelValues ?? labels)[record];
      if (labelWeights) weightsOf(chunk)[chunk.count] = labelWeights[record];
      chunk.count++;
      chunk.bounds[chunk.count] = at + size;
      this.count++;
      this.bytes += size;
    }
    this.trim();
  }

  /** Returns the window's current records. Later additions do not change them. */
  snapshot(): Records[] {
    return this.chunks.map(({ layout, bytes, bounds, labels, weights, first, count }) => ({
      layout,
      bytes: bytes.subarray(0, bounds[count]),
      count: count - first,
      starts: bounds.slice(first, count),
      ends: bounds.slice(first + 1, count + 1).map((end) => end - 1),
      ...(labels && { labels: new Uint8Array(count - first), labelValues: labels.slice(first, count) }),
      labelWeights: weights?.slice(first, count),
    }));
  }

  private trim(): void {
    while (this.count > this.maxCount || this.bytes > this.maxBytes) {
      const [oldest] = this.chunks;
      this.bytes -= oldest.bounds[oldest.first + 1] - oldest.bounds[oldest.first];
      oldest.first++;
      this.count--;
      this.isFull = true;
      if (oldest.first === oldest.count) this.chunks.shift();
    }
  }
}
