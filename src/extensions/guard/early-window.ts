import { meanLoss, type ScoreSums, SumsWindow } from '../../learning/evaluation/sums.js';
import { type Bounds, breachOf, isWithin } from './bounds.js';
import type { StoredGuardState } from './folder.js';
import type { GuardConfig } from './settings.js';
import { knownUsual, withRetired } from './usual.js';

/**
 * The latest examples that were learned from early labels, scored against those labels. Their complete labels would show
 * damage only long after it has reached the weights. Early labels are rarer, so they have usual levels of their own.
 */
export class EarlyWindow {
  private readonly window: SumsWindow;

  constructor(
    private readonly settings: GuardConfig,
    private readonly stored: StoredGuardState,
  ) {
    this.window = new SumsWindow(settings.windowExamples);
  }

  get isFull(): boolean {
    return this.window.isFull;
  }

  /** `seed` stands for the delays. What was usual under other delays does not apply. */
  add(sums: ScoreSums, seed: number, belongsInUsual: (sums: ScoreSums, usual?: ScoreSums) => boolean): void {
    const { stored, settings } = this;
    if (stored.early?.seed !== seed) stored.early = { seed };
    const { early } = stored;
    for (const retired of this.window.add(sums))
      if (belongsInUsual(retired, early.usual)) early.usual = withRetired(early.usual, retired, settings);
  }

  breach(): string | undefined {
    const latest = this.window.total();
    const breach = latest.examples >= this.settings.windowExamples / 10 ? breachOf(latest, this.bounds()) : undefined;
    return breach && `by the early labels, ${breach}`;
  }

  /** It is true without any early labels. */
  isWithinBounds(): boolean {
    const latest = this.window.total();
    return latest.examples === 0 || isWithin(latest, this.bounds());
  }

  clear(): void {
    this.window.clear();
    this.stored.early = undefined;
  }

  /** `maxLoss` refers to complete labels, so it is scaled by the ratio of the two usual losses. */
  private bounds(): Bounds {
    const { settings, stored } = this;
    const usual = knownUsual(stored.early?.usual, settings);
    const complete = knownUsual(stored.usual, settings);
    const canScale = settings.maxLoss !== undefined && usual && complete;
    const maxLoss = canScale ? ((settings.maxLoss as number) * meanLoss(usual)) / meanLoss(complete) : undefined;
    return { ...settings, maxLoss, usual };
  }
}
