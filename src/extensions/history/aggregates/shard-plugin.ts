import type { ShardPlugin } from '../../../parameter-server/plugin.js';
import { AggregatesSection } from './shard/section.js';
import { headOf } from './state/frames.js';
import { ownerOf } from './state/segments.js';
import { HISTORY_SECTION } from './state/snapshot.js';

export const shardPlugin: ShardPlugin<AggregatesSection> = {
  section: {
    key: HISTORY_SECTION,
    create: (shardIndex, shardCount) => new AggregatesSection(shardIndex, shardCount),
    seedsShard(frame, shardIndex, shardCount) {
      const { segment, start } = headOf(frame);
      // Every shard needs a clock.
      return start !== undefined || ownerOf(segment, shardCount) === shardIndex;
    },
  },
  async loadHandler() {
    const { AggregatesHandler } = await import('./shard/handler.js');
    return new AggregatesHandler();
  },
};
