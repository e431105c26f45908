import type { SolverType } from '../config/solvers.js';
import type { Solver } from './solver.js';

/** Each is loaded only for a run that uses it. */
export const SOLVERS: Record<SolverType, () => Promise<Solver>> = {
  gbdt: async () => (await import('./gbdt/gbdt.js')).gbdt,
  nomad: async () => (await import('./nomad/nomad.js')).nomad,
  darlin: async () => (await import('./darlin/darlin.js')).darlin,
};
