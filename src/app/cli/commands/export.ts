import { existsSync } from 'node:fs';
import { splitAddress } from '../../../base/address.js';
import { failure, quote, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { printLines } from '../../../base/process.js';
import { checkOutput } from '../../../base/storage/outputs.js';
import { type KeyCounts, readModel, writeModel } from '../../../learning/model-file.js';
import { RemovedModels } from '../../../parameter-server/checkpoints/removed-models.js';
import { foldersOf, modelOf, readStates, settlingStatusesOf } from '../../../parameter-server/checkpoints/saved.js';
import { modelOnShards } from '../../../parameter-server/client/model-transfer.js';
import { isSettling, type SettlingStatuses } from '../../../parameter-server/settling/mark.js';
import { MIN_INTACT_FRACTION, progressOf } from '../../../parameter-server/shard/rebuild.js';
import type { RestoredState } from '../../../parameter-server/shard/state.js';
import { allExtensions } from '../../../training/interfaces/extension.js';
import { loadAllModelTools } from '../../../training/interfaces/model-type.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import { fittedFileOf } from '../../../training/solvers/fitted-file.js';
import { withLiveShards } from '../live-shards.js';

/** During a rebuild or a hold, callers do not get the live model. An exported file would probably be served to them. */
function assertServed(isRebuilding: boolean, isHeld: boolean): void {
  if (!isRebuilding && !isHeld) return;
  const reason = isRebuilding ? 'is rebuilding, and has not caught up' : 'is being held back';
  throw failure(
    `The live model ${reason}. Use the served one, in publish.file, or add --live to export it regardless.`,
  );
}

function warnIfSettling(statuses: SettlingStatuses, log: Log): void {
  if (!isSettling(statuses)) return;
  log.warn(
    'The changed features have not settled, so the former champion is exported. Add --live for the changed one.',
  );
}

/** Shards that were saved a moment apart still form one model, but not if one is far behind the others. */
function assertEvenProgress(states: RestoredState[]): void {
  const counts = states.map(({ header }) => progressOf(header));
  const least = Math.min(...counts);
  const most = Math.max(...counts);
  if (least >= MIN_INTACT_FRACTION * most) return;
  throw failure(
    `One shard was saved at ${least} examples and another at ${most}. Run a trainer and stop it with SIGTERM, or add --live to export them regardless.`,
  );
}

/** Reads the newest checkpoints. If the named model has been removed, it reads the copy that the shards kept. */
async function readStatesOf(name: string | undefined, roots: string[], log: Log): Promise<RestoredState[]> {
  const newest = await readStates(roots, log, true);
  const hasModel = ({ state }: RestoredState): boolean => state.models.some(({ entry }) => entry.name === name);
  if (name === undefined || newest.some(hasModel)) return newest;
  const places: string[] = [];
  for (const { place } of await foldersOf(roots)) {
    const removed = (await new RemovedModels(place).list()).find(({ entry }) => entry.name === name);
    if (!removed) return newest;
    places.push(removed.folder.place);
  }
  log.info('The model has been removed, and is exported as it was at that time', { model: name });
  return readStates(places, log, true);
}

async function exportFit(file: string, out: string, name: string | undefined): Promise<void> {
  await checkOutput('--out', out, [file]);
  const model = await readModel(file);
  if (name !== undefined && name !== model.name)
    throw usageError(`${file} holds only the model ${quote(model.name)}. Drop --model.`);
  await writeModel(out, model);
  await printLines([`Wrote ${out}: a ${model.spec.type} model of ${formatCount(model.examples)} examples`]);
}

export default async function exportModel([sources]: [string[]], flags: Flags, log: Log): Promise<void> {
  const { out, model: name } = flags as { out: string; model?: string };
  await checkOutput('--out', out);
  for (const tools of await loadAllModelTools()) if (await tools.export?.(sources, out, flags, log)) return;
  const fitted = fittedFileOf(sources);
  if (fitted) return exportFit(fitted, out, name);
  const isLive =
    sources.length === 0 || sources.every((source) => !existsSync(source) && source.split(',').every(splitAddress));
  let counts: KeyCounts;
  if (isLive) {
    counts = await withLiveShards(sources, flags, async (cluster) => {
      await cluster.connect();
      if (!flags.live) assertServed(cluster.rebuildingTo > 0, cluster.statuses[0].holders.length > 0);
      if (!flags.live) warnIfSettling(cluster.statuses, log);
      return writeModel(out, modelOnShards(cluster, name, flags.live === true));
    });
  } else {
    const states = await readStatesOf(name, sources, log);
    const isRebuilding = states.some(({ header }) => header.rebuild && progressOf(header) < header.rebuild.examples);
    const holds = await Promise.all(allExtensions().map((extension) => extension.isHoldingIn?.(sources)));
    if (!flags.live) {
      assertServed(isRebuilding, holds.includes(true));
      assertEvenProgress(states);
      warnIfSettling(settlingStatusesOf(states), log);
    }
    counts = await writeModel(out, modelOf(states, name, !flags.live));
  }
  await printLines([`Wrote ${out}: ${formatCount(counts.keys)} keys`]);
}
