import { isSolverType } from '../../learning/model-type.js';
import { allExtensions } from '../../training/interfaces/extension.js';
import { modelTypeOf } from '../../training/interfaces/model-type.js';
import { formatCount, formatFigures } from '../../training/monitoring/progress.js';
import { formatSolver, type SolverFigures } from '../../training/monitoring/solver-figures.js';
import { standingsTable } from '../../training/monitoring/standings.js';
import type { Summary } from '../../training/run-contract.js';
import { evaluationLines, testLines } from './evaluation-lines.js';

/** A model of keyed weights is measured in keys. Any other is described by its solver's figures. */
function describeSize(summary: Summary): string {
  const { keys, nonzero } = summary;
  if (keys === undefined) return formatSolver(summary) || '0 keys';
  const size = `${formatCount(keys)} keys`;
  return nonzero === undefined ? size : `${size}, ${formatCount(nonzero)} not zero`;
}

function describeSolution(summary: Summary, type: string): string | undefined {
  const { solutionFigures = [] } = modelTypeOf(type);
  const figures: SolverFigures = Object.fromEntries(solutionFigures.map((name) => [name, summary[name]]));
  const text = formatSolver(figures);
  return text ? `Solved: ${text}` : undefined;
}

function describeValidation({ epochs, bestEpoch, stoppedEarly }: NonNullable<Summary['validation']>): string {
  const last = epochs[epochs.length - 1];
  const best = bestEpoch === last.epoch ? '' : `; the best was epoch ${bestEpoch}`;
  const ending = stoppedEarly ? ', so it stopped early' : '';
  return `Validation: ${formatFigures(last)} after epoch ${last.epoch}${best}${ending}`;
}

function describeTime(time: NonNullable<Summary['time']>): string {
  const inWords = (camelCase: string): string => camelCase.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  const phases = Object.entries(time).map(([phase, seconds]) => `${inWords(phase)} ${seconds.toFixed(2)} s`);
  return `Workers' time: ${phases.join(', ')}`;
}

function describeOutput({ modelExamples, nonzero, champion }: Summary, type: string, out: string): string | undefined {
  // A solver counts its model's examples once it has a fit. An online run counts non-zero weights as it writes the file.
  const wasWritten = (isSolverType(type) ? modelExamples : nonzero) !== undefined;
  if (!wasWritten) return undefined;
  return champion ? `Wrote ${out}, the model ${champion}` : `Wrote ${out}`;
}

/** Returns the lines that `train` and `run` print at the end. A line that does not apply is undefined. */
export function describeRun(summary: Summary, type: string, seconds: number, out?: string): (string | undefined)[] {
  const { examples, rejected, rejectedBy = {}, unlabelled, filtered, progressive, test } = summary;
  const reasons = Object.entries(rejectedBy).map(([reason, count]) => `${count} ${reason}`);
  return [
    `Learned ${formatCount(examples)} examples in ${seconds.toFixed(1)} s: ${describeSize(summary)}`,
    rejected > 0 ? `Rejected ${formatCount(rejected)} records: ${reasons.join(', ')}` : undefined,
    unlabelled ? `Scored ${formatCount(unlabelled)} lines without a label` : undefined,
    filtered ? `Filtered out ${formatCount(filtered)} records` : undefined,
    ...allExtensions().flatMap((extension) => extension.describeSummary?.(summary) ?? []),
    describeSolution(summary, type),
    ...(progressive ? [`Progressive: ${formatFigures(progressive)}`, ...evaluationLines(progressive, summary)] : []),
    summary.validation && describeValidation(summary.validation),
    ...(test ? testLines(test) : []),
    ...(summary.models ? standingsTable(summary.models) : []),
    summary.latePushes ? `Sent ${formatCount(summary.latePushes)} late pushes again` : undefined,
    summary.time && describeTime(summary.time),
    out && describeOutput(summary, type, out),
  ];
}
