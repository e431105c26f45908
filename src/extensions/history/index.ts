import type { ShardComponent } from '../../parameter-server/plugin.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { shardPlugin } from './aggregates/shard-plugin.js';

export const history: Extension & ShardComponent = {
  kind: 'extension',
  name: 'history',
  shard: shardPlugin,
  isEnabled: () => false,
};
