import type { Solver } from '../../training/solvers/solver.js';
import { assistantRun } from './assistant-run.js';
import { nomad } from './solver/nomad.js';
import { holdsRatings } from './stream/checkpoint.js';
import { followRatings } from './stream/ratings-stream.js';

/** NOMAD fits files as other solvers do, but learns from a stream continuously instead of refitting a window. */
export const solver: Solver = {
  ...nomad,
  stream: { follow: followRatings, hasState: holdsRatings },
  assist: (config, options) => (config.peers?.index ? assistantRun(config, options) : undefined),
};
