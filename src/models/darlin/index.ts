import type { ShardComponent } from '../../parameter-server/plugin.js';
import type { ModelType } from '../../training/interfaces/model-type.js';
import { settings } from './settings.js';
import { shardPlugin } from './shard/plugin.js';

const figures = {
  passes: { metric: 'solver_passes', label: 'pass', help: 'Passes over the data in the current or last fit' },
  objective: {
    metric: 'solver_objective',
    label: 'objective',
    help: 'The objective that the solver minimises, after the last pass',
  },
  nonzero: { metric: 'solver_nonzero_weights', label: 'non-zeros', help: 'Weights that are not zero' },
  active: { metric: 'solver_active_features', label: 'active', help: 'Features that the KKT filter keeps active' },
  keys: { metric: 'solver_features', label: 'keys', help: 'Features that the tail filter has kept' },
  violation: {
    metric: 'solver_kkt_violation_ratio',
    label: 'violation',
    help: 'The relative KKT violation of the last pass',
  },
};

declare module '../../training/monitoring/solver-figures.js' {
  interface SolverFigures extends Partial<Record<keyof typeof figures, number>> {}
}

/** DARLIN: block coordinate descent for L1-regularised logistic regression (Li et al., 2014). It fits a linear model. */
export const darlin: ModelType & ShardComponent = {
  kind: 'model',
  name: 'darlin',
  settings,
  supports: ['solvesOnShards'],
  figures,
  shard: shardPlugin,
  solutionFigures: ['passes', 'objective'],
  loadSolver: async () => (await import('./solver/darlin.js')).darlin,
};
