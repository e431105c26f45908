import type { Log } from '../../base/log.js';
import { hasBreakdown } from '../../learning/evaluation/breakdown.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { revisedSpec } from '../../parameter-server/column-revisions.js';
import { modelEntriesOf } from '../../parameter-server/model-set.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import { sourceTraits } from '../interfaces/connector.js';
import type { ColumnCoordinator } from '../late-columns/coordinator.js';
import type { HeldOutResult } from '../scoring/held-out.js';
import { openForScoring } from '../scoring/scoring.js';
import { testFiguresOf } from '../scoring/test-figures.js';
import { Validation } from '../scoring/validation.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { usesLocalPass } from '../settings/schedule.js';
import type { Assignment } from '../workers/learner.js';
import type { BacktestSettings } from '../workers/passes.js';
import type { ThreadPool } from '../workers/pool.js';

interface AssignmentsContext {
  config: PipelineConfig;
  pool: ThreadPool;
  cluster: Cluster;
  columns: Pick<ColumnCoordinator, 'revisions' | 'newestRevisions'>;
  log: Log;
  wantsPredictions: boolean;
  /** Absent for a stream, whose rows are scored by the weights that callers could be served. */
  backtest?: BacktestSettings;
}

/** Learning from files is a backtest. A pipe counts as files unless callers are being served from it meanwhile. */
export function backtestOf(
  config: PipelineConfig,
  source: Source,
  { isServing, isGuarded }: { isServing: boolean; isGuarded: boolean },
): BacktestSettings | undefined {
  if (!sourceTraits(config).paths || (source.isLive && isServing)) return undefined;
  return { keepsPulledScores: isGuarded };
}

/** Tells a trainer's workers what to do with their batches: learn them, or only score them. */
export class Assignments {
  private settings: Settings | undefined;

  constructor(private readonly context: AssignmentsContext) {}

  /** Tells the workers to learn. By default they get the models that were last agreed with the shards. */
  learn(settings = this.context.cluster.settings as Settings): Promise<void> {
    this.settings = settings;
    return this.context.pool.assign(this.describe(settings, true));
  }

  /** Returns an assignment that only scores, or undefined until the workers have a model. */
  forScoring(): Assignment | undefined {
    return this.settings && this.describe(this.settings, false);
  }

  /** Scores some files on the workers, which then return to learning. Call this only while no batch is in flight. */
  async score(files: FileSet): Promise<HeldOutResult> {
    const { pool, config, log } = this.context;
    const { onRejected } = pool;
    const settings = this.settings as Settings;
    const { scoreHeldOut } = await import('../scoring/held-out.js');
    const assignment = this.describe(settings, false);
    await pool.assign(assignment);
    try {
      const options = { plan: config.evaluation, maxRejectedShare: config.input.maxRejectedShare, log };
      return await scoreHeldOut(files, assignment.spec, pool, options);
    } finally {
      pool.onRejected = onRejected;
      await this.learn(settings);
    }
  }

  async openValidation(
    decoders: LoadedDecoders,
    supplier: ColumnSupplier | undefined,
  ): Promise<Validation | undefined> {
    const { config, log } = this.context;
    const { training, input } = config;
    if (!training.validation) return undefined;
    const files = await openForScoring(training.validation.files, input, decoders, log, { supplier });
    const score = async (): Promise<Figures> => testFiguresOf(await this.score(files));
    return new Validation(training, score, log);
  }

  private describe(settings: Settings, isLearning: boolean): Assignment {
    const { config, cluster, columns, pool, wantsPredictions, backtest } = this.context;
    const { name, model, seed } = config;
    const entries = modelEntriesOf(settings);
    const [own, ...others] = entries.map((entry) => {
      const spec = isLearning ? specOf(entry) : revisedSpec(specOf(entry), columns.newestRevisions);
      const optimizer = isLearning ? (entry.optimizer as OptimizerSettings) : undefined;
      return { spec, optimizer, localPass: usesLocalPass(config.training, spec.type) };
    });
    return {
      ...own,
      model: name,
      modelSet: settings.lineup && { revision: settings.lineup.revision, ids: entries.map(({ id }) => id), others },
      module: model.module,
      columnRevisions: isLearning ? columns.revisions : undefined,
      sampling: isLearning && model.keepNegatives ? { share: model.keepNegatives, seed } : undefined,
      backtest: isLearning ? backtest : undefined,
      segmentColumns: config.evaluation.by,
      sharesAnnotations: hasBreakdown(settings.evaluation),
      stamps: cluster.shards.map(({ stamp }) => stamp),
      publishes: pool.onPredicted !== undefined,
      wantsPredictions: isLearning && wantsPredictions,
    };
  }
}
