import { FreshetError, failure, quote } from '../../base/errors.js';
import type { Inference } from '../../learning/model-type.js';
import { describeLayout } from '../../records/formats/detect.js';
import { Parser, type Records } from '../../records/parser.js';
import { isDelimitedFormat, type ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { InferenceContext } from './context.js';

/* Finds the first records of a source that a model can use. */

/** The most names that an error lists. */
export const NAMES_IN_ERROR = 30;
/** A guessed layout under which a larger share of a topic's first records is bad is taken to be wrong. */
const MAX_BAD_SHARE = 0.9;

type Inspection = Pick<Inference, 'usable' | 'firstRejected' | 'unread'> &
  Partial<Pick<Inference, 'spec' | 'warnings'>>;

export const isAllFiltered = ({ unread }: Inspection, { count }: Records): boolean =>
  count > 0 && unread?.filtered === count;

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
          const cause = result.warnings?.find((warning) => warning.startsWith('input.filter'));
          if (cause && lastReason !== waiting) log.warn(cause);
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

/** Returns the labels that would scale a new model, if the source has such labels apart from its first records. */
export async function typicalLabelsOf(
  { source }: InferenceContext,
  signal: AbortSignal,
): Promise<number[] | undefined> {
  for await (const { typicalLabels } of source.samples(undefined, signal)) if (typicalLabels) return typicalLabels;
  return undefined;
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
