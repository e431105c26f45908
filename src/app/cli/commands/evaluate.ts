import type { Log } from '../../../base/log.js';
import { type Flags, print } from '../../../base/process.js';
import { allExtensions } from '../../../training/interfaces/extension.js';
import { formatCount, formatFigures } from '../../../training/monitoring/progress.js';
import type { ModelOnFiles, PrintedEvaluation } from '../../../training/scoring/model-on-files.js';
import { testModel } from '../../../training/solvers/evaluator.js';
import { loadScoringConfig, openModelOnFiles } from '../open-model-on-files.js';
import { printReport } from '../output.js';

async function evaluateLabelled({ model, files, config, decoders, log }: ModelOnFiles): Promise<PrintedEvaluation> {
  const test = await testModel(model, files, { decoders, log, maxRejectedShare: config.input.maxRejectedShare });
  return {
    summary: { ...test, test },
    lines: [`Test: ${formatFigures(test)} on ${formatCount(test.examples)} examples`],
  };
}

async function evaluateAny(job: ModelOnFiles): Promise<PrintedEvaluation> {
  for (const extension of allExtensions()) {
    const evaluation = await extension.evaluateFiles?.(job);
    if (evaluation) return evaluation;
  }
  return evaluateLabelled(job);
}

export default async function evaluate([path, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  const config = await loadScoringConfig(data, flags);
  const { summary, lines } = await evaluateAny(await openModelOnFiles(path, data, config, log));
  if (flags.json) await print(`${JSON.stringify(summary)}\n`);
  else await printReport(lines);
}
