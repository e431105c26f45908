import type { Log } from '../../base/log.js';
import type { ShardState } from './state.js';

/** Ages the keys of a running shard's tables, and caps the tables' size if the settings do not. */
export class TableMaintenance {
  /** The example count and the time of the last tick that found new examples. */
  private lastProgress: { examples: number; at: number } | undefined;
  private hasWarnedOfCap = false;

  constructor(
    /** The bytes that all tables together may grow to if `memory.max` is not set. */
    private readonly memoryBudget: number,
    private readonly log: Log,
  ) {}

  /** The cap on each model's table, in bytes. */
  capOf({ settings, models }: ShardState): number {
    return settings.maxBytes || Math.floor(this.memoryBudget / models.length);
  }

  /** Returns whether the state changed. */
  tick(state: ShardState): boolean {
    state.settling.tick();
    const retentions = state.models.map(({ keys }) => keys.retention);
    for (const retention of retentions) retention.setDefaultCap(this.capOf(state));
    if (state.settings.maxBytes === 0 && retentions.some(({ evicted }) => evicted > 0)) this.warnOfCap(state);

    const previous = this.lastProgress;
    if (state.examples === previous?.examples) return false;
    this.lastProgress = { examples: state.examples, at: Date.now() };
    if (!previous) return false;
    const countExpired = (): number => retentions.reduce((sum, { expired }) => sum + expired, 0);
    const expiredBefore = countExpired();
    const gapSeconds = Math.max(0, this.lastProgress.at - previous.at) / 1000;
    for (const retention of retentions) retention.advanceAfterGap(gapSeconds);
    return countExpired() > expiredBefore;
  }

  private warnOfCap(state: ShardState): void {
    if (this.hasWarnedOfCap) return;
    this.hasWarnedOfCap = true;
    this.log.warn(
      'A shard has reached its default memory cap, and evicts its least useful keys. Ignore any column of unique ids, or set memory.max.',
      { shard: state.index, capMB: Math.round(this.capOf(state) / 2 ** 20) },
    );
  }
}
