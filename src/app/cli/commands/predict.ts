import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { print } from '../../../base/process.js';
import { spellingWarnings } from '../../../learning/inference/data-warnings.js';
import { readAsText } from '../../../learning/inference/infer.js';
import { predictionLine } from '../../../learning/predictions.js';
import { badRecordOf } from '../../../records/stream/batch.js';
import type { Prediction, Scores } from '../../../serving/predictor.js';
import { Predictors } from '../../../serving/predictors.js';
import { UnknownFieldLog } from '../../../serving/unknown-fields.js';
import { openDeadLetters } from '../../../training/input/open-source.js';
import { isAllRejected, Rejections } from '../../../training/input/rejections/rejections.js';
import { batchesToScore } from '../../../training/scoring/scoring.js';
import { loadScoringConfig, openModelOnFiles } from '../open-model-on-files.js';

/** Returns a line for each record, except blank lines and comments. */
function linesOf({ results, ids, rejected, filtered }: Scores<Prediction>): string[] {
  const unscored = new Set([...rejected.map(({ record }) => record), ...filtered]);
  const lines: string[] = [];
  for (const [record, prediction] of results.entries())
    if (prediction !== undefined || unscored.has(record)) lines.push(predictionLine(prediction, ids.get(record)));
  return lines;
}

export default async function predict([path, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  const config = await loadScoringConfig(data, flags);
  const { input } = config;
  const { model, files: source, decoders, supplier } = await openModelOnFiles(path, data, config, log);
  const { spec } = model;
  const predictor = await new Predictors(decoders, () => supplier).load(model);
  const deadLetters = await openDeadLetters(config, log);
  const rejections = new Rejections(log, deadLetters);
  const unknownLog = new UnknownFieldLog(log);
  let records = 0;
  let rejected = 0;
  for await (const batch of batchesToScore(source, spec, 1, new AbortController().signal)) {
    await decoders.prepare?.(batch);
    if (records === 0)
      for (const warning of spellingWarnings(spec, readAsText(batch, spec.limits, decoders).rows)) log.warn(warning);
    const scores = await predictor.predict(batch);
    if (scores.rejected.length > 0) await rejections.take(scores.rejected.map((record) => badRecordOf(batch, record)));
    const lines = linesOf(scores);
    await print(lines.join(''));
    records += lines.length;
    rejected += scores.rejected.length;
    unknownLog.note(scores);
    // Reading further would only print more lines of NaN.
    if (isAllRejected({ records, rejectedInAll: rejected }))
      rejections.throwIfTooMany(rejected, records, input.maxRejectedShare);
  }
  await deadLetters?.close();
  if (records === 0) log.warn('The data has no rows');
  if (rejected > 0) log.warn(`${rejected} of ${records} records were rejected, and their lines read NaN`);
  rejections.throwIfTooMany(rejected, records, input.maxRejectedShare);
}
