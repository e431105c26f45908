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

/** Rows between their pull and their push stay under this share of the rows learned. */
const SHARE_IN_FLIGHT = 0.02;
/** Below this, a batch costs more in messages than another worker saves. */
const LEAST_ROWS_A_LANE = 100;

/** What a young model loses by lag is spread thin over a run of this many rows, so such a run can start faster. */
const LONG_RUN = 200_000;
/** An adaptive rate falls with the root of the rows learned. */
const ADAPTIVE_ROWS = 0.6;

/** The most rows that one step may sum, after so many have been learned. */
export type StepLimit = (learned: number) => number;
const NO_LIMIT: StepLimit = () => Infinity;

/**
 * Plain gradients all correct the same error, so too many in one step overshoot, and the model swings ever wider. A step
 * takes no more than would correct it if the rows were all alike. A user's model has rates and curvature of its own.
 */
function limitFor(config: PipelineConfig, entrant: ModelEntry): StepLimit {
  const spec = specOf(entrant);
  if (supports(spec.type, 'ownGradients') || usesLocalPass(config.training, spec.type)) return NO_LIMIT;
  const { type, learningRate } = entrant.optimizer as OptimizerSettings;
  const reachOfRow = learningRate * spec.rowNorm;
  if (!isAdaptive(type)) return () => (spec.loss === 'logistic' || spec.loss === 'softmax' ? 4 : 1) / reachOfRow;
  return (learned) => (ADAPTIVE_ROWS * Math.sqrt(learned + 1)) / reachOfRow;
}

/** That of whichever model takes the least. */
export function stepLimitOf(config: PipelineConfig, settings: Settings): StepLimit {
  const limits = modelEntriesOf(settings).map((entrant) => limitFor(config, entrant));
  return (learned) => Math.min(...limits.map((limit) => limit(learned)));
}

export interface Stride {
  rows: number;
  /** Workers in use. */
  lanes: number;
}

/**
 * Slow start. A young model changes fast, so weights go stale fast; batches grow with what has been learned. With one
 * worker and one trainer, a batch's size depends only on the records before it, which makes such a run reproducible.
 */
export class BatchSizeSchedule {
  private concurrency = 1;

  constructor(
    private readonly training: Pick<TrainingConfig, 'batchSize' | 'slowStart'> & Partial<TrainingConfig>,
    private readonly workers: number,
    /** Records that the shards have taken, or are about to. */
    private learned: number,
    /** It may know how many rows are to come. */
    private readonly source: Pick<Source, 'expectedRecords' | 'backlog'> = {},
    private readonly stepLimit = NO_LIMIT,
  ) {}

  next(): Stride {
    const { batchSize, slowStart, push = 'batch', partition = 'stream' } = this.training;
    if (!slowStart) return { rows: batchSize, lanes: this.workers };
    const expected = this.source.expectedRecords ?? this.source.backlog?.() ?? 0;
    const horizon = expected >= LONG_RUN ? Math.max(this.learned, expected) : this.learned;
    // Nothing can keep an epoch's push small, but its local steps on a young model must still be.
    const budget = (SHARE_IN_FLIGHT * Math.sqrt(this.learned * horizon)) / (typeof push === 'number' ? push : 1);
    // Workers with rows or an epoch of their own all start at once.
    const fewest = partition === 'stream' && push !== 'epoch' ? 1 : this.workers;
    const lanes = Math.max(fewest, Math.min(this.workers, Math.floor(budget / Math.min(batchSize, LEAST_ROWS_A_LANE))));
    const rows = Math.min(budget, this.stepLimit(this.learned)) / Math.max(lanes, this.concurrency);
    return { rows: Math.max(1, Math.min(batchSize, Math.floor(rows))), lanes };
  }

  sent(records: number): void {
    this.learned += records;
  }

  /** Other trainers learn too, and have batches of their own in flight. */
  heard({ clusterRecords = 0, concurrency = 1 }: BatchResult): void {
    this.learned = Math.max(this.learned, clusterRecords);
    this.concurrency = Math.round(concurrency);
  }
}
