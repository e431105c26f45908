import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { type Flags, print } from '../../../base/process.js';
import { refusalOfExpressions } from '../../../learning/inference/expression-checks.js';
import { specForShowing } from '../../../learning/inference/showing.js';
import { type LoadedDecoders, loadDecoders } from '../../../records/decoders.js';
import { ownEndOf } from '../../../records/expressions/supplied.js';
import { ExternalLabel, externalLabelOf, externalLabelRejection } from '../../../records/external-labels.js';
import { Rejection } from '../../../records/rejection.js';
import { isSparseFormat, type ModelSpec } from '../../../records/spec.js';
import { position } from '../../../records/stream/ranges.js';
import { type BadRecord, locationOf, type Piece, type Source } from '../../../records/stream/source.js';
import { openSource } from '../../../training/input/open-source.js';
import { Rejections } from '../../../training/input/rejections/rejections.js';
import type { InferenceContext } from '../../../training/negotiation/context.js';
import { firstUsable } from '../../../training/negotiation/samples.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { loadConfig } from '../../settings/load.js';
import type { Override } from '../../settings/parse.js';
import { serviceOnlySettings } from '../../settings/schema.js';
import { RowReader, valueJson } from '../features/rows.js';
import { dropJoinOfTopics } from '../outcome-files.js';

/** The settings that would store something, or would repeat or reorder the records. */
const UNUSED_SETTINGS = ['input.deadLetters', 'state', 'training', 'serving', ...serviceOnlySettings];

function loadSettings(pipeline: string, data: string[], flags: Flags, log: Log): Promise<PipelineConfig> {
  const overrides = UNUSED_SETTINGS.map((setting): Override => [setting, null]);
  if (data.length > 0) overrides.push(['source', { files: data }]);
  return loadConfig(pipeline, flags, overrides, (settings) => {
    if (dropJoinOfTopics(settings)) log.info('"features" does not join the topic of outcomes, so it shows no labels');
  });
}

/** Returns undefined if the source has no records. */
async function inferFromSource(context: InferenceContext, signal: AbortSignal): Promise<ModelSpec | undefined> {
  const { config, decoders } = context;
  const sample = await firstUsable(context, undefined, signal, (records, { feed }) => ({
    records,
    feed,
    usable: records.count,
    firstRejected: undefined,
  }));
  if (!sample) return undefined;
  const { format } = sample.records.layout;
  if (isSparseFormat(format))
    throw usageError(`"features" shows columns, and ${format} text has none. "freshet check" shows its features.`);
  const spec = specForShowing(sample.records, config, decoders);
  const refusal = refusalOfExpressions(spec, sample.records, decoders);
  if (refusal) throw usageError(refusal);
  // The files of a backfill may have another format than the topic after them.
  return { ...spec, feed: sample.feed ? sample.feed.layout : spec.layout };
}

/** Returns a line for each record of a piece that passes the filter, and the piece's bad records. */
function linesOf(piece: Piece, rows: RowReader, spec: ModelSpec): { lines: string[]; bad: BadRecord[] } {
  const { layout, bytes, spans, labels, provenance } = piece;
  const { count, starts, ends } = spans;
  const lines: string[] = [];
  const bad: BadRecord[] = [];
  rows.open({ layout, bytes, count, starts, ends });
  for (let record = 0; record < count; record++) {
    const label = labels?.[record];
    try {
      const row = label === ExternalLabel.heartbeat || label === ExternalLabel.dropped ? undefined : rows.read(record);
      if (!row) continue;
      if (label !== undefined && label > ExternalLabel.positive) throw externalLabelRejection(label);
      if (label !== undefined)
        row.set(spec.declared.label as string, externalLabelOf(piece, record, spec.loss) as number);
      lines.push(`${valueJson(row)}\n`);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      const at = locationOf(provenance, spans.offsets[record], spans.places[record]);
      const own = bytes.subarray(starts[record], ownEndOf(layout, bytes, ends[record]));
      bad.push({ at, reason: error.reason, message: error.message, bytes: own });
    }
  }
  return { lines, bad };
}

async function printRecords(source: Source, config: PipelineConfig, decoders: LoadedDecoders, log: Log): Promise<void> {
  const { signal } = new AbortController();
  const spec = await inferFromSource({ config, source, decoders, log }, signal);
  if (!spec) return log.warn('The topic has no records yet');
  const rows = new RowReader(spec, decoders);
  const rejections = new Rejections(log);
  const counts = { records: 0, printed: 0, rejected: 0 };
  const pieces = source.read({
    spec,
    signal,
    resume: async (partitions) => partitions.map(({ origin }) => position(origin)),
    reject: (record) => rejections.take([record]),
  });
  for await (const piece of pieces) {
    await decoders.prepare?.({ ...piece.spans, layout: piece.layout, bytes: piece.bytes });
    const { lines, bad } = linesOf(piece, rows, spec);
    await rejections.take(bad);
    await print(lines.join(''));
    counts.records += piece.spans.count;
    counts.printed += lines.length;
    counts.rejected += bad.length;
  }
  log.info('Printed the records', counts);
  rejections.throwIfTooMany(counts.rejected, counts.records, config.input.maxRejectedShare);
}

export default async function features([pipeline, data]: [string, string[]], flags: Flags, log: Log): Promise<void> {
  const config = await loadSettings(pipeline, data, flags, log);
  const decoders = await loadDecoders(config.input, log);
  const source = await openSource(config, decoders.format, log, { isDryRun: true });
  try {
    await printRecords(source, config, decoders, log);
  } finally {
    await source.close();
  }
}
