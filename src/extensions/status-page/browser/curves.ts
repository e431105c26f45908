import type { ComparedCurves } from '../../../learning/evaluation/baseline.js';
import type { Curves } from '../../../learning/evaluation/curves.js';
import { showCard } from './dom.js';
import { percent } from './format.js';
import { type Axis, plot, type Series } from './plot.js';

const pointsOf = (pairs: [number, number][]): Series['points'] => pairs.map(([x, y]) => ({ x, y }));

const diagonal = (end: number): Series => ({
  label: '',
  appearance: 'guide',
  points: [0, end].map((value) => ({ x: value, y: value })),
});

const shareAxis = (title: string, max = 1): Axis => ({ title, format: percent, min: 0, max });

/** Returns a round share that is at least as large as all of these, since the rates of a rare label are tiny. */
function ceilingOf(shares: number[]): number {
  const largest = Math.max(1e-6, ...shares);
  const unit = 10 ** Math.floor(Math.log10(largest));
  return Math.min(1, unit * ([1, 2, 4, 5, 8, 10].find((times) => times * unit >= largest) ?? 10));
}

/** Draws the model's curves. With a baseline, both sides are drawn from the examples that both scored. */
export function drawCurves(own: Curves | undefined, compared: ComparedCurves | undefined, scope: string): void {
  const { model, baseline } = compared?.baseline.roc.length ? compared : { model: own, baseline: undefined };
  const seriesOf = (curve: keyof Curves, label: string, appearance: Series['appearance']): Series[] => {
    if (!model?.[curve].length) return [];
    const ours: Series = { label, appearance, points: pointsOf(model[curve]) };
    if (!baseline?.[curve].length) return [ours];
    const theirs = { label: 'Baseline', points: pointsOf(baseline[curve]) };
    return [{ ...ours, label: 'Model' }, appearance === 'dots' ? { ...theirs, appearance } : theirs];
  };
  const heightsOf = (series: Series[]): number[] => series.flatMap(({ points }) => points.map(({ y }) => y));

  const roc = seriesOf('roc', 'True positives', 'area');
  showCard('roc', roc.length > 0 && (baseline ? `${scope} that have a baseline score` : scope));
  if (roc.length > 0) plot('roc', [...roc, diagonal(1)], shareAxis('False positives'), shareAxis('True positives'));

  const precision = seriesOf('precisionRecall', 'Precision', 'area');
  showCard('precision-recall', precision.length > 0 && 'The same examples; higher is better');
  if (precision.length > 0)
    plot('precision-recall', precision, shareAxis('Recall'), shareAxis('Precision', ceilingOf(heightsOf(precision))));

  const calibration = seriesOf('calibration', 'Observed', 'dots');
  showCard('calibration', calibration.length > 0 && 'The same examples, by decile; the diagonal is perfect');
  if (calibration.length === 0) return;
  const max = ceilingOf(calibration.flatMap(({ points }) => points.flatMap(({ x, y }) => [x, y])));
  plot('calibration', [...calibration, diagonal(max)], shareAxis('Predicted', max), shareAxis('Observed', max));
}
