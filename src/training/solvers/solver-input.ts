import { defer, finalize, lastValueFrom, mergeMap } from 'rxjs';
import type { CleanupScope } from '../../base/cleanup.js';
import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { linkedAbort } from '../../base/waiting.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges } from '../../records/stream/applied-ranges.js';
import { type Batch, badRecordOf } from '../../records/stream/batch.js';
import { BatchMemory } from '../../records/stream/batch-memory.js';
import { fixedBatchSize, MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import type { Credit } from '../../records/stream/credit.js';
import { position } from '../../records/stream/ranges.js';
import type { ReadOptions, Source } from '../../records/stream/source.js';
import type { Screen } from '../input/rejections/circuit-breaker.js';
import { isAllRejected, Rejections } from '../input/rejections/rejections.js';
import { type RecordCounts, Totals } from '../monitoring/totals.js';
import { openForScoring } from '../scoring/scoring.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { identityOf } from './data-identity.js';
import type { DataSet, ReadCounts } from './data-set.js';

const NO_SCORES = new Float32Array(0);
const NOTHING_APPLIED = new AppliedRanges([{ applied: [] }]);

export interface SolverInputContext {
  config: PipelineConfig;
  source: Source;
  credit: Credit;
  rejections: Rejections;
  totals: Totals;
  stop: AbortSignal;
  screen?: Screen;
}

/** Where reading starts, and the ranges that it skips because they were already read. */
export type ReadStart = Pick<ReadOptions, 'resume' | 'stored'> & { appliedRanges(): AppliedRanges };

const FROM_START: ReadStart = {
  resume: async (all) => all.map(({ origin }) => position(origin)),
  appliedRanges: () => NOTHING_APPLIED,
};

/** Reads a solver's source in batches, and records the counts and dead letters of each batch. */
export class SolverInput {
  private readonly memory = new BatchMemory();
  /** Set once `preview` has begun the reading that `feed` continues. */
  private previewed:
    | { taken: Batch[]; rest: AsyncIterator<Batch>; reading: ReturnType<typeof linkedAbort> }
    | undefined;

  constructor(readonly context: SolverInputContext) {}

  batches(
    spec: ModelSpec,
    workers: number,
    { resume, stored, appliedRanges }: ReadStart,
    signal: AbortSignal,
  ): AsyncIterable<Batch> {
    const { config, source, credit, rejections, totals, screen } = this.context;
    const reject: ReadOptions['reject'] = async (record) => {
      await rejections.take([record]);
      totals.rejected[record.reason]++;
    };
    const countFiltered = (records: number): void => totals.addFiltered(records);
    const reading = { spec, resume, stored, reject, countFiltered, signal };
    return minibatches(screen?.(reading) ?? source.read(reading), {
      signal,
      appliedRanges,
      sizer: fixedBatchSize(config.training.batchSize, workers),
      allocate: (bytes) => this.memory.allocate(bytes),
      maxBytes: Math.min(MAX_BATCH_BYTES, credit.maxBytes / 4),
      linger: source.isLive ? config.training.linger : undefined,
    });
  }

  /** Counts a batch, and recycles its memory. Resolves once the dead letters are durable. */
  async settle(batch: Batch, { rejected, ...counts }: ReadCounts): Promise<void> {
    const { rejections, totals } = this.context;
    if (rejected.length > 0) await rejections.take(rejected.map((one) => badRecordOf(batch, one)));
    const reasons = rejected.map(({ reason }) => reason);
    totals.add({ ...counts, scores: NO_SCORES, status: 'new', epoch: 0, rejected: reasons, newColumns: [] });
    this.memory.recycle(batch);
  }

  /** Yields the first batches of a finite source, for as long as the caller wants. They are kept for `feed`. */
  async *preview(spec: ModelSpec): AsyncIterable<Batch> {
    const reading = linkedAbort(this.context.stop);
    const rest = this.batches(spec, 1, FROM_START, reading[0].signal)[Symbol.asyncIterator]();
    const taken: Batch[] = [];
    this.previewed = { taken, rest, reading };
    for (let next = await rest.next(); !next.done; next = await rest.next()) {
      taken.push(next.value);
      yield next.value;
    }
  }

  private async *allBatches(spec: ModelSpec, workers: number, signal: AbortSignal): AsyncIterable<Batch> {
    if (!this.previewed) return yield* this.batches(spec, workers, FROM_START, signal);
    const { taken, rest } = this.previewed;
    while (taken.length > 0) yield taken.shift() as Batch;
    yield* { [Symbol.asyncIterator]: () => rest };
  }

  /** Returns the whole of a finite source as a data set. */
  dataSet(identity: string | undefined): DataSet {
    const { source, totals } = this.context;
    return {
      identity,
      feed: (spec, workers, read) => this.feed(spec, workers, read),
      recall: (counts) => {
        totals.recall(counts);
        this.throwIfTooManyRejected();
      },
      progress: () => source.progress?.(),
    };
  }

  /** Opens `training.validation`. Its records are counted separately, and its bad records are not dead letters. */
  async openValidation(decoders: LoadedDecoders, scope: CleanupScope, log: Log): Promise<DataSet | undefined> {
    const { config, credit, stop } = this.context;
    const paths = config.training.validation?.files;
    if (!paths) return undefined;
    const options = { settings: config, supplier: this.context.source.supplier };
    const source = scope.own(await openForScoring(paths, config.input, decoders, log, options));
    const input = new SolverInput({
      config,
      source,
      credit,
      stop,
      totals: new Totals(),
      rejections: new Rejections(log),
    });
    return input.dataSet(await identityOf(config, source, { hasEnd: true, paths }));
  }

  private async feed(...[spec, workers, read]: Parameters<DataSet['feed']>): Promise<RecordCounts> {
    const { credit, totals, rejections, stop } = this.context;
    const [reading, unlink] = this.previewed?.reading ?? linkedAbort(stop);
    const take = async (batch: Batch, sequence: number): Promise<void> => {
      await this.settle(batch, await read(batch, sequence));
      if (isAllRejected(totals)) this.throwIfTooManyRejected();
    };
    const taken = defer(() => credit.admit(this.allBatches(spec, workers, reading.signal), reading.signal)).pipe(
      mergeMap(({ batch, release }, sequence) => defer(() => take(batch, sequence)).pipe(finalize(release))),
    );
    await lastValueFrom(taken, { defaultValue: undefined }).finally(() => {
      reading.abort();
      unlink();
      this.memory.clear();
    });
    if (stop.aborted) return totals.counts();
    this.throwIfTooManyRejected();
    if (totals.examples > 0) return totals.counts();
    throw failure(`The data holds no labelled example. ${rejections.first ?? 'Check the data and --label'}.`);
  }

  private throwIfTooManyRejected(): void {
    const { config, totals, rejections } = this.context;
    rejections.throwIfTooMany(totals.rejectedInAll, totals.records, config.input.maxRejectedShare);
    rejections.throwIfClassLost(totals);
  }
}
