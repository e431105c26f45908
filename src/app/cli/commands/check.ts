import { isDeepStrictEqual } from 'node:util';
import { failure, quote, usageError } from '../../../base/errors.js';
import { forwardingLog, type Log } from '../../../base/log.js';
import { printable } from '../../../base/printable.js';
import type { Flags } from '../../../base/process.js';
import { printLines } from '../../../base/process.js';
import { requireRights } from '../../../kafka/rights/require.js';
import { adaptSpec } from '../../../learning/inference/adapt.js';
import { readModel } from '../../../learning/model-file.js';
import { isSolverType } from '../../../learning/model-type.js';
import { optimizerSettings } from '../../../learning/optimizers/create.js';
import { shardFoldersIn } from '../../../parameter-server/checkpoints/folder.js';
import { foldersOf, headersIn } from '../../../parameter-server/checkpoints/saved.js';
import { specOf } from '../../../parameter-server/client/cluster.js';
import { latestChampion } from '../../../parameter-server/model-set.js';
import type {
  ChampionState,
  Contest,
  OptimizerSettings,
  Partition,
  Settings,
} from '../../../parameter-server/rpc/generated/shard.js';
import { loadDecoders } from '../../../records/decoders.js';
import { describeLayout } from '../../../records/formats/detect.js';
import { supports } from '../../../records/model-input.js';
import { Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import { checkIdentity } from '../../../records/stream/applied-ranges.js';
import { enabledExtensions, loadModelSetPlanner, modelNames } from '../../../training/extension.js';
import { modelTypeOf } from '../../../training/model-type.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import type { Setting } from '../../../training/negotiation/setting.js';
import {
  checkName,
  columnLines,
  infer,
  sampleFor,
  settingsFor,
} from '../../../training/negotiation/spec-negotiator.js';
import { kafkaRightsOf, openSource } from '../../../training/open-source.js';
import { Rejections } from '../../../training/rejections/rejections.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { embeddedCount, reachShards } from '../../../training/shard-group.js';
import { loadConfig } from '../settings.js';

const RECORDS_SHOWN = 3;
const FEATURES_SHOWN = 60;
const WAIT_FOR_RECORDS_MS = 4000;
const WAIT_FOR_SCHEMAS_MS = 1000;

const say = (...lines: string[]): Promise<void> => printLines(lines.map(printable));

interface Stored {
  settings: Settings | undefined;
  partitions: Partition[];
  examples: number;
  /** A checkpoint has the first, and a shard's status the second. */
  reign?: ChampionState;
  contest?: Contest;
}

/** Looks at the state without changing or locking it. */
async function findStored(config: PipelineConfig): Promise<Stored | undefined> {
  const { model, shards, state } = config;
  if (shards.addresses) {
    const { cluster, close } = await reachShards(shards, shards.timeout ?? 10_000);
    await cluster.connect().finally(close);
    await say(
      ...cluster.statuses.map(
        ({ index, keys, persistent }) =>
          `Shard ${index} at ${shards.addresses?.[index]}: ${formatCount(keys)} keys${persistent ? '' : ', no state folder'}`,
      ),
    );
    return cluster.statuses.find(({ settings }) => settings);
  }
  if (isSolverType(model.type) && !supports(model.type, 'solvesOnShards')) {
    await say(`State: ${state.dir ? `in ${state.dir}` : 'none'}`);
    return undefined;
  }
  const count = embeddedCount(config);
  await say(`Shards: ${count} embedded, ${state.dir ? `with state in ${state.dir}` : 'without state'}`);
  if (!state.dir || shardFoldersIn(state.dir).length === 0) return undefined;
  const [newest] = await headersIn(foldersOf([state.dir])[0]);
  if (newest && newest.header.count !== count)
    throw failure(`${state.dir} is of ${newest.header.count} shards, not ${count}. Convert it with "freshet reshard".`);
  return newest?.header;
}

/** What the settings would do to the weights that are there already. */
async function previewChanges(config: PipelineConfig, stored: Stored | undefined): Promise<ModelSpec | undefined> {
  const seed = !stored && config.model.from ? await readModel(config.model.from) : undefined;
  const own =
    stored?.settings && ((await loadModelSetPlanner())?.mainEntry(config, stored.settings) ?? stored.settings);
  const before = own ? specOf(own) : seed?.spec;
  if (!before) return undefined;
  if (stored?.settings) checkName(stored.settings, config);
  const place = seed ? (config.model.from as string) : 'the stored model';
  const { spec, changes } = adaptSpec(before, config, place, seed !== undefined);
  const optimizer = Object.entries(optimizerSettings(config.model.optimizer, spec));
  for (const [name, value] of stored ? optimizer : []) {
    const was = own?.optimizer?.[name as keyof OptimizerSettings];
    if (name === 'vector') {
      if (!isDeepStrictEqual(was, value))
        changes.push('model.optimizer.factors or model.options differ; all weights are kept');
    } else if (was !== value)
      changes.push(`model.optimizer.${name} was ${was} and is now ${value}; all weights are kept`);
  }
  await say(
    `Goes on from ${place}, which has learned ${formatCount(stored?.examples ?? seed?.examples ?? 0)} examples${changes.length > 0 ? ':' : '. All its weights are kept.'}`,
    ...changes.map((change) => `  ${change}`),
  );
  return spec;
}

/** Who would join and leave. It refuses what a trainer would. */
async function previewLineup(
  setting: Setting,
  spec: ModelSpec,
  stored: Stored | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { config } = setting;
  if (!stored?.settings?.lineup && modelNames(config).length === 1) return;
  const changes: string[] = [];
  const log = forwardingLog(([, message]) => void changes.push(`  ${message}`));
  const settings = settingsFor(config, spec);
  const reign = latestChampion([stored?.reign, stored?.contest?.reign]);
  const lineup = await (await loadModelSetPlanner())?.plan(
    { ...setting, log },
    { reign, generation: 0, isPersistent: Boolean(stored?.settings), removedModels: async () => [] },
    stored?.settings ?? settings,
    settings,
    signal,
  );
  const names = lineup?.entrants.map(
    ({ id, name, type }) => `${name} (${type}${id === reign.champion ? ', the champion' : ''})`,
  );
  if (names) await say(`Models: ${names.join(', ')}`, ...changes);
}

async function showRecords(
  records: Records,
  spec: ModelSpec,
  { decoders, config, source, log }: Setting,
): Promise<void> {
  const names: string[] = [];
  const parser = new Parser(spec, 'learn', decoders, names);
  const { rejected, next } = parser.parse(records);
  const { rows, catalog } = parser.encoder;
  await say(
    `Format: ${describeLayout(records.layout)}; ${spec.loss} loss`,
    ...columnLines(spec).map((line) => `  ${line}`),
  );
  for (const name of catalog.takeNewColumns())
    await say(`  new column ${quote(name)}: read by value, and starts from zero`);
  for (let row = 0; row < Math.min(RECORDS_SHOWN, rows.count); row++) {
    const start = rows.starts[row];
    const end = rows.starts[row + 1];
    const shown = names.slice(start, Math.min(end, start + FEATURES_SHOWN));
    const features = shown.map(
      (name, at) =>
        name.slice(0, 80) + (rows.values[start + at] === 1 ? '' : `:${Number(rows.values[start + at].toPrecision(4))}`),
    );
    const extras = `${rows.weights[row] === 1 ? '' : `, weight ${rows.weights[row]}`}${rows.ids.has(row) ? `, id ${quote(rows.ids.get(row) as string)}` : ''}`;
    const own = Number.isNaN(rows.labels[row]) ? 'no label' : `label ${rows.labels[row]}`;
    const label = records.labels ? 'labelled by its outcome' : own;
    await say(
      `Record ${rows.records[row] + 1}: ${label}${extras}, ${end - start} features`,
      `  ${features.join('  ')}${end - start > shown.length ? '  ...' : ''}`,
    );
  }
  await say(
    `${rejected.length} of the first ${next} records are bad`,
    ...rejected.slice(0, 5).map(({ record, reason, message }) => `  record ${record + 1} (${reason}): ${message}`),
  );
  const rejections = new Rejections(log);
  rejections.first = rejected[0]?.message;
  rejections.judge(rejected.length, next, config.input.maxRejectedShare ?? (source.isFinite ? undefined : 0.5));
}

export default async function check([pipeline]: [string], flags: Flags, log: Log): Promise<void> {
  const given = await loadConfig(pipeline, flags);
  const solver = await modelTypeOf(given.model.type).loadSolver?.();
  const config = solver?.inferenceConfig?.(given) ?? given;
  await say(`${pipeline}: the settings are valid`);
  if (config.serving.kafka)
    await say(
      await (await import('../../../serving/kafka-topics.js')).probeRequests(config, config.serving.kafka, log),
    );
  const found = await findStored(config);
  // A solver infers its columns anew, and uses nothing that the shards hold.
  const stored = solver ? undefined : found;
  const known = solver ? undefined : await previewChanges(config, stored);
  // The verdict on a schema has to come before the wait for records ends.
  if (config.input.registry)
    config.input.registry.timeout = Math.min(config.input.registry.timeout, WAIT_FOR_SCHEMAS_MS);
  const decoders = await loadDecoders(config.input, log);
  const source = await openSource(config, decoders.format, log);
  try {
    await requireRights(kafkaRightsOf(config), log);
    const storedPartitions = new Map(stored?.partitions.map((partition) => [partition.name, partition]));
    const claimed = stored && source.locateAmong ? source.locateAmong(stored.partitions) : source.locate('start');
    for (const partition of await claimed) checkIdentity(storedPartitions.get(partition.name), partition);
    const problems: string[] = [];
    const setting: Setting = { config, source, decoders, log, onUnusable: (problem) => problems.push(problem) };
    const signal = source.isFinite ? new AbortController().signal : AbortSignal.timeout(WAIT_FOR_RECORDS_MS);
    signal.addEventListener('abort', decoders.cancel);
    const inference = known ? undefined : await infer(setting, signal);
    const records = known ? (await sampleFor(setting, known, signal))?.records : inference?.records;
    if (!records && problems.length > 0) throw failure(problems.at(-1) as string);
    for (const warning of inference?.warnings ?? []) await say(`Warning: ${warning}`);
    if (records) await showRecords(records, known ?? (inference?.spec as ModelSpec), setting);
    else await say('The topic has no records yet, so there is nothing to show');
    if (records) await previewLineup(setting, known ?? (inference?.spec as ModelSpec), stored, signal);
    for (const extension of enabledExtensions(config)) {
      const report = await extension.check?.(source, records?.layout);
      if (report) await say(...report.lines);
      if (report?.problems.length) throw usageError(report.problems.join(' '));
    }
  } finally {
    await source.close();
  }
}
