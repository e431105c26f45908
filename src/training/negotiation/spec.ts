import { FreshetError, failure, quote, usageError } from '../../base/errors.js';
import { describeColumns, inferSpec } from '../../learning/inference/infer.js';
import { readLeaves } from '../../learning/inference/leaves.js';
import type { Inference } from '../../learning/model-type.js';
import { optimizerSettings } from '../../learning/optimizers/create.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import { withoutTrailer } from '../../records/expressions/supplied.js';
import { isWithheld } from '../../records/features/columns.js';
import { describeLayout } from '../../records/formats/detect.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { leafFeaturesOf } from '../../records/model-input.js';
import { Parser, type Records } from '../../records/parser.js';
import { isDelimitedFormat, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import { sourceTraits } from '../interfaces/connector.js';
import { withReviews } from '../late-columns/first-records.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { InferenceContext } from './context.js';

/*
 * A spec says how records become features. This file infers a spec from records, and describes it to shards and users.
 */

/** The most names that an error lists, and the most that a description of the columns lists for one role. */
const NAMES_IN_ERROR = 30;
const NAMES_LISTED = 40;
/** A guessed layout under which a larger share of a topic's first records is bad is taken to be wrong. */
const MAX_BAD_SHARE = 0.9;

/** Returns the settings that the shards store for a model with this spec. */
export function settingsFor({ name, model, evaluation, memory, state }: PipelineConfig, spec: ModelSpec): Settings {
  return {
    model: name,
    spec: JSON.stringify(spec),
    loss: spec.loss,
    optimizer: optimizerSettings(model.optimizer, spec),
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

type Inspection = Pick<Inference, 'usable' | 'firstRejected' | 'unread'> & { spec?: ModelSpec };

const isAllFiltered = ({ unread }: Inspection, { count }: Records): boolean => count > 0 && unread?.filtered === count;

const lacksLabel = ({ declared, layout }: ModelSpec, { labels }: Records): boolean =>
  !declared.label && !labels && !isSparseFormat(layout.format);

/**
 * Any text can be read as a table without a header, and a few of its lines may happen to start with a label. A topic
 * keeps its layout for good, so those few must not decide it.
 */
function isAccidentalTable({ usable, unread }: Inspection, { layout }: Records, { input }: PipelineConfig): boolean {
  const isGuess = input.format === 'auto' && !input.columns && !input.delimiter && isDelimitedFormat(layout.format);
  const { rejected = 0 } = unread ?? {};
  return isGuess && rejected > Math.max(MAX_BAD_SHARE, input.maxRejectedShare ?? 0) * (rejected + usable);
}

/**
 * Passes samples to `inspect` until one has a usable row, so that bad records at the start of a topic decide nothing.
 * Returns undefined if the signal aborts first.
 */
export async function firstUsable<Result extends Inspection>(
  { config, source, decoders, log, onUnusable, onRejected }: InferenceContext,
  spec: ModelSpec | undefined,
  signal: AbortSignal,
  inspect: (records: Records, sample: Sample) => Result | Promise<Result>,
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
        const result = await inspect(records, sample);
        // A stream whose format is set can be read past any number of bad records. In a file, they are counted as it is
        // read.
        const mayReadPastBadRecords = sample.isLast && (source.isFinite || config.input.format !== 'auto');
        if (mayReadPastBadRecords || (result.usable > 0 && !isAccidentalTable(result, records, config))) return result;
        if (isAllFiltered(result, records) && !sample.isLast) {
          const waiting = 'The filter has dropped every record so far.';
          if (onUnusable) onUnusable(waiting);
          else if (lastReason !== waiting) log.info(`${waiting} Waiting for more records.`);
          lastReason = waiting;
          continue;
        }
        const layout = describeLayout(records.layout);
        const message =
          result.firstRejected?.message ?? `none ${config.input.filter ? 'passes input.filter and ' : ''}has a label`;
        const columns = result.spec?.columns.slice(0, NAMES_IN_ERROR).map(({ name }) => quote(name)) ?? [];
        reason = `read as ${layout}, ${message}`;
        if (columns.length > 0) reason += `. They have the columns ${columns.join(', ')}`;
        const share = result.usable > 0 ? 'Hardly any' : 'None';
        problem = `${share} of the first ${records.count} records, read as ${layout}, is an example: ${message}.`;
        if (sample.isLast) throw failure(`${problem} Set input.format to read on regardless.`);
      } catch (error) {
        if (sample.isLast || !(error instanceof FreshetError) || error.code !== 'usage') throw error;
        reason = error.message;
        problem = error.message;
      }
      if (sample.isRetry) continue;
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
  const isRereadable = files !== undefined && source.isFinite && !source.isLive;
  const inferFrom = async (first: Records, isPartial: boolean, allClasses?: string[]) => {
    const options = { isPartial, isOfFiles: files !== undefined, allClasses, leaves };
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
  let inference = await firstUsable(context, undefined, signal, async (records, { isPartial, feed }) => {
    const inferred = await inferFrom(records, isPartial);
    if (feed) inferred.spec.feed = feed.layout;
    return inferred;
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

/** Returns the first sample in which an existing model finds a usable row. */
export function sampleFor(
  context: InferenceContext,
  spec: ModelSpec,
  signal: AbortSignal,
): Promise<{ records: Records } | undefined> {
  return firstUsable(context, spec, signal, (records) => {
    const parser = new Parser(spec, 'learn', context.decoders);
    const { rejected, filtered } = parser.parse(records);
    const unread = { rejected: rejected.length, filtered: filtered.length };
    return { records, usable: parser.encoder.rows.count, firstRejected: rejected[0], unread };
  });
}

function listNames(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_LISTED).map((name) => (/^[\w.()-]+$/.test(name) ? name : quote(name)));
  const more = names.length > NAMES_LISTED ? ` and ${names.length - NAMES_LISTED} more` : '';
  return shown.join(', ') + more;
}

/** Describes a spec's columns, with one line for each role. */
export function columnLines(spec: ModelSpec): string[] {
  const withheld = new Set(spec.columns.filter((column) => isWithheld(spec.declared, column)));
  const byRole = describeColumns({ ...spec, columns: spec.columns.filter((column) => !withheld.has(column)) });
  for (const { name, review } of withheld) {
    const role = review?.leak ? 'withheld as a leak' : 'waiting for values';
    byRole.set(role, [...(byRole.get(role) ?? []), name]);
  }
  const lines = [...byRole].map(([role, names]) => `${role}: ${listNames(names)}`);
  const computed = spec.columns.filter((column) => column.computed).map(({ name }) => name);
  if (computed.length > 0) lines.push(`computed: ${listNames(computed)}`);
  if (spec.declared.filter) lines.push(`filter: ${spec.declared.filter}`);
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
