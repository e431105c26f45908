import type { Reply, Request } from './generated/shard.js';

/** Trainers and shards must agree on this. It rises when a message changes in a way that the other side would misread. */
export const PROTOCOL_VERSION = 2;

/** A batch's million keys and their gradients fit, with room for one more row at the largest limit. */
export const MAX_MESSAGE_BYTES = 96 << 20;

/** As the name of a download, the checkpoint that a shard keeps however many it writes meanwhile. */
export const NEWEST_ALIGNED = 'aligned';

/** A caller's way to one shard. */
export interface ShardLink {
  /**
   * Requests are handled, and answered, in the order of these calls.
   * If the shard goes away the promise fails with an interruption, and the request may or may not have been applied.
   */
  call(request: Request): Promise<Reply>;
  close(): void;
}

/** A shard's side of one link. The transport hands it one request at a time. */
export interface Responder {
  respond(request: Request): Reply | Promise<Reply>;
  close(): void;
}
