import type { Refusal_Code } from './rpc/generated/shard.js';

/** A shard throws this before a request has changed anything. In the message, "it" is the shard. */
export class Refused extends Error {
  constructor(
    readonly code: Refusal_Code,
    message: string,
  ) {
    super(message);
  }
}

export function assertRequest(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Refused('INVALID', problem);
}
