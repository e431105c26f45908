import { quote } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { JoinWindow, OutcomesConfig, Side } from './settings.js';

/** Fewer unmatched outcomes than this may be noise, or may belong to examples from before the start. */
export const MIN_UNMATCHED = 100;
/** A stretch without positives is not chance if at least this many were expected in it. */
export const MIN_MISSING_POSITIVES = 30;
/** The number of positives needed to estimate their rate. */
export const MIN_POSITIVES_FOR_RATE = 10;
/** When keys stop matching, at least this share of the missing positives appear as unmatched outcomes. */
const MIN_UNMATCHED_SHARE = 0.25;
const KEYS_SHOWN = 3;
export const MAX_DELAYS = 1000;

/** Distinguishes keys or times that do not match from an outcome that has merely become rare. */
export const explainsMissing = (unmatched: number, missingPositives: number): boolean =>
  unmatched >= Math.max(MIN_UNMATCHED, MIN_UNMATCHED_SHARE * missingPositives);

/** Outcomes without values would make every label 0. */
export const missingValues = ({ value = '' }: Pick<OutcomesConfig, 'value'>): Problem => ({
  code: 'outcomes_unmatched',
  severity: 'error',
  cause: `The outcomes have no value in ${quote(value)}, so every label would be 0.`,
  remedy: 'Correct outcomes.value, or drop the outcomes that have no value with outcomes.input.filter.',
});

/** A stretch of examples in which none is positive. */
export interface Mismatch {
  examples: number;
  /** The number of outcomes in that period that matched no example. */
  unmatched: number;
  /** Sampled delays, in milliseconds, from an example to an outcome that has its key but lies outside its window. */
  delays: number[];
  keys: Record<Side, string[]>;
}

const UNITS: [name: string, milliseconds: number][] = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
];

/** Formats a duration as the settings write it. */
function formatSpan(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, least]) => milliseconds >= least) ?? ['ms', 1];
  return `${Number((milliseconds / size).toPrecision(3))}${unit}`;
}

const formatDelay = (delay: number): string => `${formatSpan(Math.abs(delay))} ${delay < 0 ? 'before' : 'after'}`;

const formatKeys = (keys: string[]): string => [...new Set(keys)].slice(-KEYS_SHOWN).map(quote).join(', ') || 'none';

export function describeMismatch(
  { examples, unmatched, delays, keys }: Mismatch,
  { wait, early }: JoinWindow,
  place: string,
): Pick<Problem, 'cause' | 'remedy'> {
  const none = `None of ${examples} examples in ${place} has an outcome in its window`;
  if (unmatched === 0)
    return { cause: `${none}, since there are no outcomes.`, remedy: 'Check outcomes.source and what writes to it.' };
  if (2 * delays.length < Math.min(unmatched, MAX_DELAYS))
    return {
      cause: `${none}, while ${unmatched} outcomes have no example. The examples have keys such as ${formatKeys(keys.examples)}, and the outcomes ${formatKeys(keys.outcomes)}.`,
      remedy: 'Write the keys alike on both sides, or correct outcomes.key and outcomes.input.key.',
    };
  const sorted = delays.toSorted((a, b) => a - b);
  const [least, median, most] = [0, sorted.length >> 1, sorted.length - 1].map((index) => formatDelay(sorted[index]));
  return {
    cause: `${none}, which runs from ${formatSpan(early)} before it to ${formatSpan(wait)} after. Keys match, but the outcomes come from ${least} to ${most} their examples, with a median of ${median}.`,
    remedy: 'Raise outcomes.wait or outcomes.early, or correct outcomes.time, its unit or its time zone.',
  };
}
