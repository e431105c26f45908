import type { SolverType } from '../config/solvers.js';
import type { Solver } from './solver.js';

/** Each is loaded only for a run that uses it. */
export const SOLVERS: Record<SolverType, () => Promise<Solver>> = {
  gbdt: async () => (await import('./gbdt/gbdt.js')).gbdt,
  darlin: async () => (await import('./darlin/darlin.js')).darlin,
};
