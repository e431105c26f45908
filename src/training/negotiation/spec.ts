import { quote, usageError } from '../../base/errors.js';
import { inferSpec } from '../../learning/inference/infer.js';
import { readLeaves } from '../../learning/inference/leaves.js';
import type { Inference } from '../../learning/model-type.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import { rawColumnsRead } from '../../records/expressions/definitions.js';
import { withoutTrailer } from '../../records/expressions/supplied.js';
import { foldName } from '../../records/features/column-names.js';
import { declaredRole } from '../../records/features/columns.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { Records } from '../../records/parser.js';
import { type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import { sourceTraits } from '../interfaces/connector.js';
import { withReviews } from '../late-columns/first-records.js';
import { optimizerFor } from '../settings/optimizer-choice.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { InferenceContext } from './context.js';
import { firstUsable, isAllFiltered, NAMES_IN_ERROR } from './samples.js';

/*
 * A spec says how records become features. This file infers a spec from records, and describes it to shards.
 */

/** Returns the settings that the shards store for a model with this spec. `stored` is what they hold so far. */
export function settingsFor(config: PipelineConfig, spec: ModelSpec, stored?: Pick<Settings, 'optimizer'>): Settings {
  const { name, model, evaluation, memory, state } = config;
  return {
    model: name,
    spec: JSON.stringify(spec),
    loss: spec.loss,
    optimizer: optimizerFor(config, spec, stored?.optimizer),
    windowExamples: evaluation.windowExamples,
    admitAfter: memory.admitAfter,
    sketchBytes: memory.sketchBytes,
    expireAfterSeconds: (memory.expireAfter ?? 0) / 1000,
    maxBytes: memory.max ?? 0,
    checkpointEveryMs: Math.ceil(state.every),
    checkpointsKept: state.keep,
    maxNames: model.names,
  };
}

const lacksLabel = ({ declared, layout }: ModelSpec, { labels }: Records): boolean =>
  !declared.label && !labels && !isSparseFormat(layout.format);

/** Requests look like the stream, so a column that it lacks would hold weight that no prediction gets. */
function forFeed(spec: ModelSpec, { layout, lacks }: NonNullable<Sample['feed']>): ModelSpec {
  // An expression needs the kind of each column that it reads.
  const computedFrom = rawColumnsRead(spec).map(foldName);
  const unused = lacks.map(foldName).filter((name) => !computedFrom.includes(name));
  const columns = spec.columns.map((column): InferredColumn => {
    const isUnused =
      unused.includes(foldName(column.name)) && !column.computed && !declaredRole(spec.declared, column.name);
    return isUnused ? { name: column.name, kind: 'ignored' } : column;
  });
  return { ...spec, columns, feed: layout };
}

/** Infers a spec from the source's first usable records. Returns undefined if the signal aborts before they arrive. */
export async function infer(
  context: InferenceContext,
  signal: AbortSignal,
): Promise<(Inference & { records: Records }) | undefined> {
  const { config, source, decoders } = context;
  const leaves = config.model.leaves ? await readLeaves(config.model.leaves) : undefined;
  const { paths: files, generatedFrom } = sourceTraits(config);
  const isRereadable = files !== undefined && source.isFinite && !source.isLive;
  let typicalLabels: number[] | undefined;
  const inferFrom = async (first: Records, isPartial: boolean, allClasses?: string[]) => {
    const options = { isPartial, isOfFiles: files !== undefined, allClasses, leaves, typicalLabels };
    let records = first;
    let inference = inferSpec(records, config, decoders, options);
    const { filtered = 0 } = inference.unread ?? {};
    if (isRereadable && filtered > first.count / 2) {
      const { recordsPastFilter } = await import('./past-filter.js');
      const kept = await recordsPastFilter(files, inference.spec, context, signal);
      if (kept) {
        const labels = first.labels && new Uint8Array(kept.count);
        records = { ...kept, layout: decoders.layoutOf(kept), labels };
        inference = inferSpec(records, config, decoders, options);
      }
    } else if (source.isFinite && isAllFiltered(inference, first) && lacksLabel(inference.spec, first))
      throw usageError(
        `The filter drops all of the first ${first.count} records, and this source cannot be read twice to find the label. Set --label or input.label, or save the data to a file.`,
      );
    if (inference.refusal) throw usageError(inference.refusal);
    if (source.needsStoredLayout) inference.spec.feed = withoutTrailer(records.layout);
    const isAll = !isPartial && records.count < SAMPLE_RECORDS && records.bytes.length < SAMPLE_BYTES / 2;
    return { ...inference, spec: withReviews(inference, isPartial), records, isAll };
  };
  let inference = await firstUsable(context, undefined, signal, async (records, sample) => {
    const { isPartial, feed } = sample;
    typicalLabels = sample.typicalLabels;
    const inferred = await inferFrom(records, isPartial);
    return feed ? { ...inferred, spec: forFeed(inferred.spec, feed) } : inferred;
  });
  if (inference && (await source.resample?.(inference.spec, signal)))
    inference = await firstUsable(context, undefined, signal, (records) => inferFrom(records, false));
  if (!inference?.spec.classes || config.model.classes) return inference;
  if (isRereadable) {
    const { classesIn } = await import('./classes.js');
    const classes = await classesIn(files, inference.spec, config, decoders, signal);
    if (signal.aborted) return undefined;
    inference = await inferFrom(inference.records, false, classes);
  } else if (!generatedFrom && !(files?.length === 1 && inference.isAll)) {
    const seen = inference.spec.classes.slice(0, NAMES_IN_ERROR).map(quote).join(', ');
    throw usageError(
      `Softmax on a stream needs model.classes, since a class that comes later could never be learned. The first records have ${seen}.`,
    );
  }
  const { length } = inference.spec.classes as string[];
  if (length < 2)
    throw usageError(`Softmax needs two classes or more, and the labels show ${length}. List them in model.classes.`);
  return inference;
}

/** Refuses state that belongs to another pipeline. */
export function checkName(stored: Pick<Settings, 'model'>, { name }: PipelineConfig): void {
  if (stored.model === name) return;
  throw usageError(
    `The state is of the pipeline ${quote(stored.model)}, and this one is ${quote(name)}. Set name to the former, or use other state.`,
  );
}
