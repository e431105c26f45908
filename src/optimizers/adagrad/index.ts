import type { OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { defaultAdaptiveRate } from '../../learning/optimizers/optimizer-type.js';
import { ProximalDescent } from '../../learning/optimizers/proximal-descent.js';

/** AdaGrad (Duchi, Hazan and Singer, 2011), with proximal L1 and L2 penalties. */
export const adagrad: OptimizerType = {
  kind: 'optimizer',
  name: 'adagrad',
  isAdaptive: true,
  defaultRate: defaultAdaptiveRate,
  create: (settings) => new ProximalDescent(settings, true),
};
