import { existsSync } from 'node:fs';
import { splitAddress } from '../../../base/address.js';
import { failure } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { checkOutput, printLines } from '../../../base/process.js';
import { type KeyCounts, writeModel } from '../../../learning/model-file.js';
import { RemovedModels } from '../../../parameter-server/checkpoints/removed-models.js';
import { foldersOf, modelOf, readStates } from '../../../parameter-server/checkpoints/saved.js';
import { progressOf, SHARE_THAT_WILL_DO } from '../../../parameter-server/shard/rebuild.js';
import type { RestoredState } from '../../../parameter-server/shard/state.js';
import { allExtensions } from '../../../training/extension.js';
import { loadAllModelTools } from '../../../training/model-type.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import { withLiveShards } from '../live-shards.js';

/** The live model is then not what callers get, and a file of it would likely be served next. */
function refuseUnserved(isRebuilding: boolean, isHeld: boolean): void {
  if (!isRebuilding && !isHeld) return;
  const reason = isRebuilding ? 'is rebuilding, and has not caught up' : 'is held back by the guard';
  throw failure(
    `The live model ${reason}. Use the served one, in publish.file, or add --live to export it regardless.`,
  );
}

/** Shards that were saved a moment apart still make one model. One that lacks much of what the others have does not. */
function refuseUneven(states: RestoredState[]): void {
  const counts = states.map(({ header }) => progressOf(header));
  const least = Math.min(...counts);
  const most = Math.max(...counts);
  if (least >= SHARE_THAT_WILL_DO * most) return;
  throw failure(
    `One shard was saved at ${least} examples and another at ${most}. Run a trainer and stop it with SIGTERM, or add --live to export them regardless.`,
  );
}

/** The newest checkpoints, or if those no longer have the model of this name, what the shards have kept of it. */
async function statesWith(name: string | undefined, roots: string[], log: Log): Promise<RestoredState[]> {
  const newest = await readStates(roots, log, true);
  if (name === undefined || newest.some(({ state }) => state.models.some(({ entrant }) => entrant.name === name)))
    return newest;
  const places: string[] = [];
  for (const { place } of foldersOf(roots)) {
    const removed = (await new RemovedModels(place).list()).find(({ entrant }) => entrant.name === name);
    if (!removed) return newest;
    places.push(removed.folder.place);
  }
  log.info(`${name} has been removed, and is exported as it was then`);
  return readStates(places, log, true);
}

export default async function exportModel([sources]: [string[]], flags: Flags, log: Log): Promise<void> {
  const { out, model: name } = flags as { out: string; model?: string };
  checkOutput('--out', out);
  for (const tools of await loadAllModelTools()) if (await tools.export?.(sources, out, flags, log)) return;
  const isLive =
    sources.length === 0 || sources.every((source) => !existsSync(source) && source.split(',').every(splitAddress));
  let counts: KeyCounts;
  if (isLive) {
    counts = await withLiveShards(sources, flags, async (cluster) => {
      await cluster.connect();
      if (!flags.live) refuseUnserved(cluster.rebuildingTo > 0, cluster.statuses[0].holdingGuards.length > 0);
      return writeModel(out, cluster.model(name));
    });
  } else {
    const states = await statesWith(name, sources, log);
    const isRebuilding = states.some(({ header }) => header.rebuild && progressOf(header) < header.rebuild.examples);
    const holds = await Promise.all(allExtensions().map((extension) => extension.isHoldingIn?.(sources)));
    if (!flags.live) refuseUnserved(isRebuilding, holds.includes(true));
    if (!flags.live) refuseUneven(states);
    counts = await writeModel(out, modelOf(states, name));
  }
  await printLines([`Wrote ${out}: ${formatCount(counts.keys)} keys`]);
}
