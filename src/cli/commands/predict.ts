import { type InputConfig, type Limits, pipelineSchema } from '../../config/schema.js';
import { quote, usageError } from '../../errors.js';
import type { ModelSpec } from '../../features/spec.js';
import { readRaw } from '../../formats/infer.js';
import { Parser } from '../../formats/parser.js';
import { spellingSuspicions } from '../../formats/suspicions.js';
import type { Log } from '../../log.js';
import { LinearBatch } from '../../models/linear.js';
import { predictionLines } from '../../models/predictions.js';
import { Rejections } from '../../pipeline/rejections.js';
import { batchesToScore, openForScoring } from '../../pipeline/scoring.js';
import { KeyStore } from '../../shards/key-store.js';
import { loadDecoders } from '../../sources/decoders.js';
import { openDeadLetters } from '../../sources/open.js';
import { readModel } from '../../storage/model-file.js';
import { badRecordOf } from '../../workers/batch.js';
import { print } from '../process.js';
import { type Flags, loadConfig } from '../settings.js';

/** The settings that only say how to read are the caller's, since a rejected record's message may ask for them. */
function specForReading(spec: ModelSpec, input: InputConfig): ModelSpec {
  const { id = spec.declared.id, dayFirst = spec.declared.dayFirst, missing = spec.declared.missing } = input;
  const usual = pipelineSchema.shape.input.parse({}).limits;
  const given = Object.entries(input.limits).filter(([name, value]) => value !== usual[name as keyof Limits]);
  return {
    ...spec,
    declared: { ...spec.declared, id, dayFirst, missing },
    limits: { ...spec.limits, ...Object.fromEntries(given) },
  };
}

export default async function predict([path, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  // A pipeline file lends its way of reading; its dead letters belong to training.
  const config = await loadConfig(flags.pipeline as string | undefined, flags, [
    ['source', { files: data }],
    ['input.deadLetters', null],
    ['state', null],
    ['training', null],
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
  const source = await openForScoring(data, input, decoders, log);
  const weights = KeyStore.forScoring();
  for await (const block of model.blocks) weights.load(block);
  const parser = new Parser(spec, 'predict', decoders);
  const linear = new LinearBatch(spec, parser.encoder.rows);
  const deadLetters = await openDeadLetters(config, log);
  const rejections = new Rejections(log, deadLetters);
  const { rows } = parser.encoder;
  let [records, rejected] = [0, 0];
  for await (const batch of batchesToScore(source, spec, 1, new AbortController().signal)) {
    await decoders.prepare?.(batch);
    if (records === 0)
      for (const warning of spellingSuspicions(spec, readRaw(batch, spec.limits, decoders).rows)) log.warn(warning);
    for (let first = 0; first < batch.count; ) {
      const parsed = parser.parse(batch, first);
      if (parsed.rejected.length > 0) await rejections.take(parsed.rejected.map((one) => badRecordOf(batch, one)));
      await print(
        predictionLines(
          spec,
          rows,
          parsed,
          linear.score((keys) => weights.pull(keys)),
        ),
      );
      records += rows.count + parsed.rejected.length + parsed.filtered.length;
      rejected += parsed.rejected.length;
      first = parsed.next;
    }
    const unknown = parser.encoder.catalog.takeNewColumns();
    if (unknown.length > 0) log.warn(`The model did not start with the column ${unknown.map(quote).join(', ')}`);
  }
  await deadLetters?.close();
  if (records === 0) log.warn('The data has no rows');
  if (rejected > 0) log.warn(`${rejected} of ${records} records were rejected, and their lines read NaN`);
  rejections.judge(rejected, records, input.maxRejectedShare);
}
