import { FreshetError, failure, quote, usageError } from '../../base/errors.js';
import { describeColumns, inferSpec } from '../../learning/inference/infer.js';
import { readLeaves } from '../../learning/inference/leaves.js';
import type { Inference } from '../../learning/model-type.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import { describeLayout } from '../../records/formats/detect.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { leafFeaturesOf } from '../../records/model-input.js';
import { Parser, type Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import { sourceTraits } from '../interfaces/connector.js';
import { optimizerFor } from '../settings/optimizer-choice.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { InferenceContext } from './context.js';

/*
 * A spec says how records become features. This file infers a spec from records, and describes it to shards and users.
 */

/** The most names that an error lists, and the most that a description of the columns lists for one role. */
const NAMES_IN_ERROR = 30;
const NAMES_LISTED = 40;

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

/**
 * Passes samples to `inspect` until one has a usable row, so that bad records at the start of a topic decide nothing.
 * Returns undefined if the signal aborts first.
 */
async function firstUsable<Result extends Pick<Inference, 'usable' | 'firstRejected'> & { spec?: ModelSpec }>(
  { config, source, decoders, log, onUnusable, onRejected }: InferenceContext,
  spec: ModelSpec | undefined,
  signal: AbortSignal,
  inspect: (records: Records, sample: Sample) => Result,
): Promise<Result | undefined> {
  let lastReason = '';
  try {
    for await (const sample of source.samples(spec, signal)) {
      let reason: string;
      let problem: string;
      try {
        const records = sample.read();
        await decoders.prepare?.(records);
        records.layout = decoders.layoutOf(records);
        const result = inspect(records, sample);
        // A stream whose format is set can be read past any number of bad records. In a file, they are counted as it is
        // read.
        const mayReadPastBadRecords = sample.isLast && (source.isFinite || config.input.format !== 'auto');
        if (result.usable > 0 || mayReadPastBadRecords) return result;
        const layout = describeLayout(records.layout);
        const message = result.firstRejected?.message ?? 'none has a label';
        const columns = result.spec?.columns.slice(0, NAMES_IN_ERROR).map(({ name }) => quote(name)) ?? [];
        reason = `read as ${layout}, ${message}`;
        if (columns.length > 0) reason += `. They have the columns ${columns.join(', ')}`;
        problem = `None of the first ${records.count} records, read as ${layout}, is an example: ${message}.`;
        if (sample.isLast) throw failure(`${problem} Set input.format to read on regardless.`);
      } catch (error) {
        if (sample.isLast || !(error instanceof FreshetError) || error.code !== 'usage') throw error;
        reason = error.message;
        problem = error.message;
      }
      if (sample.seen) onRejected?.({ rejected: sample.seen, records: sample.seen, reason });
      if (onUnusable) onUnusable(problem);
      else if (reason !== lastReason) log.warn(`${problem} Waiting for more records.`);
      lastReason = reason;
    }
    return undefined;
  } finally {
    onRejected?.(undefined);
  }
}

/** Infers a spec from the source's first usable records. Returns undefined if the signal aborts before they arrive. */
export async function infer(
  context: InferenceContext,
  signal: AbortSignal,
): Promise<(Inference & { records: Records }) | undefined> {
  const { config, source, decoders } = context;
  const leaves = config.model.leaves ? await readLeaves(config.model.leaves) : undefined;
  const { paths: files, generatedFrom } = sourceTraits(config);
  const inferFrom = (records: Records, isPartial: boolean, allClasses?: string[]) => {
    const inference = inferSpec(records, config, decoders, {
      isPartial,
      isOfFiles: files !== undefined,
      allClasses,
      leaves,
    });
    if (inference.refusal) throw usageError(inference.refusal);
    if (source.needsStoredLayout) inference.spec.feed = records.layout;
    const isAll = !isPartial && records.count < SAMPLE_RECORDS && records.bytes.length < SAMPLE_BYTES / 2;
    return { ...inference, records, isAll };
  };
  let inference = await firstUsable(context, undefined, signal, (records, { isPartial }) =>
    inferFrom(records, isPartial),
  );
  if (!inference?.spec.classes || config.model.classes) return inference;
  if (files && source.isFinite && !source.isLive) {
    const { classesIn } = await import('./classes.js');
    const classes = await classesIn(files, inference.spec, config, decoders, signal);
    if (signal.aborted) return undefined;
    inference = inferFrom(inference.records, false, classes);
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

/** Returns the first sample in which an existing model finds a usable row. */
export function sampleFor(
  context: InferenceContext,
  spec: ModelSpec,
  signal: AbortSignal,
): Promise<{ records: Records } | undefined> {
  return firstUsable(context, spec, signal, (records) => {
    const parser = new Parser(spec, 'learn', context.decoders);
    const { rejected } = parser.parse(records);
    return { records, usable: parser.encoder.rows.count, firstRejected: rejected[0] };
  });
}

function listNames(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_LISTED).map((name) => (/^[\w.()-]+$/.test(name) ? name : quote(name)));
  const more = names.length > NAMES_LISTED ? ` and ${names.length - NAMES_LISTED} more` : '';
  return shown.join(', ') + more;
}

/** Describes a spec's columns, with one line for each role. */
export function columnLines(spec: ModelSpec): string[] {
  const lines = [...describeColumns(spec)].map(([role, names]) => `${role}: ${listNames(names)}`);
  if (spec.classes) lines.push(`classes: ${listNames(spec.classes)}`);
  if (spec.leaves) lines.push(`leaves: ${leafFeaturesOf(spec.leaves).describe(spec.leaves)}`);
  return lines;
}

/** Refuses state that belongs to another pipeline. */
export function checkName(stored: Pick<Settings, 'model'>, { name }: PipelineConfig): void {
  if (stored.model === name) return;
  throw usageError(
    `The state is of the pipeline ${quote(stored.model)}, and this one is ${quote(name)}. Set name to the former, or use other state.`,
  );
}
