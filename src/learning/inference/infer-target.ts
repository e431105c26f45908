import { boundedExp, hasNumericLabels, pinballLoss, traitsOf } from '../../records/loss-table.js';
import type { Loss, Target } from '../../records/spec.js';
import { robustScaling } from './statistics.js';

export interface LabelledRow {
  label: number;
  weight: number;
  /** The row's initial score. */
  offset: number;
}

/** This share of the most extreme labels is winsorised, so that a wild one cannot move the target. */
const TAIL_SHARE = 0.01;

export const UNSCALED: Target = { center: 0, scale: 1 };

type Columns = Record<'labels' | 'weights' | 'offsets', ArrayLike<number>> & { count: number };

export function labelledRowsOf({ labels, weights, offsets, count }: Columns): LabelledRow[] {
  const rows = Array.from({ length: count }, (_, at) => ({
    label: labels[at],
    weight: weights[at],
    offset: offsets[at],
  }));
  return rows.filter(({ label }) => !Number.isNaN(label));
}

function meanOf(rows: LabelledRow[], value: (row: LabelledRow) => number): number {
  const sum = rows.reduce((total, row) => total + row.weight * value(row), 0);
  return sum / rows.reduce((total, row) => total + row.weight, 0);
}

/** Returns how many of `count` sorted values are in one tail. */
const tailOf = (count: number): number => (count < 2 ? 0 : Math.ceil(count * TAIL_SHARE));

function squaredTarget(rows: LabelledRow[], hasBias: boolean): Target {
  const { center, scale } = robustScaling(rows.map(({ label }) => label));
  if (!hasBias) return { center: 0, scale: Math.hypot(center, scale) || 1 };
  return { center, scale: scale || Math.abs(center) || 1 };
}

/** The center is the log of the mean label per unit of exposure. Only positive labels are winsorised, as they may be rare. */
function logTarget(rows: LabelledRow[], hasBias: boolean): Target {
  const positives = Float64Array.from(rows, ({ label }) => label)
    .filter((label) => label > 0)
    .sort();
  const highest = positives[positives.length - 1 - tailOf(positives.length)] ?? 0;
  const capped = ({ label }: LabelledRow): number => Math.min(label, highest);
  // If every label is 0, the rate is taken to be half an event in all of these rows.
  const meanLabel = meanOf(rows, capped) || 0.5 / rows.length;
  const typicalLabel = meanOf(rows, (row) => capped(row) ** 2) / meanLabel || 1;
  if (!hasBias) return { ...UNSCALED, meanLabel, typicalLabel };
  const center = Math.log(meanLabel / meanOf(rows, ({ offset }) => boundedExp(offset)));
  // Labels that vary by only a few percent need steps of that size.
  const variation = Math.sqrt(typicalLabel / meanLabel - 1);
  return { center, scale: variation > 1e-6 ? Math.min(1, variation) : 1, meanLabel, typicalLabel };
}

/** The center is the quantile of the labels, and the scale comes from the loss of predicting it. */
function quantileTarget(rows: LabelledRow[], hasBias: boolean, quantile: number): Target {
  const sorted = rows.map((row) => ({ ...row, label: row.label - row.offset })).sort((a, b) => a.label - b.label);
  // Zeros are left out of the tails, since they may be nearly all of the labels.
  const nonzero = sorted.filter(({ label }) => label !== 0);
  const tail = nonzero.length < 3 ? 0 : tailOf(nonzero.length);
  const lowest = nonzero[tail]?.label ?? 0;
  const highest = nonzero[nonzero.length - 1 - tail]?.label ?? 0;
  const capped = ({ label }: LabelledRow): number => label && Math.max(lowest, Math.min(highest, label));
  let weightLeft = quantile * sorted.reduce((sum, { weight }) => sum + weight, 0);
  let at = 0;
  for (; at < sorted.length - 1 && weightLeft > sorted[at].weight; at++) weightLeft -= sorted[at].weight;
  const center = hasBias ? capped(sorted[at]) : 0;
  const loss = meanOf(sorted, (row) => pinballLoss(center, capped(row), quantile));
  return { center, scale: loss / (4 * quantile * (1 - quantile)) || Math.abs(center) || 1 };
}

/** Returns the scaling under which labels like these are learned at the default rates, whatever their units. */
export function inferTarget(loss: Loss, rows: LabelledRow[], hasBias: boolean): Target {
  const { link, predicts, parameter } = traitsOf(loss);
  if (!hasNumericLabels(loss) || rows.length === 0) return UNSCALED;
  if (loss === 'squared') return squaredTarget(rows, hasBias);
  const weighted = rows.filter(({ weight }) => weight > 0);
  if (weighted.length === 0) return UNSCALED;
  if (predicts === 'quantile') return quantileTarget(weighted, hasBias, parameter);
  return link === 'log' ? logTarget(weighted, hasBias) : UNSCALED;
}
