import type { Log } from '../../../base/log.js';
import { formatCount, formatFigures } from '../../../training/monitoring/progress.js';
import { formatSolver } from '../../../training/monitoring/solver-figures.js';
import { standingsTable } from '../../../training/monitoring/standings.js';
import type { Summary } from '../../../training/run-contract.js';
import { createRun } from '../../../training/runs.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { isSolverType } from '../../../training/settings/solvers.js';
import { print, printLines, stopSignal, tuneForService } from '../process.js';
import { checkOutput, type Flags } from '../settings.js';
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

function describeJoin({ examples, outcomes }: NonNullable<Summary['join']>): string {
  const list = (counts: Record<string, number>): string =>
    Object.entries(counts)
      .flatMap(([result, count]) => (count > 0 ? [`${formatCount(count)} ${result}`] : []))
      .join(', ') || 'none';
  return `Joined examples: ${list(examples)}; outcomes: ${list(outcomes)}`;
}

function describe(summary: Summary, seconds: number, out: string | undefined): (string | undefined)[] {
  const { examples, rejected, rejectedBy = {}, unlabelled, filtered, keys = 0, nonzero, progressive, test } = summary;
  const size = `${formatCount(keys)} keys${nonzero === undefined ? '' : `, ${formatCount(nonzero)} not zero`}`;
  const reasons = Object.entries(rejectedBy).map(([reason, count]) => `${count} ${reason}`);
  return [
    `Learned ${formatCount(examples)} examples in ${seconds.toFixed(1)} s: ${summary.rounds || summary.users ? formatSolver(summary) : size}`,
    rejected > 0 ? `Rejected ${formatCount(rejected)} records: ${reasons.join(', ')}` : undefined,
    unlabelled ? `Scored ${formatCount(unlabelled)} lines without a label` : undefined,
    filtered ? `Filtered out ${formatCount(filtered)} records` : undefined,
    summary.join && describeJoin(summary.join),
    summary.objective === undefined
      ? undefined
      : `Solved: ${formatSolver({ passes: summary.passes, objective: summary.objective })}`,
    progressive && `Progressive: ${formatFigures(progressive)}`,
    summary.validation && describeValidation(summary.validation),
    test && `Test: ${formatFigures(test)} on ${formatCount(test.examples)} examples`,
    ...(summary.models ? standingsTable(summary.models) : []),
    summary.latePushes ? `Sent ${formatCount(summary.latePushes)} late pushes again` : undefined,
    summary.time && describeTime(summary.time),
    out && (nonzero ?? summary.rounds ?? summary.users) !== undefined
      ? `Wrote ${out}${summary.champion ? `, the model ${summary.champion}` : ''}`
      : undefined,
  ];
}

/** `train` and `run` differ only in where their settings come from, and in whether they serve metrics unasked. */
export async function learn(config: PipelineConfig, flags: Flags, log: Log, isService: boolean): Promise<void> {
  if (isService || config.shards.addresses) tuneForService();
  const { out, predictions, test } = flags as { out?: string; predictions?: string; test?: string[] };
  const inputs = [...(config.source.files ?? []), ...(test ?? [])];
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
  else if (!summary.assisted) await printLines(describe(summary, seconds, out));
}

export default async function train([data]: [string[]], flags: Flags, log: Log): Promise<void> {
  await learn(await loadTrainingConfig(data, flags, log), flags, log, false);
}
