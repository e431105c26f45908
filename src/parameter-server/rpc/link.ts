import type { Reply, Request } from './generated/shard.js';

/** The name to download the newest aligned checkpoint by. A shard keeps it, however many others it writes meanwhile. */
export const NEWEST_ALIGNED = 'aligned';

/** A caller's connection to one shard. */
export interface ShardLink {
  /**
   * Requests are handled, and answered, in the order of these calls.
   * If the shard goes away the promise fails with an interruption, and the request may or may not have been applied.
   */
  call(request: Request): Promise<Reply>;
  close(): void;
}

/** The shard's side of one connection. The transport passes it one request at a time. */
export interface Responder {
  respond(request: Request): Reply | Promise<Reply>;
  close(): void;
}
