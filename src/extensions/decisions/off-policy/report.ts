import { quote } from '../../../base/errors.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import type { OffPolicyFigures } from './estimator.js';
import type { Estimate } from './intervals.js';

/** The entries that no figure covers, by cause. */
export interface LeftOut {
  retries: number;
  filtered: number;
  rejected: number;
  withoutCandidates: number;
  withoutHistory: number;
}

export interface OffPolicySummary extends OffPolicyFigures {
  leftOut: LeftOut;
}

const LEFT_OUT_TITLES: Record<keyof LeftOut, string> = {
  retries: 'retries',
  filtered: 'filtered',
  rejected: 'rejected',
  withoutCandidates: 'without their candidates',
  withoutHistory: 'without the model’s history features',
};

const TITLE_WIDTH = 25;

const formatReward = (value: number): string => String(Number(value.toPrecision(4)));

function estimateLine(title: string, estimate: Estimate | undefined): string[] {
  if (!estimate) return [];
  const [value, low, high] = [estimate.value, estimate.low, estimate.high].map(formatReward);
  return [`  ${title.padEnd(TITLE_WIDTH)}${value} (${low} to ${high})`];
}

function verdictOf({ low, high }: Estimate): string {
  if (low > 0) return 'The model would have earned more than the logged choices did.';
  if (high < 0) return 'The model would have earned less than the logged choices did.';
  return 'The log does not show whether the model would have earned more or less.';
}

export function lackingHistoryReason(column: string): string {
  return `It has no values of the history feature ${quote(column)}, as the model defines it. Add that feature to the pipeline that logs.`;
}

export function describeEstimates(summary: OffPolicySummary): string[] {
  const { decisions, matches, effectiveSamples, unsupported, leftOut, difference, cannotTell } = summary;
  const omissions = Object.entries(LEFT_OUT_TITLES).flatMap(([cause, title]) => {
    const count = leftOut[cause as keyof LeftOut];
    return count > 0 ? `${formatCount(count)} ${title}` : [];
  });
  if (unsupported > 0 && !cannotTell) omissions.push(`${formatCount(unsupported)} where its choice had no chance`);
  return [
    `Decisions: ${formatCount(decisions)}. The model makes the logged choice in ${formatCount(matches)}, which are worth ${formatCount(effectiveSamples)} effective samples.`,
    ...(omissions.length > 0 ? [`Left out: ${omissions.join(', ')}`] : []),
    ...(decisions > 0 ? ['Reward per decision, with 95% intervals:'] : []),
    ...estimateLine('as logged', summary.logged),
    ...estimateLine('self-normalised IPS', summary.snips),
    ...estimateLine('doubly robust', summary.doublyRobust),
    ...estimateLine('doubly robust − logged', difference),
    difference ? verdictOf(difference) : `The log cannot tell what the model would have earned. ${cannotTell?.reason}`,
  ];
}
