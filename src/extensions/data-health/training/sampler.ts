import { messageOf } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { rateLimited } from '../../../base/rate-limited.js';
import { Stage } from '../../../records/early-labels.js';
import { mix } from '../../../records/features/hash.js';
import type { Decoders, Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import { watchedColumns } from '../../../training/workers/data-profile.js';
import type { Profile } from '../profile/profile.js';
import { copyChosen, Profiler } from '../profile/profiler.js';
import { PART_RECORDS } from '../profile/training-profile.js';

/**
 * Data of a known size gives a full sample, evenly spread, and other data gives its first records as one. A sample costs by
 * its cells, so that of wide records has fewer of them.
 */
const FULL_SAMPLE = { cells: 48_000, least: 1000, most: 4000 };
/** After that, records are drawn as if this share of a full sample were spread over all records so far. */
const LATER_SHARE = 0.2;
const MAX_STRIDE = 4096;
/** A stream is sampled at least this often, so that its recent records are recent however long it has run. */
const STREAM_RECORDS_PER_SECOND = 100;
/** Samples are dropped while this much waits, as when a schema registry does not answer. */
const MAX_WAITING_BYTES = 64 << 20;

export interface Sample {
  records: Records;
  /** The number of records that each stands for. */
  weight: number;
}

export interface SamplerOptions {
  expectedRecords: number | undefined;
  isStream: boolean;
  log: Log;
  onPart(part: Profile): void;
}

/** Draws a sample of the training records, and profiles it in parts while training goes on. */
export class Sampler {
  private fullSample = FULL_SAMPLE.most;
  private seen = 0;
  private draws = 0;
  private drawnAt = performance.now();
  private waitingBytes = 0;
  private work: Promise<void> = Promise.resolve();
  private reading: { profiler: Profiler; decoders: Decoders } | undefined;
  private readonly warn: (line: string) => void;

  constructor(private readonly options: SamplerOptions) {
    this.warn = rateLimited((line) => options.log.warn(line));
  }

  /** Sets how the samples that are added from now on are read. */
  use(spec: ModelSpec, decoders: Decoders): void {
    const { cells, least, most } = FULL_SAMPLE;
    this.fullSample = Math.max(least, Math.min(most, cells / watchedColumns(spec).length));
    this.enqueue(() => {
      this.endPart();
      this.reading = { profiler: new Profiler(spec, 'learn', decoders), decoders };
    });
  }

  /** Each record is drawn with the same probability. The draws are seeded, so the same file gives the same sample. */
  draw(records: Records): Sample | undefined {
    const weight = this.strideFor(records.count);
    const chosen: number[] = [];
    for (let record = this.gap(weight); record < records.count; record += 1 + this.gap(weight)) {
      // A follow-up had its chance at its early release, and is a whole window older than the recent records.
      if (records.early?.stages[record] !== Stage.followUp) chosen.push(record);
    }
    this.seen += records.count;
    if (chosen.length === 0 || this.waitingBytes > MAX_WAITING_BYTES) return undefined;
    return { records: copyChosen(records, chosen), weight };
  }

  add({ records, weight }: Sample): void {
    this.waitingBytes += records.bytes.length;
    this.enqueue(async () => {
      this.waitingBytes -= records.bytes.length;
      if (!this.reading) return;
      const { profiler, decoders } = this.reading;
      await decoders.prepare?.(records);
      await profiler.add(records, weight, () => {
        if (profiler.sampled >= PART_RECORDS) this.endPart();
      });
    });
  }

  /** Resolves once every sample so far has been passed to `onPart`. */
  flush(): Promise<void> {
    this.enqueue(() => this.endPart());
    return this.work;
  }

  private endPart(): void {
    const profiler = this.reading?.profiler;
    if (profiler?.sampled) this.options.onPart(profiler.take());
  }

  private enqueue(task: () => void | Promise<void>): void {
    this.work = this.work
      .then(task)
      .catch((error: unknown) => this.warn(`Data health has left out some training records: ${messageOf(error)}`));
  }

  private strideFor(count: number): number {
    const { expectedRecords = 0, isStream } = this.options;
    // The size may be a poor estimate.
    if (!isStream && this.seen < 2 * expectedRecords) return Math.max(1, expectedRecords / this.fullSample);
    const seen = this.seen + count;
    const stride = seen <= this.fullSample ? 1 : Math.min(MAX_STRIDE, seen / (LATER_SHARE * this.fullSample));
    if (!isStream) return stride;
    const now = performance.now();
    const due = (STREAM_RECORDS_PER_SECOND * Math.min(1000, now - this.drawnAt)) / 1000;
    this.drawnAt = now;
    return Math.max(1, Math.min(stride, count / due));
  }

  /** Returns the number of records before the next sampled one, which has a geometric distribution. */
  private gap(stride: number): number {
    if (!(stride > 1)) return 0;
    const uniform = ((mix(++this.draws) >>> 0) + 1) / 2 ** 32;
    return Math.floor(Math.log(uniform) / Math.log1p(-1 / stride));
  }
}
