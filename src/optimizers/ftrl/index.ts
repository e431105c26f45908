import type { OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { defaultAdaptiveRate } from '../../learning/optimizers/optimizer-type.js';
import { Ftrl } from './ftrl.js';

/** FTRL-proximal (McMahan et al., 2013). */
export const ftrl: OptimizerType = {
  kind: 'optimizer',
  name: 'ftrl',
  isAdaptive: true,
  defaultRate: defaultAdaptiveRate,
  create: (settings) => new Ftrl(settings),
};
