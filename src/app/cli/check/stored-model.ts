import { isDeepStrictEqual } from 'node:util';
import { failure } from '../../../base/errors.js';
import { forwardingLog, withFields } from '../../../base/log.js';
import { adaptSpec } from '../../../learning/inference/adapt.js';
import { readModel } from '../../../learning/model-file.js';
import { isSolverType } from '../../../learning/model-type.js';
import { shardFoldersIn } from '../../../parameter-server/checkpoints/folder.js';
import { foldersOf, headersIn } from '../../../parameter-server/checkpoints/saved.js';
import { specOf } from '../../../parameter-server/client/cluster.js';
import { decisionsIn, revisedSpec } from '../../../parameter-server/column-revisions.js';
import { latestChampion } from '../../../parameter-server/model-set.js';
import type {
  ChampionState,
  ColumnRevision,
  ModelSetStatus,
  OptimizerSettings,
  Partition,
  Settings,
  SettlingMark,
} from '../../../parameter-server/rpc/generated/shard.js';
import { featureChanges } from '../../../parameter-server/settling/feature-changes.js';
import { supports } from '../../../records/model-input.js';
import type { ModelSpec } from '../../../records/spec.js';
import { loadModelSetPlanner, modelNames } from '../../../training/interfaces/extension.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import type { InferenceContext } from '../../../training/negotiation/context.js';
import { checkName, settingsFor } from '../../../training/negotiation/spec.js';
import { optimizerFor } from '../../../training/settings/optimizer-choice.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { embeddedCount, reachShards } from '../../../training/shards/shard-group.js';
import { indented, printReport } from '../output.js';

/* The part of `freshet check` that reports on the stored model, and on what the settings would do to it. */

/** What a checkpoint's header and a live shard's status both tell. */
export interface StoredModel {
  settings: Settings | undefined;
  partitions: Partition[];
  examples: number;
  /** A checkpoint stores the champion's state as `reign`, and a status has it inside `modelSet`. */
  reign?: ChampionState;
  modelSet?: ModelSetStatus;
  columnRevisions?: ColumnRevision[];
  settling?: { mark?: SettlingMark };
}

/** Reads the state without changing or locking it. */
export async function findStoredModel(config: PipelineConfig): Promise<StoredModel | undefined> {
  const { model, shards, state } = config;
  if (shards.addresses) {
    const { cluster, close } = await reachShards(shards, shards.timeout ?? 10_000);
    await cluster.connect().finally(close);
    for (const { index, keys, persistent } of cluster.statuses) {
      const note = persistent ? '' : ', no state folder';
      await printReport(`Shard ${index} at ${shards.addresses[index]}: ${formatCount(keys)} keys${note}`);
    }
    const status = cluster.statuses.find(({ settings }) => settings);
    return status && { ...status, columnRevisions: status.columnRevisions?.revisions };
  }
  if (isSolverType(model.type) && !supports(model.type, 'solvesOnShards')) {
    await printReport(state.dir ? `State: in ${state.dir}` : 'State: none');
    return undefined;
  }
  const count = embeddedCount(config);
  const storage = state.dir ? `with state in ${state.dir}` : 'without state';
  await printReport(`Shards: ${count} embedded, ${storage}`);
  if (!state.dir || shardFoldersIn(state.dir).length === 0) return undefined;
  const [newest] = await headersIn((await foldersOf([state.dir]))[0]);
  if (newest && newest.header.count !== count)
    throw failure(`${state.dir} is of ${newest.header.count} shards, not ${count}. Convert it with "freshet reshard".`);
  return newest?.header;
}

function optimizerChanges(before: OptimizerSettings | undefined, after: OptimizerSettings): string[] {
  return Object.entries(after).flatMap(([name, value]) => {
    const old = before?.[name as keyof OptimizerSettings];
    if (name !== 'vector')
      return old === value ? [] : `model.optimizer.${name} was ${old} and is now ${value}; all weights are kept`;
    return isDeepStrictEqual(old, value) ? [] : 'model.optimizer.factors or model.options differ; all weights are kept';
  });
}

/** Prints what the settings would do to the stored weights, or to those of `model.from`, and returns the resulting spec. */
export async function previewChanges(
  config: PipelineConfig,
  stored: StoredModel | undefined,
): Promise<ModelSpec | undefined> {
  const seed = !stored && config.model.from ? await readModel(config.model.from) : undefined;
  const mainEntry =
    stored?.settings && ((await loadModelSetPlanner())?.mainEntry(config, stored.settings) ?? stored.settings);
  const before = mainEntry ? specOf(mainEntry) : seed?.spec;
  if (!before) return undefined;
  if (stored?.settings) checkName(stored.settings, config);
  const origin = seed ? (config.model.from as string) : 'the stored model';
  const { spec, changes } = adaptSpec(
    before,
    config,
    origin,
    seed !== undefined,
    decisionsIn(stored?.columnRevisions ?? []),
  );
  const optimizer = optimizerFor(config, spec, mainEntry?.optimizer);
  if (stored) changes.push(...optimizerChanges(mainEntry?.optimizer, optimizer));
  const revised = [before, spec].map((one) => revisedSpec(one, stored?.columnRevisions ?? []));
  if (featureChanges(revised[0], revised[1], stored?.settling?.mark?.retired).changes.length > 0)
    changes.push('callers keep getting the model as it is now, until the changed one has settled');
  const examples = formatCount(stored?.examples ?? seed?.examples ?? 0);
  const ending = changes.length > 0 ? ':' : '. All its weights are kept.';
  await printReport(`Continues from ${origin}, which has learned ${examples} examples${ending}`, indented(changes));
  return spec;
}

/** Prints which models would join and leave the model set. It refuses any change that a trainer would refuse. */
export async function previewModelSet(
  context: InferenceContext,
  spec: ModelSpec,
  stored: StoredModel | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { config } = context;
  // `lineup` is the stored name of the model set.
  if (!stored?.settings?.lineup && modelNames(config).length === 1) return;
  const changes: string[] = [];
  const log = forwardingLog(([, message, fields]) => changes.push(withFields(message, fields)));
  const championState = latestChampion([stored?.reign, stored?.modelSet?.reign]);
  const planner = await loadModelSetPlanner();
  const settings = settingsFor(config, spec, stored?.settings && planner?.mainEntry(config, stored.settings));
  const modelSet = await planner?.plan(
    { ...context, log },
    {
      championState: championState,
      generation: 0,
      isPersistent: Boolean(stored?.settings),
      removedModels: async () => [],
    },
    stored?.settings ?? settings,
    settings,
    signal,
  );
  const names = modelSet?.entrants.map(({ id, name, type }) =>
    id === championState.champion ? `${name} (${type}, the champion)` : `${name} (${type})`,
  );
  if (names) await printReport(`Models: ${names.join(', ')}`, indented(changes));
}
