import { FreshetError } from '../../base/errors.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { Records } from '../../records/parser.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { estimateRowsIn, sampleRecords } from '../../records/stream/row-splitter.js';
import type { Sample } from '../../records/stream/source.js';

/** How long a new record waits for more to arrive before a partial sample is taken. */
const LINGER_MS = 1000;
/** Fewer values than this at the end of a sample may be strays, and do not show a change of format. */
const MIN_LATER_VALUES = 10;

function layoutOf(read: () => Records): string | undefined {
  try {
    return JSON.stringify(read().layout);
  } catch (error) {
    if (error instanceof FreshetError) return undefined;
    throw error;
  }
}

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
  *take(): Iterable<Sample> {
    const { values, input, spec, decodedFormat, isFull } = this;
    const seen = this.discardedRows + this.rows;
    this.dueAt = Infinity;
    if (isFull) {
      this.discardedRows = seen;
      this.values = [];
      this.rows = 0;
      this.bytes = 0;
    }
    const read = (first: number): Records => sampleRecords(values.slice(first), input, spec, decodedFormat);
    yield { read: () => read(0), isPartial: !isFull, isLast: false, seen };
    // A topic may start with junk, which then hides the format of the good records after it.
    const whole = layoutOf(() => read(0));
    for (let count = values.length >> 1; count >= MIN_LATER_VALUES; count >>= 1) {
      const readLater = (): Records => read(values.length - count);
      if (layoutOf(readLater) !== whole) yield { read: readLater, isPartial: true, isLast: false, isRetry: true };
    }
  }
}
