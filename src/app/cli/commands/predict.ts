import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { print } from '../../../base/process.js';
import { spellingWarnings } from '../../../learning/inference/data-warnings.js';
import { readAsText } from '../../../learning/inference/infer.js';
import { readModel } from '../../../learning/model-file.js';
import { predictionLine } from '../../../learning/predictions.js';
import { loadDecoders } from '../../../records/decoders.js';
import type { InputConfig, Limits } from '../../../records/settings.js';
import { inputSettings } from '../../../records/settings.js';
import type { ModelSpec } from '../../../records/spec.js';
import { badRecordOf } from '../../../records/stream/batch.js';
import { openSupplier } from '../../../serving/column-supplier.js';
import type { Prediction, Scores } from '../../../serving/predictor.js';
import { Predictors } from '../../../serving/predictors.js';
import { decodeForScoring } from '../../../serving/raw-records.js';
import { UnknownFieldLog } from '../../../serving/unknown-fields.js';
import { openDeadLetters } from '../../../training/input/open-source.js';
import { isAllRejected, Rejections } from '../../../training/input/rejections/rejections.js';
import { batchesToScore, openForScoring } from '../../../training/scoring/scoring.js';
import { loadConfig } from '../../settings/load.js';
import type { Override } from '../../settings/parse.js';
import { serviceOnlySettings } from '../../settings/schema.js';

/** The user may override the settings that affect only reading, since a rejected record's message may advise that. */
function specForReading(spec: ModelSpec, input: InputConfig): ModelSpec {
  const { id = spec.declared.id, dayFirst = spec.declared.dayFirst, missing = spec.declared.missing } = input;
  const defaults = inputSettings.parse({}).limits;
  const given = Object.entries(input.limits).filter(([name, value]) => value !== defaults[name as keyof Limits]);
  return {
    ...spec,
    declared: { ...spec.declared, id, dayFirst, missing },
    limits: { ...spec.limits, ...Object.fromEntries(given) },
  };
}

/** Returns a line for each record, except blank lines and comments. */
function linesOf({ results, ids, rejected, filtered }: Scores<Prediction>): string[] {
  const unscored = new Set([...rejected.map(({ record }) => record), ...filtered]);
  const lines: string[] = [];
  for (const [record, prediction] of results.entries())
    if (prediction !== undefined || unscored.has(record)) lines.push(predictionLine(prediction, ids.get(record)));
  return lines;
}

export default async function predict([path, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  // A pipeline file supplies only the settings for reading. Its dead letters and outputs belong to training.
  const config = await loadConfig(flags.pipeline as string | undefined, flags, [
    ['source', { files: data }],
    ['input.deadLetters', null],
    ['state', null],
    ['training', null],
    ['serving', null],
    ...serviceOnlySettings.map((setting): Override => [setting, null]),
  ]);
  const { input } = config;
  const model = await readModel(path);
  const spec = specForReading(model.spec, input);
  if (spec.layout.format === 'module' && !input.module && input.format === 'auto') {
    throw usageError(
      `${path} was learned through a decode module. Name it with --pipeline or --set input.module=FILE, or give --format.`,
    );
  }
  const decoders = await loadDecoders(input, log);
  const scoringDecoders = { ...decoders, decode: decodeForScoring(decoders, spec), filtersPredictions: true };
  const supplier = spec.supplied && (await openSupplier({ sections: model.sections, isForFiles: true }));
  const source = await openForScoring(data, input, scoringDecoders, log, { settings: config, supplier });
  const predictor = await new Predictors(scoringDecoders, () => supplier).load({ ...model, spec });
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
