import type { Totals } from './monitoring/totals.js';
import type { Summary, TrainerOptions } from './run-contract.js';
import type { PipelineConfig } from './settings/pipeline.js';
import { isSolverType } from './settings/solvers.js';
import { Trainer } from './trainer.js';

export interface Run {
  readonly totals: Totals;
  run(): Promise<Summary>;
}

/** The model's type chooses between learning online and a solver. */
export async function createRun(config: PipelineConfig, options: TrainerOptions): Promise<Run> {
  const { type } = config.model;
  if (!isSolverType(type)) return new Trainer(config, options);
  if (type === 'nomad' && config.peers?.index)
    return (await import('../models/nomad/assistant-run.js')).assistantRun(config, options);
  const [{ SolverRun }, { SOLVERS }] = await Promise.all([
    import('./solvers/solver-run.js'),
    import('./solvers/registry.js'),
  ]);
  return new SolverRun(config, options, await SOLVERS[type]());
}
