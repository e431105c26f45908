import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { print, printLines, stopSignal, tuneForFiles, tuneForService } from '../../../base/process.js';
import { checkOutput, checkTextOutput } from '../../../base/storage/outputs.js';
import { isSolverType } from '../../../learning/model-type.js';
import { createRun } from '../../../training/create-run.js';
import { sourceTraits } from '../../../training/interfaces/connector.js';
import type { TrainerOptions } from '../../../training/run-contract.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { describeRun } from '../summary.js';
import { loadTrainingConfig } from '../train-settings.js';

/** `train` and `run` differ only in where their settings come from, and in whether they serve metrics by default. */
export async function learn(config: PipelineConfig, flags: Flags, log: Log, isService: boolean): Promise<void> {
  // History passes as many buffers between threads as gRPC does.
  if (isService || config.shards.addresses || config.history) tuneForService();
  else if (!isSolverType(config.model.type)) tuneForFiles();
  const { out, predictions, report, test } = flags as Pick<TrainerOptions, 'out' | 'predictions' | 'report' | 'test'>;
  const inputs = [...(sourceTraits(config).paths ?? []), ...(test ?? [])];
  await checkOutput('--out', out, inputs);
  await checkTextOutput('--predictions', predictions, inputs);
  await checkTextOutput('--report', report, out ? [...inputs, out] : inputs);
  const wantsBar = flags.logFormat === 'text' && flags.logLevel === 'info';
  const run = await createRun(config, {
    out,
    predictions,
    report,
    test,
    isService,
    wantsBar,
    log,
    stop: stopSignal(log),
  });
  const summary = await run.run();
  if (summary.stopped && !summary.assisted) {
    const canResume = config.state.dir || (config.shards.addresses && !isSolverType(config.model.type));
    const consequence = out ? `, so ${out} was not written` : '';
    const remedy = canResume ? 'The same command resumes' : 'With --state, a run can be resumed';
    log.warn(`Stopped before the end of the data${consequence}. ${remedy}.`);
  }
  const seconds = process.uptime();
  if (flags.json) await print(`${JSON.stringify({ ...summary, seconds: Number(seconds.toFixed(3)) })}\n`);
  else if (!summary.assisted) await printLines(describeRun(summary, config.model.type, seconds, out));
}

export default async function train([data]: [string[]], flags: Flags, log: Log): Promise<void> {
  await learn(await loadTrainingConfig(data, flags, log), flags, log, false);
}
