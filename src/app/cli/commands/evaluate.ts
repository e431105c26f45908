import type { Log } from '../../../base/log.js';
import { type Flags, print } from '../../../base/process.js';
import { checkTextOutput } from '../../../base/storage/outputs.js';
import { externalLabelsOf } from '../../../learning/inference/external-labels.js';
import { readModel } from '../../../learning/model-file.js';
import type { FileSet } from '../../../records/stream/file-set.js';
import { overriding } from '../../../records/stream/overriding.js';
import type { Piece } from '../../../records/stream/source.js';
import { Rejections } from '../../../training/input/rejections/rejections.js';
import { allExtensions } from '../../../training/interfaces/extension.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import type { ModelOnFiles, PrintedEvaluation } from '../../../training/scoring/model-on-files.js';
import { writeReport } from '../../../training/scoring/report.js';
import { testFiguresOf } from '../../../training/scoring/test-figures.js';
import { testModel } from '../../../training/solvers/evaluator.js';
import { checkEvaluatedColumns, specForEvaluating } from '../evaluated-spec.js';
import { testLines } from '../evaluation-lines.js';
import { loadScoringConfig, openModelOnFiles } from '../open-model-on-files.js';
import { printReport } from '../output.js';

/** Returns the files as examples whose labels come from their outcomes. */
function joinedFiles(
  { model, files, readJoined, config, decoders, supplier, log }: ModelOnFiles,
  path: string,
): FileSet {
  externalLabelsOf(config)?.checkSpec(model.spec, path);
  const rejections = new Rejections(log);
  return overriding(files, {
    readAll(signal: AbortSignal, spec = model.spec): AsyncIterable<Piece> {
      const pieces = readJoined({ spec, signal, reject: (record) => rejections.take([record]) });
      return supplier ? supplier.carryOn(pieces, spec, decoders, log) : pieces;
    },
  });
}

async function evaluateLabelled(job: ModelOnFiles, path: string, report?: string): Promise<PrintedEvaluation> {
  const { model, patterns, files, config, decoders, log } = job;
  const spec = specForEvaluating(model.spec, config);
  // A model remembers the baseline that it was trained beside.
  const plan = { ...config.evaluation, baseline: config.evaluation.baseline ?? spec.declared.baseline };
  const result = await testModel({ ...model, spec }, files, decoders, {
    plan,
    log,
    maxRejectedShare: config.input.maxRejectedShare,
    checkFirst: (records) => checkEvaluatedColumns(records, spec, job),
  });
  const { evaluation, rejected } = result;
  // Scoring has used up the model's blocks, so the report reads the file again.
  if (report) await writeReport(report, await readModel(path), [{ kind: 'test', files: patterns, evaluation }]);
  const summary = testFiguresOf(result);
  const lines = testLines(summary);
  return { summary, lines: rejected > 0 ? [`Rejected ${formatCount(rejected)} records`, ...lines] : lines };
}

async function evaluateByExtension(job: ModelOnFiles): Promise<PrintedEvaluation | undefined> {
  for (const extension of allExtensions()) {
    const evaluation = await extension.evaluateFiles?.(job);
    if (evaluation) return evaluation;
  }
  return undefined;
}

export default async function evaluate([path, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  const report = flags.report as string | undefined;
  await checkTextOutput('--report', report, [path, ...data]);
  const job = await openModelOnFiles(path, data, await loadScoringConfig(data, flags), log);
  const byExtension = await evaluateByExtension(job);
  if (byExtension && report) log.warn(`${report} was not written, since --report is for labelled files`);
  const labelled = (): ModelOnFiles => (flags.outcomes ? { ...job, files: joinedFiles(job, path) } : job);
  const { summary, lines } = byExtension ?? (await evaluateLabelled(labelled(), path, report));
  if (flags.json) await print(`${JSON.stringify(summary)}\n`);
  else await printReport(lines);
}
