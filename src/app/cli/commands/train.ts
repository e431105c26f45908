import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { checkOutput, print, printLines, stopSignal, tuneForService } from '../../../base/process.js';
import { isSolverType } from '../../../learning/model-type.js';
import { sourceTraits } from '../../../training/connector.js';
import { allExtensions } from '../../../training/extension.js';
import { formatCount, formatFigures } from '../../../training/monitoring/progress.js';
import { describeSolver, formatSolver } from '../../../training/monitoring/solver-figures.js';
import { standingsTable } from '../../../training/monitoring/standings.js';
import type { Summary } from '../../../training/run-contract.js';
import { createRun } from '../../../training/runs.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { loadTrainingConfig } from '../trial-settings.js';

function describeValidation({ epochs, bestEpoch, stoppedEarly }: NonNullable<Summary['validation']>): string {
  const last = epochs[epochs.length - 1];
  const best = bestEpoch === last.epoch ? '' : `; the best was epoch ${bestEpoch}`;
  return `Validation: ${formatFigures(last)} after epoch ${last.epoch}${best}${stoppedEarly ? ', so it stopped early' : ''}`;
}

function describeTime(time: NonNullable<Summary['time']>): string {
  const phases = Object.entries(time).map(([phase, seconds]) => `${phase.replace('U', ' u')} ${seconds.toFixed(2)} s`);
  return `Workers' time: ${phases.join(', ')}`;
}

function describe(
  summary: Summary,
  seconds: number,
  out: string | undefined,
  isSolver: boolean,
): (string | undefined)[] {
  const { examples, rejected, rejectedBy = {}, unlabelled, filtered, keys = 0, nonzero, progressive, test } = summary;
  const size = `${formatCount(keys)} keys${nonzero === undefined ? '' : `, ${formatCount(nonzero)} not zero`}`;
  // An online run counts its weights, and a solver reports its figures, only once there is a model.
  const hasModel = describeSolver({ ...summary, keys: undefined }).length > 0;
  const reasons = Object.entries(rejectedBy).map(([reason, count]) => `${count} ${reason}`);
  return [
    `Learned ${formatCount(examples)} examples in ${seconds.toFixed(1)} s: ${summary.keys === undefined && hasModel ? formatSolver(summary) : size}`,
    rejected > 0 ? `Rejected ${formatCount(rejected)} records: ${reasons.join(', ')}` : undefined,
    unlabelled ? `Scored ${formatCount(unlabelled)} lines without a label` : undefined,
    filtered ? `Filtered out ${formatCount(filtered)} records` : undefined,
    ...allExtensions().flatMap((extension) => extension.describeSummary?.(summary) ?? []),
    isSolver && summary.keys !== undefined
      ? `Solved: ${formatSolver({ ...summary, keys: undefined, nonzero: undefined })}`
      : undefined,
    progressive && `Progressive: ${formatFigures(progressive)}`,
    summary.validation && describeValidation(summary.validation),
    test && `Test: ${formatFigures(test)} on ${formatCount(test.examples)} examples`,
    ...(summary.models ? standingsTable(summary.models) : []),
    summary.latePushes ? `Sent ${formatCount(summary.latePushes)} late pushes again` : undefined,
    summary.time && describeTime(summary.time),
    out && hasModel ? `Wrote ${out}${summary.champion ? `, the model ${summary.champion}` : ''}` : undefined,
  ];
}

/** `train` and `run` differ only in where their settings come from, and in whether they serve metrics unasked. */
export async function learn(config: PipelineConfig, flags: Flags, log: Log, isService: boolean): Promise<void> {
  if (isService || config.shards.addresses) tuneForService();
  const { out, predictions, test } = flags as { out?: string; predictions?: string; test?: string[] };
  const inputs = [...(sourceTraits(config).paths ?? []), ...(test ?? [])];
  checkOutput('--out', out, inputs);
  checkOutput('--predictions', predictions, inputs);
  const wantsBar = flags.logFormat === 'text' && flags.logLevel === 'info';
  const run = await createRun(config, {
    out,
    predictions,
    test,
    isService,
    wantsBar,
    log,
    stop: stopSignal(log),
  });
  const summary = await run.run();
  if (summary.stopped && !summary.assisted) {
    const next =
      config.state.dir || (config.shards.addresses && !isSolverType(config.model.type))
        ? 'The same command resumes'
        : 'With --state, a run can be resumed';
    log.warn(`Stopped before the end of the data${out ? `, so ${out} was not written` : ''}. ${next}.`);
  }
  const seconds = process.uptime();
  if (flags.json) await print(`${JSON.stringify({ ...summary, seconds: Number(seconds.toFixed(3)) })}\n`);
  else if (!summary.assisted) await printLines(describe(summary, seconds, out, isSolverType(config.model.type)));
}

export default async function train([data]: [string[]], flags: Flags, log: Log): Promise<void> {
  await learn(await loadTrainingConfig(data, flags, log), flags, log, false);
}
