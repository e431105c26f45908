import { mkdir } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { Frames } from '../../base/container.js';
import { failure, quote, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { wordsOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { Model } from '../../learning/model.js';
import { withLaterColumns } from '../../records/features/later-columns.js';
import { NameList } from '../../records/features/names.js';
import { joinBlocks, namesOwnedBy, ownedBy, specOf } from '../client/cluster.js';
import { latestChampion, modelEntryNamed, newestSettings, revisionOf } from '../model-set.js';
import type { Settings } from '../rpc/generated/shard.js';
import { type CheckpointHeader, type RestoredState, ShardState } from '../shard/state.js';
import { readHeader, readNewest } from './checkpointer.js';
import { CheckpointFolder, shardFolder, shardFoldersIn } from './folder.js';

/* Work on state folders while no shard runs on them. */

const LISTINGS = 10;

export function foldersOf(roots: string[]): CheckpointFolder[] {
  return roots.flatMap((root) => {
    const folders = shardFoldersIn(root);
    if (folders.length === 0)
      throw usageError(`${root} holds no checkpoint. Give the folder that was named by --state or state.dir.`);
    return folders.map((folder) => new CheckpointFolder(folder));
  });
}

/** Puts one item for each shard in order, and checks that they are of one model: with `needsAll`, the whole of it. */
function inOrder<Item extends { header: CheckpointHeader }>(items: Item[], needsAll = true): Item[] {
  const sorted = items.toSorted((a, b) => a.header.index - b.header.index);
  const found = sorted.map(({ header }) => `${header.index} of ${header.count}`).join(', ');
  const { count } = sorted[0].header;
  const isOneEach = sorted.every(
    ({ header }, at) => header.count === count && header.index !== sorted[at - 1]?.header.index,
  );
  if (!isOneEach || (needsAll && sorted.length < count)) {
    throw usageError(`These folders hold shard ${found}. Give the folder of every shard, once.`);
  }
  if (new Set(sorted.map(({ header }) => header.settings.model)).size > 1)
    throw usageError('These folders are of different pipelines. Give those of one.');
  return sorted;
}

/** The newest whole checkpoint in each folder. With `needsAll`, they must make a whole model. */
export async function readStates(roots: string[], log: Log, needsAll: boolean): Promise<RestoredState[]> {
  const states: RestoredState[] = [];
  for (const folder of foldersOf(roots)) states.push((await readNewest(folder, log)).restored as RestoredState);
  return inOrder(states, needsAll);
}

/** The model of that name, or without one the champion. */
export function modelOf(states: RestoredState[], name?: string): Model {
  const settings = newestSettings(states.map(({ header }) => header.settings)) as Settings;
  const entrant = modelEntryNamed(settings, latestChampion(states.map(({ header }) => header.reign)), name);
  const shares = states.map(({ state }) => {
    const share = state.model(entrant.id);
    if (share) return share;
    throw failure(
      `Shard ${state.index} was saved before ${quote(entrant.name)} joined. Run a trainer, and stop it with SIGTERM.`,
    );
  });
  const laterColumns = states.map(({ header }) => header.laterColumns);
  function* blocks(): Iterator<Int32Array> {
    for (let segment = 0; segment < SEGMENTS; segment++)
      yield joinBlocks(shares.map(({ keys }) => keys.entriesOf(segment)));
  }
  return {
    name: entrant.name,
    examples: Math.min(...shares.map(({ examples }) => examples)),
    spec: withLaterColumns(specOf(entrant), laterColumns),
    blocks: { [Symbol.iterator]: blocks },
    names: async () => Buffer.concat(shares.map((share) => share.liveNames())),
  };
}

export interface Located {
  folder: CheckpointFolder;
  name: string;
  header: CheckpointHeader;
}

/** "freshet check" reads the folder of a running shard, which may remove a checkpoint once it has been listed. */
export async function headersIn(folder: CheckpointFolder): Promise<Located[]> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await listedHeaders(folder);
    } catch (error) {
      const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
      if (cause?.code !== 'ENOENT' || attempt === LISTINGS) throw error;
    }
  }
}

async function listedHeaders(folder: CheckpointFolder): Promise<Located[]> {
  const located: Located[] = [];
  for (const name of await folder.list()) {
    const header = await readHeader(folder, name);
    if (header) located.push({ folder, name, header });
  }
  return located;
}

/** The newest checkpoints, one in each folder, that hold exactly the same rows. */
async function findAligned(folders: CheckpointFolder[], log: Log): Promise<Located[]> {
  const [first, ...others] = await Promise.all(folders.map(headersIn));
  // Slots are copied as they are, and mean other weights under other optimiser settings.
  const contentOf = ({ header }: Located): unknown => [
    header.generation,
    header.applied,
    header.settings.optimizer,
    revisionOf(header.settings),
  ];
  const agree = (a: Located, b: Located): boolean => isDeepStrictEqual(contentOf(a), contentOf(b));
  for (const candidate of first) {
    const set = [candidate, ...others.flatMap((list) => list.find((other) => agree(other, candidate)) ?? [])];
    if (set.length < folders.length) continue;
    if ([first, ...others].some(([newest]) => !agree(newest, candidate))) {
      log.warn(
        `The newest checkpoints are not aligned. Using those of ${new Date(candidate.header.time).toISOString()}; a trainer will replay the rest.`,
      );
    }
    return inOrder(set);
  }
  throw failure(
    'No checkpoints in these folders hold the same rows. Start the shards and a trainer, then stop the trainer with SIGTERM before the shards.',
  );
}

/** Divides the keys of N shards among M. It holds one new shard in memory at a time. */
export async function reshard(folders: CheckpointFolder[], count: number, target: string, log: Log): Promise<number> {
  const sources = await findAligned(folders, log);
  const { header } = sources[0];
  // The cap is for each shard, so fewer shards need a larger one to hold the same keys.
  const maxBytes = Math.ceil(header.settings.maxBytes * Math.max(1, sources.length / count));
  const settings = { ...header.settings, maxBytes };
  let keys = 0;
  for (let index = 0; index < count; index++) {
    const state = ShardState.fromHeader({ ...header, index, count, settings, generation: header.generation + 1 });
    state.promote(latestChampion(sources.map((source) => source.header.reign)));
    for (const source of sources) {
      const overlaps =
        source.header.index / sources.length < (index + 1) / count &&
        index / count < (source.header.index + 1) / sources.length;
      if (!overlaps) continue;
      let at = 0;
      for await (const { kind, payload } of source.folder.read(source.name)) {
        const { keys: store, names } = state.models[at];
        const { clock } = source.header.models?.[at] ?? source.header;
        if (kind === Frames.nextModel) at++;
        else if (kind === Frames.keys) store.adopt(ownedBy(index, count, wordsOf(payload), store.table.width), clock);
        else if (kind === Frames.names) names.add(new NameList(namesOwnedBy(index, count, new NameList(payload))));
      }
    }
    await mkdir(shardFolder(target, index), { recursive: true });
    await new CheckpointFolder(shardFolder(target, index)).write(
      state.snapshot(`reshard-${header.generation + 1}`).frames(),
      true,
      1,
    );
    for (const model of state.models) keys += model.keys.table.size;
  }
  return keys;
}
