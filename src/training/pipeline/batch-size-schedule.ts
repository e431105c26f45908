import { isAdaptive } from '../../learning/optimizers/optimizer-type.js';
import { specOf } from '../../parameter-server/client/cluster.js';
import { modelEntriesOf } from '../../parameter-server/model-set.js';
import type { ModelEntry, OptimizerSettings, Settings } from '../../parameter-server/rpc/generated/shard.js';
import { supports } from '../../records/model-input.js';
import type { Source } from '../../records/stream/source.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { usesLocalPass } from '../settings/schedule.js';
import type { TrainingConfig } from '../settings/training.js';
import type { BatchResult } from '../workers/batch-result.js';

/** Rows in flight, which are pulled but not yet pushed, stay under this share of the rows learned. */
const SHARE_IN_FLIGHT = 0.02;
/** A batch with fewer rows than this costs more in messages than another worker saves. */
const MIN_ROWS_PER_WORKER = 100;

/**
 * A backtest's worker cannot see the rows of the other batches in flight. Once the weights as pulled cost this share of
 * the loss, those rows matter enough to change the figures, so one worker learns alone.
 */
const MAX_LAG_SHARE = 0.02;

/** Over a run of this many rows, the early cost of stale weights is negligible, so batches may grow faster. */
const LONG_RUN_ROWS = 200_000;
/**
 * An adaptive rate falls with the square root of the rows learned, so the step limit grows by this factor of that root.
 */
const ADAPTIVE_ROWS = 0.6;

/** Returns the most rows whose gradients one step may sum, given the rows learned so far. */
export type StepLimit = (learned: number) => number;
const NO_LIMIT: StepLimit = () => Infinity;

/**
 * Gradients taken at the same weights all correct the same error, so too many in one step overshoot, and the model
 * diverges. A step is limited to the rows that would just correct the error if they were identical. A model that
 * computes its own gradients has an unknown curvature, and gets no limit.
 */
function limitFor(config: PipelineConfig, entry: ModelEntry): StepLimit {
  const spec = specOf(entry);
  if (supports(spec.type, 'ownGradients') || usesLocalPass(config.training, spec.type)) return NO_LIMIT;
  const { type, learningRate } = entry.optimizer as OptimizerSettings;
  const stepPerRow = learningRate * spec.rowNorm;
  if (!isAdaptive(type)) return () => (spec.loss === 'logistic' || spec.loss === 'softmax' ? 4 : 1) / stepPerRow;
  return (learned) => (ADAPTIVE_ROWS * Math.sqrt(learned + 1)) / stepPerRow;
}

/** Returns the strictest limit of all models in the model set. */
export function stepLimitOf(config: PipelineConfig, settings: Settings): StepLimit {
  const limits = modelEntriesOf(settings).map((entry) => limitFor(config, entry));
  return (learned) => Math.min(...limits.map((limit) => limit(learned)));
}

export interface BatchSize {
  rows: number;
  /** The number of workers in use. */
  maxWorkers: number;
}

/**
 * Slow start. A new model changes fast, so pulled weights soon go stale. Batches therefore start small, and grow with
 * the records learned. With one worker and one trainer, a batch's size depends only on the records before it, which
 * makes such a run reproducible.
 */
export class BatchSizeSchedule {
  private concurrency = 1;
  private lagShare = 0;

  constructor(
    private readonly training: Pick<TrainingConfig, 'batchSize' | 'slowStart'> & Partial<TrainingConfig>,
    private readonly workers: number,
    /** Records that the shards have applied, or that are on their way. */
    private learned: number,
    /** The source may know how many rows are still to come. */
    private readonly source: Pick<Source, 'expectedRecords' | 'backlog'> = {},
    private readonly stepLimit = NO_LIMIT,
  ) {}

  next(): BatchSize {
    const { batchSize, slowStart, push = 'batch', partition = 'stream', consistency = 'async' } = this.training;
    if (!slowStart) return { rows: batchSize, maxWorkers: this.workers };
    const expected = this.source.expectedRecords ?? this.source.backlog?.() ?? 0;
    const horizon = expected >= LONG_RUN_ROWS ? Math.max(this.learned, expected) : this.learned;
    // A push of several batches shares the budget. A push of a whole epoch cannot, so only its local steps are limited.
    const budget = (SHARE_IN_FLIGHT * Math.sqrt(this.learned * horizon)) / (typeof push === 'number' ? push : 1);
    // Workers that each have their own rows, or their own epoch, all start at once.
    const minWorkers = partition === 'stream' && push !== 'epoch' ? 1 : this.workers;
    const learnsAlone = this.lagShare > MAX_LAG_SHARE && consistency === 'async' && push === 'batch';
    const workers = Math.max(
      minWorkers,
      Math.min(learnsAlone ? 1 : this.workers, Math.floor(budget / Math.min(batchSize, MIN_ROWS_PER_WORKER))),
    );
    const rows = Math.min(budget, this.stepLimit(this.learned)) / Math.max(workers, this.concurrency);
    return { rows: Math.max(1, Math.min(batchSize, Math.floor(rows))), maxWorkers: workers };
  }

  sent(records: number): void {
    this.learned += records;
  }

  /** Takes account of the records that other trainers have learned, and of their batches in flight. */
  observe({ clusterRecords = 0, concurrency = 1, lagShare = this.lagShare }: BatchResult): void {
    this.lagShare = lagShare;
    this.learned = Math.max(this.learned, clusterRecords);
    this.concurrency = Math.round(concurrency);
  }
}
