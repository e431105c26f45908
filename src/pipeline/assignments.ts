import type { PipelineConfig } from '../config/schema.js';
import { usesLocalPass } from '../config/training.js';
import type { Figures } from '../evaluation/tally.js';
import type { ModelSpec } from '../features/spec.js';
import type { Log } from '../log.js';
import { optimizerSettings } from '../optimizers/registry.js';
import type { Cluster } from '../shards/cluster.js';
import type { LoadedDecoders } from '../sources/decoders.js';
import type { FileSource } from '../sources/files.js';
import type { Assignment } from '../workers/learner.js';
import type { ThreadPool } from '../workers/pool.js';
import { openForScoring } from './scoring.js';
import { Validation } from './validation.js';

interface AssignmentParts {
  config: PipelineConfig;
  pool: ThreadPool;
  cluster: Cluster;
  log: Log;
  wantsPredictions: boolean;
}

/** Tells a trainer's workers what to do with their batches: learn them, or only score them. */
export class Assignments {
  private spec: ModelSpec | undefined;

  constructor(private readonly parts: AssignmentParts) {}

  learn(spec: ModelSpec): Promise<void> {
    this.spec = spec;
    return this.parts.pool.assign(this.describe(spec, true));
  }

  /** Undefined until the workers have a model to learn. */
  forScoring(): Assignment | undefined {
    return this.spec && this.describe(this.spec, false);
  }

  /** Has the workers score some files, and then go back to learning. Call it while no batch is out. */
  async score(files: FileSource): Promise<Figures> {
    const { pool, config, log } = this.parts;
    const { onRejected } = pool;
    const spec = this.spec as ModelSpec;
    const { scoreHeldOut } = await import('./held-out.js');
    await pool.assign(this.describe(spec, false));
    try {
      return await scoreHeldOut(files, spec, pool, config.input.maxRejectedShare, log);
    } finally {
      pool.onRejected = onRejected;
      await this.learn(spec);
    }
  }

  async openValidation(decoders: LoadedDecoders): Promise<Validation | undefined> {
    const { config, log } = this.parts;
    const { training, input } = config;
    if (!training.validation) return undefined;
    const files = await openForScoring(training.validation.files, input, decoders, log);
    return new Validation(training, () => this.score(files), log);
  }

  private describe(spec: ModelSpec, isLearning: boolean): Assignment {
    const { config, cluster, wantsPredictions } = this.parts;
    const { name, model, seed, publish } = config;
    return {
      spec,
      model: name,
      optimizer: isLearning ? optimizerSettings(model.optimizer, spec) : undefined,
      localPass: usesLocalPass(config),
      module: model.module,
      sampling: isLearning && model.keepNegatives ? { share: model.keepNegatives, seed } : undefined,
      stamps: cluster.shards.map(({ stamp }) => stamp),
      publishes: publish.predictions !== undefined,
      wantsPredictions: isLearning && wantsPredictions,
    };
  }
}
