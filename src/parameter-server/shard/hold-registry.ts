import type { HoldReport } from '../rpc/generated/shard.js';

/** Long enough for a trainer to restart and report its hold again. */
const HOLD_LEASE_MS = 30_000;
const MAX_HOLDS = 1024;

/** Records which trainers have put serving on hold, so that other trainers do not serve or publish the shared model. */
export class HoldRegistry {
  private readonly expiries = new Map<string, number>();

  record({ id, holding }: HoldReport): void {
    this.expiries.delete(id);
    if (holding && this.list().length < MAX_HOLDS) this.expiries.set(id, Date.now() + HOLD_LEASE_MS);
  }

  list(): string[] {
    for (const [id, expiry] of this.expiries) if (expiry <= Date.now()) this.expiries.delete(id);
    return [...this.expiries.keys()];
  }
}
