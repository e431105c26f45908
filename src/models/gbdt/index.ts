import type { ModelType } from '../../training/interfaces/model-type.js';
import { importanceOf } from './forest/describe.js';
import type { Forest } from './forest/forest.js';
import { leafFeatures } from './forest/leaves.js';
import { settings } from './settings.js';

const figures = {
  rounds: { metric: 'solver_rounds', label: 'round', help: 'Boosting rounds in the current or last fit' },
  leaves: { metric: 'solver_leaves', label: 'leaves', help: 'Leaves in all trees of the current or last fit' },
  trainingLoss: {
    metric: 'solver_training_loss',
    label: 'training loss',
    help: 'Log loss, RMSE, deviance or pinball loss of the boosted trees on the training rows',
  },
  validationLoss: {
    metric: 'solver_validation_loss',
    label: 'validation loss',
    help: 'Log loss, RMSE, deviance or pinball loss of the boosted trees on the validation files',
  },
};

declare module '../../training/monitoring/solver-figures.js' {
  interface SolverFigures extends Partial<Record<keyof typeof figures, number>> {}
}

/** Gradient-boosted decision trees, built from histograms. */
export const gbdt: ModelType = {
  kind: 'model',
  name: 'gbdt',
  settings,
  supports: ['rawValues', 'softLabels'],
  figures,
  leafFeatures,
  completeSpec: (spec) => ({
    ...spec,
    bias: false,
    normalize: false,
    target: { center: 0, scale: 1 },
  }),
  // A feature's effect is its share of the gain of all splits.
  strongest: ({ spec }, limit) =>
    importanceOf(spec.forest as Forest)
      .slice(0, limit)
      .map(({ key, name, gain, share }) => ({ key, name, weight: gain, effect: share })),
  sampleFeatures: ({ forest }) =>
    (forest?.features ?? []).flatMap((feature) => ('categories' in feature ? (feature.categories[0]?.name ?? []) : [])),
  loadSolver: async () => (await import('./solver/gbdt.js')).gbdt,
  loadPredictors: async (decoders) => (await import('./predictor.js')).treePredictors(decoders),
  loadTools: async () => ({ inspect: (await import('./inspect.js')).inspectTrees }),
};
