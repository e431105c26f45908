import type { SolverType } from '../settings/solvers.js';
import type { Solver } from './solver.js';

/** Each is loaded only for a run that uses it. */
export const SOLVERS: Record<SolverType, () => Promise<Solver>> = {
  gbdt: async () => (await import('../../models/gbdt/solver/gbdt.js')).gbdt,
  nomad: async () => (await import('../../models/nomad/solver/nomad.js')).nomad,
  darlin: async () => (await import('../../models/darlin/solver/darlin.js')).darlin,
};
