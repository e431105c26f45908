import type { BaselineFigures } from './baseline.js';

export type Verdict = 'better' | 'worse' | 'undecided';

/** Says what an interval of the model's loss minus another's shows. */
export function verdictOnLoss({ low = -Infinity, high = Infinity }: BaselineFigures['difference'] = {}): Verdict {
  if (high < 0) return 'better';
  return low > 0 ? 'worse' : 'undecided';
}

/** Says the same for the AUC, of which more is better. */
export function verdictOnAuc({ low = -Infinity, high = Infinity }: BaselineFigures['aucDifference'] = {}): Verdict {
  return verdictOnLoss({ low: -high, high: -low });
}
