import { Notifier } from '../../base/waiting.js';
import { Coverage } from '../../records/stream/ranges.js';
import type { Range } from '../rpc/generated/shard.js';

/** A fence whose caller dies must not stop learning for longer than this. */
const LEASE_MS = 5000;

/**
 * Holds a shard's pushes back while it catches up with the others for an aligned checkpoint. It notifies waiters when
 * its target is set, when it is lifted, and when a push has been applied.
 */
export class Fence extends Notifier {
  isUp = true;
  private target: Coverage | undefined;
  private readonly lease = setTimeout(() => this.lift(), LEASE_MS);

  constructor(readonly id: string) {
    super();
  }

  /** Only pushes that another shard has already applied may pass. */
  blocks(ranges: Range[]): boolean {
    return this.isUp && this.target?.holds(ranges) !== 'all';
  }

  setTarget(ranges: Range[]): void {
    this.target = new Coverage(ranges);
    this.notify();
  }

  lift(): void {
    this.isUp = false;
    clearTimeout(this.lease);
    this.notify();
  }
}
