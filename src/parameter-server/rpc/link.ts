import type { Reply, Request } from './generated/shard.js';

export { MAX_MESSAGE_BYTES } from '../../runtime/grpc/protocol.js'; // TEMPORARY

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
