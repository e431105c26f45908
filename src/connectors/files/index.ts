import type { Connector } from '../../training/interfaces/connector.js';
import { settings } from './settings.js';

export const files: Connector = {
  kind: 'connector',
  name: 'files',
  settings,
  traits: ({ source: { files: paths = [] } }) => ({ hasEnd: true, isRereadable: !paths.includes('-'), paths }),
  open: async (context) => (await import('./open.js')).openTrainingFiles(context),
  openFiles: async (patterns, options) => (await import('./source.js')).FileSource.open(patterns, options),
};
