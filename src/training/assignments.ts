import type { Log } from '../base/log.js';
import type { OptimizerSettings } from '../learning/optimizers/optimizer.js';
import { type Cluster, specOf } from '../parameter-server/client/cluster.js';
import { modelEntriesOf } from '../parameter-server/model-set.js';
import type { Settings } from '../parameter-server/rpc/generated/shard.js';
import type { LoadedDecoders } from '../records/decoders.js';
import type { FileSet } from '../records/stream/file-set.js';
import type { Tested } from './scoring/held-out.js';
import { openForScoring } from './scoring/scoring.js';
import { Validation } from './scoring/validation.js';
import type { PipelineConfig } from './settings/pipeline.js';
import { usesLocalPass } from './settings/schedule.js';
import type { Assignment } from './workers/learner.js';
import type { ThreadPool } from './workers/pool.js';

interface AssignmentParts {
  config: PipelineConfig;
  pool: ThreadPool;
  cluster: Cluster;
  log: Log;
  wantsPredictions: boolean;
}

/** Tells a trainer's workers what to do with their batches: learn them, or only score them. */
export class Assignments {
  private settings: Settings | undefined;

  constructor(private readonly parts: AssignmentParts) {}

  /** The models are those that were last agreed with the shards. */
  learn(settings = this.parts.cluster.settings as Settings): Promise<void> {
    this.settings = settings;
    return this.parts.pool.assign(this.describe(settings, true));
  }

  /** Undefined until the workers have a model to learn. */
  forScoring(): Assignment | undefined {
    return this.settings && this.describe(this.settings, false);
  }

  /** Has the workers score some files, and then go back to learning. Call it while no batch is out. */
  async score(files: FileSet): Promise<Tested> {
    const { pool, config, log } = this.parts;
    const { onRejected } = pool;
    const settings = this.settings as Settings;
    const { scoreHeldOut } = await import('./scoring/held-out.js');
    await pool.assign(this.describe(settings, false));
    try {
      return await scoreHeldOut(files, specOf(settings), pool, config.input.maxRejectedShare, log);
    } finally {
      pool.onRejected = onRejected;
      await this.learn(settings);
    }
  }

  async openValidation(decoders: LoadedDecoders): Promise<Validation | undefined> {
    const { config, log } = this.parts;
    const { training, input } = config;
    if (!training.validation) return undefined;
    const files = await openForScoring(training.validation.files, input, decoders, log);
    return new Validation(training, async () => (await this.score(files)).champion, log);
  }

  private describe(settings: Settings, isLearning: boolean): Assignment {
    const { config, cluster, pool, wantsPredictions } = this.parts;
    const { name, model, seed } = config;
    const entrants = modelEntriesOf(settings);
    const [own, ...others] = entrants.map((entrant) => {
      const spec = specOf(entrant);
      const optimizer = isLearning ? (entrant.optimizer as OptimizerSettings) : undefined;
      return { spec, optimizer, localPass: usesLocalPass(config.training, spec.type) };
    });
    return {
      ...own,
      model: name,
      lineup: settings.lineup && { revision: settings.lineup.revision, ids: entrants.map(({ id }) => id), others },
      module: model.module,
      sampling: isLearning && model.keepNegatives ? { share: model.keepNegatives, seed } : undefined,
      stamps: cluster.shards.map(({ stamp }) => stamp),
      publishes: pool.onPredicted !== undefined,
      wantsPredictions: isLearning && wantsPredictions,
    };
  }
}
