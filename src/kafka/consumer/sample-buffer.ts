import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { estimateRowsIn, sampleRecords } from '../../records/stream/row-splitter.js';
import type { Sample } from '../../records/stream/source.js';

/** How long a new record waits for more to arrive before a partial sample is taken. */
const LINGER_MS = 1000;

/** Collects the record values from which a topic's format and columns are inferred. */
export class SampleBuffer {
  private values: Buffer[] = [];
  private rows = 0;
  private bytes = 0;
  private discardedRows = 0;
  private dueAt = Infinity;

  constructor(
    private readonly input: InputConfig,
    private readonly spec: ModelSpec | undefined,
    private readonly decodedFormat: Layout['format'] | undefined,
  ) {}

  get isFull(): boolean {
    return this.rows >= SAMPLE_RECORDS || this.bytes >= SAMPLE_BYTES;
  }

  get isDue(): boolean {
    return Date.now() >= this.dueAt;
  }

  add(value: Buffer): void {
    if (value.length > this.input.limits.recordBytes) return;
    this.values.push(Buffer.from(value));
    this.rows += this.decodedFormat ? 1 : estimateRowsIn(value);
    this.bytes += value.length;
    this.dueAt = Math.min(this.dueAt, Date.now() + LINGER_MS);
  }

  /** A partial sample keeps growing. A full one is discarded, so that the search for usable records has bounded memory. */
  take(): Sample {
    const { values, input, spec, decodedFormat, isFull } = this;
    const seen = this.discardedRows + this.rows;
    this.dueAt = Infinity;
    if (isFull) {
      this.discardedRows = seen;
      this.values = [];
      this.rows = 0;
      this.bytes = 0;
    }
    return { read: () => sampleRecords(values, input, spec, decodedFormat), isPartial: !isFull, isLast: false, seen };
  }
}
