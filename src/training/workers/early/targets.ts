import { Stage } from '../../../records/early-labels.js';

/**
 * Below this share, early labels say too little about an example, and its follow-up is learned too. Such examples are
 * learned late, but their rate is right.
 */
const INFORMATIVE_SHARE = 0.2;

/** Whether a row at this stage shows how much of its label came early. A label of 0 shows nothing. */
export const teachesShare = (stage: number, label: number): boolean =>
  (stage === Stage.complete || stage === Stage.followUp) && label !== 0;

export const needsShare = (stage: number): boolean =>
  stage === Stage.early || stage === Stage.open || stage === Stage.followUp;

/**
 * Returns the label that a row is learned with. An early label's mean is `share` times that of the complete label, so
 * the quotient has the mean of the whole window. It can exceed 1 even where labels are yes and no.
 */
export function labelAt(stage: number, label: number, earlyLabel: number, share: number): number {
  return stage === Stage.early || stage === Stage.open ? earlyLabel / share : label;
}

/** Returns the factor for a row's weight. An early row counts for its share, which keeps its gradient bounded. */
export function weightAt(stage: number, share: number): number {
  if (stage === Stage.early || stage === Stage.open) return share;
  if (stage === Stage.followUp) return Math.max(0, 1 - share / INFORMATIVE_SHARE);
  return stage === Stage.tooRecent ? 0 : 1;
}
