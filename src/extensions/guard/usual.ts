import { addSums, emptySums, type ScoreSums } from '../../learning/evaluation/sums.js';
import type { GuardConfig } from './settings.js';

/** The usual levels cover about this many windows before the latest. */
const USUAL_WINDOWS = 10;

/** Adds examples that have left the window to the usual levels. */
export function withRetired(usual: ScoreSums | undefined, retired: ScoreSums, settings: GuardConfig): ScoreSums {
  return addSums(usual ?? emptySums(), retired, 1 - retired.examples / (USUAL_WINDOWS * settings.windowExamples));
}

/** Returns the usual levels, once they cover enough examples to judge by. */
export function knownUsual(usual: ScoreSums | undefined, { windowExamples }: GuardConfig): ScoreSums | undefined {
  return (usual?.examples ?? 0) >= windowExamples / 2 ? usual : undefined;
}
