import { connectionFor } from '../../kafka/pipeline.js';
import { rightsToWrite } from '../../kafka/rights/required-rights.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { settings } from './settings.js';

/** Writes the served model to a file at an interval, and each example's progressive prediction to a topic. */
export const publishing: Extension = {
  kind: 'extension',
  name: 'publishing',
  settings,
  isEnabled: ({ publish }) => publish.file !== undefined || publish.predictions !== undefined,
  publishedFiles: ({ publish }) => ({ path: publish.file, everyModel: publish.everyModel }),
  kafkaRights(config) {
    const { predictions } = config.publish;
    return predictions ? rightsToWrite(connectionFor(predictions, config), predictions.topic) : [];
  },
  start: async (run) => (await import('./start.js')).startPublishing(run),
};
