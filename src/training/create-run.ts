import { modelTypeOf } from './interfaces/model-type.js';
import type { Run, TrainerOptions } from './run-contract.js';
import type { PipelineConfig } from './settings/pipeline.js';
import { Trainer } from './trainer.js';

/** Creates a `Trainer` for an online model, or a `SolverRun` for a solver. */
export async function createRun(config: PipelineConfig, options: TrainerOptions): Promise<Run> {
  const solver = await modelTypeOf(config.model.type).loadSolver?.();
  if (!solver) return new Trainer(config, options);
  const { SolverRun } = await import('./solvers/solver-run.js');
  return solver.assist?.(config, options) ?? new SolverRun(config, options, solver);
}
