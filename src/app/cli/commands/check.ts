import { failure, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { requireRights } from '../../../kafka/rights/require.js';
import { revisedSpec } from '../../../parameter-server/column-revisions.js';
import { loadDecoders } from '../../../records/decoders.js';
import { withoutFilter } from '../../../records/expressions/definitions.js';
import { withoutTrailer } from '../../../records/expressions/supplied.js';
import { checkIdentity } from '../../../records/stream/applied-ranges.js';
import type { Source } from '../../../records/stream/source.js';
import { kafkaRightsOf, openSource } from '../../../training/input/open-source.js';
import { enabledExtensions } from '../../../training/interfaces/extension.js';
import { modelTypeOf } from '../../../training/interfaces/model-type.js';
import type { InferenceContext } from '../../../training/negotiation/context.js';
import { withNewExpressions } from '../../../training/negotiation/expressions.js';
import { sampleFor } from '../../../training/negotiation/samples.js';
import { infer } from '../../../training/negotiation/spec.js';
import { loadConfig } from '../../settings/load.js';
import { checkColumnNames } from '../check/columns.js';
import { previewRecords } from '../check/records.js';
import { findStoredModel, previewChanges, previewModelSet, type StoredModel } from '../check/stored-model.js';
import { printReport } from '../output.js';

const WAIT_FOR_RECORDS_MS = 4000;
/** A missing schema must be reported before the wait for records ends. */
const WAIT_FOR_SCHEMAS_MS = 1000;

/** Fails if a stored position belongs to an earlier topic or file of the same name. */
async function checkPartitions(source: Source, stored: StoredModel | undefined): Promise<void> {
  const byName = new Map(stored?.partitions.map((partition) => [partition.name, partition]));
  const partitions = stored && source.locateAmong ? source.locateAmong(stored.partitions) : source.locate('start');
  for (const partition of await partitions) checkIdentity(byName.get(partition.name), partition);
}

export default async function check([pipeline]: [string], flags: Flags, log: Log): Promise<void> {
  const given = await loadConfig(pipeline, flags);
  const solver = await modelTypeOf(given.model.type).loadSolver?.();
  const config = solver?.inferenceConfig?.(given) ?? given;
  await printReport(`${pipeline}: the settings are valid`);
  if (config.serving.kafka) {
    const { probeTopics } = await import('../../../serving/kafka-topics.js');
    await printReport(await probeTopics(config, config.serving.kafka, log));
  }
  const found = await findStoredModel(config);
  // A solver infers its columns from scratch, and uses nothing that the shards hold.
  const stored = solver ? undefined : found;
  const storedSpec = solver ? undefined : await previewChanges(config, stored);
  const { registry } = config.input;
  if (registry) registry.timeout = Math.min(registry.timeout, WAIT_FOR_SCHEMAS_MS);
  const decoders = await loadDecoders(config.input, log);
  const source = await openSource(config, decoders.format, log, { isDryRun: true });
  try {
    await requireRights(kafkaRightsOf(config), log);
    await checkPartitions(source, stored);
    const problems: string[] = [];
    const context: InferenceContext = {
      config,
      source,
      decoders,
      log,
      onUnusable: (problem) => problems.push(problem),
    };
    const signal = source.isFinite ? new AbortController().signal : AbortSignal.timeout(WAIT_FOR_RECORDS_MS);
    signal.addEventListener('abort', decoders.cancel);
    const inference = storedSpec ? undefined : await infer(context, signal);
    // As if the filter were new, its columns are checked before it can drop every record of the sample.
    const continued = storedSpec && (await withNewExpressions(context, withoutFilter(storedSpec), storedSpec, signal));
    const spec = continued ?? inference?.spec;
    const records = continued ? (await sampleFor(context, continued, signal))?.records : inference?.records;
    if (!records && problems.length > 0) throw failure(problems.at(-1) as string);
    for (const warning of inference?.warnings ?? []) await printReport(`Warning: ${warning}`);
    if (records && spec) {
      const revised = revisedSpec(spec, stored?.columnRevisions ?? []);
      checkColumnNames(records, revised, context);
      await previewRecords(records, revised, context);
      await previewModelSet(context, spec, stored, signal);
    } else await printReport('The topic has no records yet, so there is nothing to show');
    for (const extension of enabledExtensions(config)) {
      const report = await extension.check?.(source, records && withoutTrailer(records.layout));
      if (report) await printReport(report.lines);
      if (report?.problems.length) throw usageError(report.problems.join(' '));
    }
  } finally {
    await source.close();
  }
}
