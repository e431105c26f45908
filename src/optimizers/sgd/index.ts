import type { OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { ProximalDescent } from '../../learning/optimizers/proximal-descent.js';

/** Stochastic gradient descent at a fixed rate, with proximal L1 and L2 penalties. */
export const sgd: OptimizerType = {
  kind: 'optimizer',
  name: 'sgd',
  isAdaptive: false,
  defaultRate: ({ loss, rowNorm }) => (loss === 'logistic' || loss === 'softmax' ? 0.2 : 0.05) / rowNorm,
  create: (settings) => new ProximalDescent(settings, false),
};
