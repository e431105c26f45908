import type { Problem } from '../../base/health.js';
import type { SettlingProgress } from './evidence.js';
import { isSettling, markIn, type SettlingStatuses } from './mark.js';

const CHANGES_LISTED = 10;

const AWAITED: Record<SettlingProgress['awaiting'], string> = {
  examples: 'enough examples to judge it',
  calibration: 'its mean prediction to match the mean label',
  loss: 'its loss to stop falling',
  nothing: 'a running trainer whose guard, if it has one, finds no bound broken',
};

/** A wait, as `/v1/status` shows it. The progress is absent until shard 0 has reported it. */
export interface SettlingReport extends Partial<SettlingProgress> {
  since: string;
  changes: string[];
  /** The examples of the former model. */
  servedExamples: number;
}

/** Keeps a list of changes short, since one pattern can remove a thousand columns. */
export function shortened(changes: string[]): string[] {
  if (changes.length <= CHANGES_LISTED) return changes;
  const shown = changes.slice(0, CHANGES_LISTED - 1);
  return [...shown, `${changes.length - shown.length} more changes`];
}

export function settlingReportOf(statuses: SettlingStatuses): SettlingReport | undefined {
  if (!isSettling(statuses)) return undefined;
  const { since, changes, examples, revision } = markIn(statuses);
  const first = statuses[0]?.settling;
  const progress = first?.mark?.revision === revision && first.progress ? JSON.parse(first.progress) : {};
  return { since: new Date(since).toISOString(), changes, servedExamples: examples, ...progress };
}

function describeProgress({ examples, maxExamples, calibration, awaiting }: SettlingReport): string {
  if (!awaiting) return '';
  const figure = calibration === undefined ? '' : `, with a calibration of ${calibration.toFixed(2)}`;
  return ` The changed model has learned ${examples} of at most ${maxExamples} examples${figure}. The wait is for ${AWAITED[awaiting]}.`;
}

export function settlingProblems(statuses: SettlingStatuses): Problem[] {
  const report = settlingReportOf(statuses);
  if (!report) return [];
  const { changes, servedExamples, since } = report;
  const cause =
    `The features have changed: ${changes.join('; ')}. Until the weights have adapted, callers get the model from ` +
    `before the change, of ${servedExamples} examples.${describeProgress(report)}`;
  const remedy =
    'Keep sending the former model’s columns in requests. The wait ends by itself as examples are learned. ' +
    'To serve the changed model as it is, run "freshet release".';
  return [{ code: 'settling', severity: 'warning', cause, remedy, since }];
}
