import { outputsOf } from '../../learning/lanes.js';
import { defaultAdaptiveRate, type OptimizerType } from '../../learning/optimizers/optimizer-type.js';
import { BlendedLanes } from './blended-lanes.js';

/** AdaGrad at four rates at once, under a blend that is learned too. learning/lanes.ts describes it. */
export const auto: OptimizerType = {
  kind: 'optimizer',
  name: 'auto',
  isAdaptive: true,
  hasLanes: true,
  defaultRate: defaultAdaptiveRate,
  create: ({ vector }) => new BlendedLanes(outputsOf(vector)),
};
