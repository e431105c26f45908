import { isSolverType } from '../../learning/model-type.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { settings } from './settings.js';

/** Trains further models on the same batches, compares them with the champion, and promotes one that does better. */
export const challengers: Extension = {
  kind: 'extension',
  name: 'challengers',
  settings,
  // The shards may hold challengers that another trainer's settings name, so this does not depend on the section.
  isEnabled: ({ model }) => !isSolverType(model.type),
  otherModels: (config) => Object.keys(config.challengers),
  remoteCommands: [
    { name: 'promote', argument: 'model', description: 'make a challenger the champion of a running pipeline' },
  ],
  loadModelSetPlanner: async () => (await import('./model-set.js')).planner,
  start: async (run) => (await import('./start.js')).startPromotions(run),
};
