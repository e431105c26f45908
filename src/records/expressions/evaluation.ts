import { Rejection } from '../rejection.js';

/* The state of the record that this thread is evaluating. Evaluation never yields, so one copy is enough. */

/** The steps that all expressions together may take for one record. They last well under a second. */
export const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 8;

export const evaluation = {
  stepsLeft: MAX_STEPS,
  /** Whether 01/02/2024 is in February. */
  dayFirst: undefined as boolean | undefined,
};

export function beginEvaluation(dayFirst: boolean | undefined): void {
  evaluation.stepsLeft = MAX_STEPS;
  evaluation.dayFirst = dayFirst;
}

/** Accounts for work that grows with the data. Steps are counted and not timed, so a replay gives the same result. */
export function spend(steps: number): void {
  evaluation.stepsLeft -= steps;
  if (evaluation.stepsLeft >= 0) return;
  throw new Rejection('too_large', `it takes more than ${MAX_STEPS} steps; shorten the record’s lists and texts`);
}

export function spendOnText(characters: number): void {
  spend(Math.floor(characters / CHARACTERS_PER_STEP));
}
