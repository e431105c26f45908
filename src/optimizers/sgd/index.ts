import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { ProximalDescent } from '../../learning/optimizers/proximal-descent.js';

class Sgd extends ProximalDescent {
  constructor(settings: OptimizerSettings) {
    const { learningRate, l1, l2 } = settings;
    super(settings, { read: 'readStoredWeights', update: 'updateSgd', parameters: [learningRate, l1, l2] });
  }

  protected rateAt(): number {
    return this.settings.learningRate;
  }
}

/** Stochastic gradient descent at a fixed rate, with proximal L1 and L2 penalties. */
export const sgd: OptimizerType = {
  kind: 'optimizer',
  name: 'sgd',
  isAdaptive: false,
  defaultRate: ({ loss, rowNorm }) => (loss === 'logistic' || loss === 'softmax' ? 0.2 : 0.05) / rowNorm,
  create: (settings) => new Sgd(settings),
};
