import { type EarlyLabels, Stage } from '../../../records/early-labels.js';
import { labelOfSum } from '../../../records/external-labels.js';
import type { Rows } from '../../../records/features/rows.js';
import type { Loss } from '../../../records/spec.js';

/**
 * Below this share, early labels say too little about an example, and its follow-up is learned too. Such examples are
 * learned late, but their rate is right.
 */
const INFORMATIVE_SHARE = 0.2;

const learnsEarlyLabel = (stage: number): boolean => stage === Stage.early || stage === Stage.open;

/** Whether a row at this stage shows how much of its label came early. A label of 0 shows nothing. */
export const teachesShare = (stage: number, label: number): boolean =>
  (stage === Stage.complete || stage === Stage.followUp) && label !== 0;

export const needsShare = (stage: number): boolean => learnsEarlyLabel(stage) || stage === Stage.followUp;

/**
 * Gives each row the label and weight that it is learned with. A row that is not learned gets NaN and 0.
 *
 * An early label's mean is its share of the complete label's mean, so their quotient has the mean of the whole window. It
 * can exceed 1 even where labels are yes and no. The row then weighs only that share, which keeps its gradient bounded.
 */
export function relabel(rows: Rows, early: EarlyLabels, loss: Loss, shareOf: (row: number) => number): void {
  const { labels, weights, records } = rows;
  for (let row = 0; row < rows.count; row++) {
    const stage = early.stages[records[row]];
    if (Number.isNaN(labels[row]) || !needsShare(stage)) continue;
    const share = shareOf(row);
    if (learnsEarlyLabel(stage)) labels[row] = labelOfSum(early.labels[records[row]] / share, loss);
    weights[row] *= learnsEarlyLabel(stage) ? share : Math.max(0, 1 - share / INFORMATIVE_SHARE);
    if (weights[row] > 0 && !Number.isNaN(labels[row])) continue;
    labels[row] = Number.NaN;
    weights[row] = 0;
  }
}
