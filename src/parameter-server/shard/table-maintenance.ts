import type { Log } from '../../base/log.js';
import type { ShardState } from './state.js';

/** Keeps a running shard's tables within their bounds: it ages their keys, and caps them where the settings do not. */
export class TableMaintenance {
  /** The count of examples at the last tick that found new ones, and when that was. */
  private lastFlow: { examples: number; at: number } | undefined;
  private hasWarnedOfCap = false;

  constructor(
    /** The bytes that all its tables may grow to, where `memory.max` is not set. */
    private readonly memoryBudget: number,
    private readonly log: Log,
  ) {}

  /** The cap on each model's table, in bytes. */
  capOf({ settings, models }: ShardState): number {
    return settings.maxBytes || Math.floor(this.memoryBudget / models.length);
  }

  /** Returns whether it has changed the state. */
  tick(state: ShardState): boolean {
    const retentions = state.models.map(({ keys }) => keys.retention);
    for (const retention of retentions) retention.setDefaultCap(this.capOf(state));
    if (state.settings.maxBytes === 0 && retentions.some(({ evicted }) => evicted > 0)) this.warnOfCap(state);

    const previous = this.lastFlow;
    if (state.examples === previous?.examples) return false;
    this.lastFlow = { examples: state.examples, at: Date.now() };
    if (!previous) return false;
    const countExpired = (): number => retentions.reduce((sum, { expired }) => sum + expired, 0);
    const expiredBefore = countExpired();
    const gapSeconds = Math.max(0, this.lastFlow.at - previous.at) / 1000;
    for (const retention of retentions) retention.advanceAfterGap(gapSeconds);
    return countExpired() > expiredBefore;
  }

  private warnOfCap(state: ShardState): void {
    if (this.hasWarnedOfCap) return;
    this.hasWarnedOfCap = true;
    this.log.warn(
      `Shard ${state.index} has reached its default cap of ${Math.round(this.capOf(state) / 2 ** 20)} MB, and now evicts its ` +
        'least useful keys. Ignore any column of unique ids, or set memory.max.',
    );
  }
}
