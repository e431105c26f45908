/* The figures that depend only on the order of the scores. Every list of bins here has the highest scores first. */

/** The total weight of each class among the examples whose scores lie from `low` to `high`. They count as ties. */
export interface Bin {
  low: number;
  high: number;
  negatives: number;
  positives: number;
}

/** How well the highest scores find the positives. */
export interface TopFigures {
  /** The share of the examples' weight that is taken from the top. */
  share: number;
  precision: number;
  recall: number;
  /** The prediction at or above which an example is in that share. Every example that ties with the last one reaches it. */
  threshold: number;
}

export interface RankingFigures {
  auc?: number;
  /** The area under the precision-recall curve, as the mean of the precision at each positive. */
  averagePrecision?: number;
  /** One entry for each share of `evaluation.top`. */
  top?: TopFigures[];
}

export function classWeightsOf(bins: Bin[]): Pick<Bin, 'negatives' | 'positives'> {
  let negatives = 0;
  let positives = 0;
  for (const bin of bins) {
    negatives += bin.negatives;
    positives += bin.positives;
  }
  return { negatives, positives };
}

/** Takes a share of the weight from the top. The last bin is taken in part, as if its ties were broken at random. */
function topOf(bins: Bin[], share: number, predictionAt: (score: number) => number): TopFigures {
  const all = classWeightsOf(bins);
  const wanted = share * (all.negatives + all.positives);
  let taken = 0;
  let found = 0;
  let score = 0;
  for (const { low, negatives, positives } of bins) {
    const part = Math.min(1, (wanted - taken) / (negatives + positives));
    taken += negatives + positives;
    found += part * positives;
    // A bin's examples may all have one score, which any higher threshold could shut out.
    score = low;
    if (taken >= wanted) break;
  }
  return { share, precision: found / wanted, recall: found / all.positives, threshold: predictionAt(score) };
}

/** There are no figures unless both classes were seen. `predictionAt` turns a bin's score into a threshold. */
export function rankingOf(bins: Bin[], shares: number[] = [], predictionAt = (score: number) => score): RankingFigures {
  let negatives = 0;
  let positives = 0;
  let orderedPairs = 0;
  let precisions = 0;
  for (const bin of bins) {
    orderedPairs += bin.negatives * (positives + bin.positives / 2);
    negatives += bin.negatives;
    positives += bin.positives;
    precisions += (bin.positives * positives) / (positives + negatives);
  }
  if (negatives === 0 || positives === 0) return {};
  return {
    auc: orderedPairs / (negatives * positives),
    averagePrecision: precisions / positives,
    ...(shares.length > 0 && { top: shares.map((share) => topOf(bins, share, predictionAt)) }),
  };
}

/** Returns DeLong's variance of an AUC. `sizes` are the effective numbers of examples in the two classes. */
export function aucVariance(bins: Bin[], auc: number, sizes: Pick<Bin, 'negatives' | 'positives'>): number {
  const all = classWeightsOf(bins);
  let negativesAbove = 0;
  let positivesAbove = 0;
  let variance = 0;
  for (const bin of bins) {
    const negatives = bin.negatives / all.negatives;
    const positives = bin.positives / all.positives;
    variance += (positives * (1 - negativesAbove - negatives / 2 - auc) ** 2) / sizes.positives;
    variance += (negatives * (positivesAbove + positives / 2 - auc) ** 2) / sizes.negatives;
    negativesAbove += negatives;
    positivesAbove += positives;
  }
  return variance;
}
