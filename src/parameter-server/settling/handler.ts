import { isDeepStrictEqual } from 'node:util';
import { assertRequest } from '../refusal.js';
import type { Reply, SettlingMark } from '../rpc/generated/shard.js';
import type { ShardContext } from '../shard/context.js';
import { statusReply } from '../shard/status.js';
import { slotLayoutOf } from '../shard/validation.js';

/** Handles the request that begins, restarts or ends a wait. */
export async function settle(mark: SettlingMark, shard: ShardContext): Promise<Reply> {
  const state = shard.requireState();
  const { former } = mark;
  if (former) {
    const live = state.model(former.id)?.entry ?? former;
    const hasSameShape = former.optimizer && isDeepStrictEqual(slotLayoutOf(live), slotLayoutOf(former));
    assertRequest(hasSameShape, 'its keys have another shape');
  }
  if (!state.settling.adopt(mark)) return statusReply(shard);
  shard.markDirty();
  // A crash should not bring an ended wait back. A shard reports a checkpoint that fails, and tries it again.
  if (!former && shard.checkpointer) await shard.save().catch(() => {});
  return statusReply(shard);
}
