import type { ComponentSettings } from '../../training/settings/component-settings.js';
import { DEFAULT_RANK } from './spec.js';

export const settings: ComponentSettings = {
  sharedModelKeys: { rank: String(DEFAULT_RANK) },
  rules: ({ model }) => [
    [model.loss === 'softmax', 'model.loss: deep has one output; softmax is for linear models and modules'],
    [model.rank === 1, 'model.rank: deep needs at least 2'],
  ],
};
