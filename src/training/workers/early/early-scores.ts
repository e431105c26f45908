import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Loss } from '../../../records/spec.js';
import type { StagedBatch } from './staged-batch.js';

/** Returns the margin whose prediction is a share of this margin's. */
function marginOfShare(margin: number, share: number, loss: Loss): number {
  const { link } = traitsOf(loss);
  if (link === 'log') return margin + Math.log(share);
  if (link !== 'logit') return margin * share;
  // Both forms are the logit of share × sigmoid(margin). Each avoids an overflow on its side.
  if (margin < 0) return margin + Math.log(share) - Math.log1p((1 - share) * Math.exp(margin));
  return Math.min(margin, Math.log(share) - Math.log(1 - share + Math.exp(-margin)));
}

/**
 * Scores early rows against their early labels, with the prediction times the early share. These scores show a window
 * sooner than the reported ones whether the model fits what it learns.
 */
export function scoresOfEarlyRows(
  staged: StagedBatch,
  rows: number[],
  margins: Float32Array,
  loss: Loss,
): Float32Array {
  const learned = rows.filter((row) => staged.hasEarlyLabel(row) && !Number.isNaN(margins[row]));
  const scores = new Float32Array(SCORE_WIDTH * learned.length);
  for (const [index, row] of learned.entries()) {
    scores[SCORE_WIDTH * index] = marginOfShare(margins[row], staged.shareOf(row), loss);
    scores[SCORE_WIDTH * index + 1] = staged.labels[row];
    scores[SCORE_WIDTH * index + 2] = staged.weights[row];
  }
  return scores;
}
