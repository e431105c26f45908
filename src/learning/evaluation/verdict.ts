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

/** An AUC this low is hardly chance, given that there were enough examples for an interval. */
const MAX_REVERSED_AUC = 0.45;

/** Returns a sentence of doubt if the baseline's scores are so poor that they are more likely misread than beaten. */
export function doubtAbout({ auc, aucDifference }: BaselineFigures): string | undefined {
  if (auc === undefined || aucDifference?.low === undefined) return undefined;
  if (auc === 0.5) return 'The baseline does not rank at all. Check that its column holds the scores.';
  if (auc > MAX_REVERSED_AUC) return undefined;
  return 'The baseline ranks worse than chance. If its low scores mean positive, derive a reversed column and compare with that.';
}
