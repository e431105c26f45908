import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { defaultAdaptiveRate } from '../../learning/optimizers/optimizer-type.js';
import { ProximalDescent } from '../../learning/optimizers/proximal-descent.js';

class AdaGrad extends ProximalDescent {
  constructor(settings: OptimizerSettings) {
    const { learningRate, beta, l1, l2 } = settings;
    super(settings, { read: 'readStoredWeights', update: 'updateAdaGrad', parameters: [learningRate, beta, l1, l2] });
  }

  protected rateAt(accumulator: number): number {
    return this.settings.learningRate / (this.settings.beta + Math.sqrt(accumulator));
  }
}

/** AdaGrad (Duchi, Hazan and Singer, 2011), with proximal L1 and L2 penalties. */
export const adagrad: OptimizerType = {
  kind: 'optimizer',
  name: 'adagrad',
  isAdaptive: true,
  defaultRate: defaultAdaptiveRate,
  create: (settings) => new AdaGrad(settings),
};
