import type { ModelType } from '../../training/interfaces/model-type.js';
import { largestBiases } from './describe-factors.js';
import type { Factors } from './factors.js';
import { inferRatings } from './input/infer-ratings.js';
import { RatingReader } from './input/rating-reader.js';
import { settings } from './settings.js';

const figures = {
  epoch: { metric: 'solver_epochs', label: 'epoch', help: 'Epochs that every item has finished' },
  trainRmse: {
    metric: 'solver_train_rmse',
    label: 'train RMSE',
    help: 'RMSE on the training ratings during the last finished epoch',
  },
  testRmse: {
    metric: 'solver_test_rmse',
    label: 'test RMSE',
    help: 'RMSE on the test ratings during the last finished epoch',
  },
  updatesPerSecond: {
    metric: 'solver_updates_per_second',
    label: 'updates a second',
    help: 'SGD updates a second, one for each rating visited, summed over all workers',
  },
  users: { metric: 'solver_users', label: 'users', help: 'Users in the ratings model' },
  items: { metric: 'solver_items', label: 'items', help: 'Items in the ratings model' },
  ratings: {
    metric: 'solver_ratings',
    label: 'ratings',
    help: 'Ratings kept by the ratings model, at most one for each user and item',
  },
};

declare module '../../training/monitoring/solver-figures.js' {
  interface SolverFigures extends Partial<Record<keyof typeof figures, number>> {}
}

/** NOMAD: asynchronous matrix completion (Yun et al., 2014), for ratings of items by users. */
export const nomad: ModelType = {
  kind: 'model',
  name: 'nomad',
  settings,
  supports: ['arraysInHeader'],
  figures,
  inferSpec: inferRatings,
  exampleReader(spec, decoders) {
    const reader = new RatingReader(spec, 'learn', decoders);
    return (records, onExample) => reader.read(records, (record) => onExample(record, reader.value));
  },
  strongest: ({ spec, factors }, limit) => largestBiases(spec, factors as Factors, limit),
  loadSolver: async () => (await import('./runs.js')).solver,
  async loadPredictors(decoders) {
    const { RatingsPredictor } = await import('./predictor.js');
    return (model) => new RatingsPredictor(model, model.factors as Factors, decoders);
  },
  async loadTools() {
    const { findRatings, inspectRatings, exportRatings } = await import('./inspect.js');
    return { find: findRatings, inspect: inspectRatings, export: exportRatings };
  },
};
