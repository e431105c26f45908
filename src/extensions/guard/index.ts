import type { Extension } from '../../training/interfaces/extension.js';
import { canHold } from './can-hold.js';
import { settings } from './settings.js';

/** Detects drift, and serves the last good snapshot while corrupt data harms the live model. */
export const guard: Extension = {
  kind: 'extension',
  name: 'guard',
  settings,
  isEnabled: (config) => config.guard !== undefined,
  canHold: (config) => canHold(config.guard),
  isHoldingIn: async (stateFolders) => (await import('./folder.js')).hasHoldIn(stateFolders),
  start: async (run) => (await import('./start.js')).startGuard(run),
};
