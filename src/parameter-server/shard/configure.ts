import { isDeepStrictEqual } from 'node:util';
import { quote } from '../../base/errors.js';
import { isSame, latestChampion, modelEntriesOf, revisionOf } from '../model-set.js';
import { assertRequest, Refused } from '../refusal.js';
import type { ChampionState, Configure, ModelEntry, Reply, Settings } from '../rpc/generated/shard.js';
import type { ShardContext } from './context.js';
import type { ShardModel } from './shard-model.js';
import { ShardState } from './state.js';
import { statusReply } from './status.js';
import { checkSettings, slotLayoutOf } from './validation.js';

/* Handlers of the requests that change a shard's settings, its model set or its champion. */

/** A change of the model set takes two calls. The second has the `returning` models, which were loaded in between. */
export function configure(request: Configure, shard: ShardContext, returning?: ShardModel[]): Reply | Promise<Reply> {
  const { settings, onlyIfAbsent, generation, reign: championState } = request;
  checkSettings(settings);
  const { state } = shard;
  if (state) {
    checkSamePipeline(state, settings);
    if (championState && state.promote(championState)) shard.markDirty();
    if (onlyIfAbsent || isDeepStrictEqual(state.settings, settings)) return statusReply(shard);
    checkChange(state, settings);
    // Other requests are handled during the swap, so the second call checks everything again.
    if (state.settings.lineup && !returning)
      return swapModels(shard, state, modelEntriesOf(settings)).then((loaded) => configure(request, shard, loaded));
    state.configure(settings, returning);
  }
  shard.state ??= new ShardState(shard.index, shard.count, generation, settings);
  shard.state.promote(latestChampion([championState]));
  shard.markDirty();
  return statusReply(shard);
}

function checkSamePipeline(state: ShardState, { model }: Settings): void {
  if (state.settings.model === model) return;
  const remedy = 'Use that name, or give this pipeline shards and state of its own';
  throw new Refused(
    'INCOMPATIBLE',
    `it holds the model of pipeline ${quote(state.settings.model)}, not ${quote(model)}. ${remedy}`,
  );
}

/** If trainers change the model set at the same time, the first to reach shard 0 wins. None may drop the champion. */
function checkChange(state: ShardState, settings: Settings): void {
  assertRequest(state.settings.loss === settings.loss, 'its model has another loss');
  const entries = modelEntriesOf(settings);
  const revisionsAhead = revisionOf(settings) - revisionOf(state.settings);
  const isConflict = state.index === 0 && revisionsAhead === 0 && !isSame(settings.lineup, state.settings.lineup);
  const keepsChampion = entries.some(({ id }) => id === state.championState.champion);
  if (revisionsAhead < 0 || isConflict || !keepsChampion) throw new Refused('STALE', 'its models have changed');
  for (const entry of entries) {
    const current = state.model(entry.id)?.entry ?? entry;
    assertRequest(isDeepStrictEqual(slotLayoutOf(current), slotLayoutOf(entry)), 'its keys have another shape');
  }
}

/** Saves the models that leave the model set, and loads the ones that return to it. */
async function swapModels(shard: ShardContext, state: ShardState, entries: ModelEntry[]): Promise<ShardModel[]> {
  const { checkpointer, removedModels } = shard;
  if (!checkpointer || !removedModels) return [];
  return checkpointer.exclusively(async () => {
    const leaving = state.models.filter((model) => !entries.some(({ id }) => id === model.entry.id));
    const returning: ShardModel[] = [];
    for (const entry of entries.filter(({ id, returned }) => returned && !state.model(id))) {
      const model = await removedModels.load(entry);
      if (model) returning.push(model);
    }
    for (const model of leaving) await removedModels.save(state, model);
    return returning;
  });
}

export async function promote(championState: ChampionState, shard: ShardContext): Promise<Reply> {
  const state = shard.requireState();
  if (!state.model(championState.champion)) throw new Refused('STALE', 'its models have changed');
  if (state.promote(championState)) shard.markDirty();
  if (shard.checkpointer) await shard.save();
  return statusReply(shard);
}
