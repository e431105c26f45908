import { quote } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Side } from './placement.js';
import type { JoinWindow } from './settings.js';

/** Fewer outcomes without an example than this may be strays, or the trail of examples from before the start. */
export const LEAST_UNCLAIMED = 100;
/** A stretch without a positive example is no chance where it should have had this many. */
export const LEAST_MISSING = 30;
/** The positives that it takes to know their rate. */
export const POSITIVES_TO_KNOW = 10;
/** Where keys stop matching, the positives that go missing turn up as outcomes without an example: at least this share. */
const SHARE_TURNING_UP = 0.25;
const KEYS_SHOWN = 3;
export const MAX_DELAYS = 1000;

/** Tells keys or times that do not fit from an outcome that has only become rare. */
export const explainsMissing = (unclaimed: number, missingPositives: number): boolean =>
  unclaimed >= Math.max(LEAST_UNCLAIMED, SHARE_TURNING_UP * missingPositives);

/** What is known of a stretch of examples in which none is positive. */
export interface Mismatch {
  examples: number;
  /** The outcomes of its time that labelled no example. */
  unclaimed: number;
  /** In milliseconds, from some of its examples to an outcome that has their key and lies outside their window. */
  delays: number[];
  keys: Record<Side, string[]>;
}

const UNITS: [name: string, milliseconds: number][] = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
];

/** As the settings write it. */
function formatSpan(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, least]) => milliseconds >= least) ?? ['ms', 1];
  return `${Number((milliseconds / size).toPrecision(3))}${unit}`;
}

const formatDelay = (delay: number): string => `${formatSpan(Math.abs(delay))} ${delay < 0 ? 'before' : 'after'}`;

const formatKeys = (keys: string[]): string => [...new Set(keys)].slice(-KEYS_SHOWN).map(quote).join(', ') || 'none';

export function describeMismatch(
  { examples, unclaimed, delays, keys }: Mismatch,
  { wait, early }: JoinWindow,
  place: string,
): Pick<Problem, 'cause' | 'remedy'> {
  const none = `None of ${examples} examples in ${place} has an outcome in its window`;
  if (unclaimed === 0)
    return { cause: `${none}, since there are no outcomes.`, remedy: 'Check outcomes.source and what writes to it.' };
  if (2 * delays.length < Math.min(unclaimed, MAX_DELAYS))
    return {
      cause: `${none}, while ${unclaimed} outcomes have no example. The examples have keys such as ${formatKeys(keys.examples)}, and the outcomes ${formatKeys(keys.outcomes)}.`,
      remedy: 'Write the keys alike on both sides, or correct outcomes.key and outcomes.input.key.',
    };
  const sorted = delays.toSorted((a, b) => a - b);
  const [least, median, most] = [0, sorted.length >> 1, sorted.length - 1].map((at) => formatDelay(sorted[at]));
  return {
    cause: `${none}, which runs from ${formatSpan(early)} before it to ${formatSpan(wait)} after. Keys match, but the outcomes come from ${least} to ${most} their examples, with a median of ${median}.`,
    remedy: 'Raise outcomes.wait or outcomes.early, or correct outcomes.time, its unit or its time zone.',
  };
}
