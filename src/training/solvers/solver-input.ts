import { defer, finalize, lastValueFrom, mergeMap } from 'rxjs';
import { failure } from '../../base/errors.js';
import { linkedAbort } from '../../base/waiting.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges } from '../../records/stream/applied-ranges.js';
import { type Batch, badRecordOf } from '../../records/stream/batch.js';
import { BatchMemory } from '../../records/stream/batch-memory.js';
import { fixedBatchSize, MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import type { Credit } from '../../records/stream/credit.js';
import { position } from '../../records/stream/ranges.js';
import type { Source, ReadOptions as SourceReading } from '../../records/stream/source.js';
import type { RecordCounts, Totals } from '../monitoring/totals.js';
import type { Screen } from '../rejections/circuit-breaker.js';
import { isHopeless, type Rejections } from '../rejections/rejections.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { DataSet, ReadCounts } from './data-set.js';

const NO_SCORES = new Float32Array(0);

export interface IntakeParts {
  config: PipelineConfig;
  source: Source;
  credit: Credit;
  rejections: Rejections;
  totals: Totals;
  stop: AbortSignal;
  screen?: Screen;
}

/** Where reading starts, and what it may leave out. */
export type Start = Pick<SourceReading, 'resume'> & { holdings(): AppliedRanges };

/** A solver's way to the source: batches in, and counts and dead letters out. */
export class SolverInput {
  private readonly memory = new BatchMemory();

  constructor(readonly parts: IntakeParts) {}

  batches(spec: ModelSpec, lanes: number, { resume, holdings }: Start, signal: AbortSignal): AsyncIterable<Batch> {
    const { config, source, credit, rejections, totals, screen } = this.parts;
    const reject: SourceReading['reject'] = async (record) => {
      await rejections.take([record]);
      totals.rejected[record.reason]++;
    };
    const reading = { spec, resume, reject, signal };
    return minibatches(screen?.(reading) ?? source.read(reading), {
      signal,
      holdings,
      pace: fixedBatchSize(config.training.batchSize, lanes),
      allocate: (bytes) => this.memory.allocate(bytes),
      maxBytes: Math.min(MAX_BATCH_BYTES, credit.maxBytes / 4),
      linger: source.isLive ? config.training.linger : undefined,
    });
  }

  /** Counts a batch, and takes its memory back. It resolves once the dead letters are durable. */
  async settle(batch: Batch, { rejected, ...counts }: ReadCounts, scores: Float32Array = NO_SCORES): Promise<void> {
    const { rejections, totals } = this.parts;
    if (rejected.length > 0) await rejections.take(rejected.map((one) => badRecordOf(batch, one)));
    const reasons = rejected.map(({ reason }) => reason);
    totals.add({ ...counts, scores, status: 'new', epoch: 0, rejected: reasons, newColumns: [] });
    this.memory.recycle(batch);
  }

  /** All of a finite source. */
  dataSet(identity: string | undefined): DataSet {
    const { source, totals } = this.parts;
    return {
      identity,
      feed: (spec, lanes, read) => this.feed(spec, lanes, read),
      recall: (counts) => {
        totals.recall(counts);
        this.judge();
      },
      progress: () => source.progress?.(),
    };
  }

  private async feed(...[spec, lanes, read]: Parameters<DataSet['feed']>): Promise<RecordCounts> {
    const { credit, totals, rejections, stop } = this.parts;
    const nothingHeld = new AppliedRanges([{ applied: [] }]);
    const start: Start = {
      resume: async (all) => all.map(({ origin }) => position(origin)),
      holdings: () => nothingHeld,
    };
    const [reading, unlink] = linkedAbort(stop);
    const take = async (batch: Batch, sequence: number): Promise<void> => {
      await this.settle(batch, await read(batch, sequence));
      if (isHopeless(totals)) this.judge();
    };
    const taken = defer(() => credit.admit(this.batches(spec, lanes, start, reading.signal), reading.signal)).pipe(
      mergeMap(({ batch, release }, sequence) => defer(() => take(batch, sequence)).pipe(finalize(release))),
    );
    await lastValueFrom(taken, { defaultValue: undefined }).finally(() => {
      reading.abort();
      unlink();
      this.memory.clear();
    });
    if (stop.aborted) return totals.counts();
    this.judge();
    if (totals.examples > 0) return totals.counts();
    throw failure(`The data holds no labelled example. ${rejections.first ?? 'Check the data and --label'}.`);
  }

  private judge(): void {
    const { config, totals, rejections } = this.parts;
    rejections.judge(totals.rejectedInAll, totals.records, config.input.maxRejectedShare);
  }
}
