import { mkdir } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { Frames } from '../../base/container.js';
import { failure, quote, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { isS3 } from '../../base/storage/paths.js';
import { wordsOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { Model } from '../../learning/model.js';
import { withLaterColumns } from '../../records/features/later-columns.js';
import { NameList } from '../../records/features/names.js';
import { specOf } from '../client/cluster.js';
import { joinBlocks, namesOwnedBy, ownedBy } from '../client/model-transfer.js';
import { mergeRevisions, revisedSpec } from '../column-revisions.js';
import { latestChampion, modelEntryNamed, newestSettings, revisionOf } from '../model-set.js';
import type { Settings } from '../rpc/generated/shard.js';
import { type SettlingStatuses, standInFor } from '../settling/mark.js';
import { savedSections, sectionRestorer } from '../shard/sections.js';
import { type CheckpointHeader, type RestoredState, ShardState } from '../shard/state.js';
import { readHeader, readNewest } from './checkpointer.js';
import { CheckpointFolder, shardFolder, shardFoldersIn } from './folder.js';
import { shardFoldersOnS3 } from './s3-backup.js';

/* Reads and converts state folders without running a shard. */

const MAX_LISTING_ATTEMPTS = 10;

export async function foldersOf(roots: string[]): Promise<CheckpointFolder[]> {
  const all: CheckpointFolder[] = [];
  for (const root of roots) {
    const folders = isS3(root)
      ? await shardFoldersOnS3(root)
      : shardFoldersIn(root).map((folder) => new CheckpointFolder(folder));
    if (folders.length === 0)
      throw usageError(
        `${root} holds no checkpoint. Give a backup, or the folder that was named by --state or state.dir. A solver, such as trees, keeps no checkpoints: its folder can only be exported or inspected, once a fit has finished.`,
      );
    all.push(...folders);
  }
  return all;
}

/** Sorts items by shard, and checks that they belong to one model. With `needsAll`, no shard may be missing. */
function inOrder<Item extends { header: CheckpointHeader }>(items: Item[], needsAll = true): Item[] {
  const sorted = items.toSorted((a, b) => a.header.index - b.header.index);
  const found = sorted.map(({ header }) => `${header.index} of ${header.count}`).join(', ');
  const { count } = sorted[0].header;
  const isOneEach = sorted.every(
    ({ header }, rank) => header.count === count && header.index !== sorted[rank - 1]?.header.index,
  );
  if (!isOneEach || (needsAll && sorted.length < count)) {
    throw usageError(`These folders hold shard ${found}. Give the folder of every shard, once.`);
  }
  if (new Set(sorted.map(({ header }) => header.settings.model)).size > 1)
    throw usageError('These folders are of different pipelines. Give those of one.');
  return sorted;
}

/** Reads the newest undamaged checkpoint in each folder. With `needsAll`, no shard may be missing. */
export async function readStates(roots: string[], log: Log, needsAll: boolean): Promise<RestoredState[]> {
  const states: RestoredState[] = [];
  for (const folder of await foldersOf(roots)) states.push((await readNewest(folder, log)).restored as RestoredState);
  return inOrder(states, needsAll);
}

/** Returns what the shards' statuses would say about settling. */
export function settlingStatusesOf(states: RestoredState[]): SettlingStatuses {
  return states.map(({ state, header }) => ({
    settling: state.settling.status(),
    examples: state.examples,
    laterColumns: { names: header.laterColumns ?? [] },
  }));
}

/**
 * Returns the named model, or the champion if there is no name. With `asServed`, it returns the former model while
 * changed features settle.
 */
export function modelOf(states: RestoredState[], name?: string, asServed = false): Model {
  const settings = newestSettings(states.map(({ header }) => header.settings)) as Settings;
  const live = modelEntryNamed(settings, latestChampion(states.map(({ header }) => header.reign)), name);
  const former = asServed ? standInFor(live, name, settlingStatusesOf(states)) : undefined;
  const entry = former?.entry ?? live;
  const parts = states.map(({ state }) => {
    const part = (former && state.settling.savedModels[0]) ?? state.model(entry.id);
    if (part) return part;
    throw failure(
      `Shard ${state.index} was saved before ${quote(entry.name)} joined. Run a trainer, and stop it with SIGTERM.`,
    );
  });
  const laterColumns = states.map(({ header }) => header.laterColumns);
  const revisions = mergeRevisions(states.map(({ header }) => header.columnRevisions));
  function* blocks(): Iterator<Int32Array> {
    for (let segment = 0; segment < SEGMENTS; segment++)
      yield joinBlocks(parts.map(({ keys }) => keys.entriesOf(segment)));
  }
  return {
    name: entry.name,
    examples: Math.min(...parts.map(({ examples }) => examples)),
    spec: former?.spec ?? withLaterColumns(revisedSpec(specOf(entry), revisions), laterColumns),
    blocks: { [Symbol.iterator]: blocks },
    names: async () => Buffer.concat(parts.map((part) => part.liveNames())),
    sections: savedSections(states.map(({ state, header }) => ({ sections: state.sections, time: header.time }))),
  };
}

export interface LocatedCheckpoint {
  folder: CheckpointFolder;
  name: string;
  header: CheckpointHeader;
}

/** "freshet check" reads the folder of a running shard, which may remove a checkpoint once it has been listed. */
export async function headersIn(folder: CheckpointFolder): Promise<LocatedCheckpoint[]> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await listedHeaders(folder);
    } catch (error) {
      const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
      if (cause?.code !== 'ENOENT' || attempt === MAX_LISTING_ATTEMPTS) throw error;
    }
  }
}

async function listedHeaders(folder: CheckpointFolder): Promise<LocatedCheckpoint[]> {
  const located: LocatedCheckpoint[] = [];
  for (const name of await folder.list()) {
    const header = await readHeader(folder, name);
    if (header) located.push({ folder, name, header });
  }
  return located;
}

/** Finds the newest checkpoints, one in each folder, that hold exactly the same rows. */
async function findAligned(folders: CheckpointFolder[], log: Log): Promise<LocatedCheckpoint[]> {
  const [first, ...others] = await Promise.all(folders.map(headersIn));
  // Slots are copied unchanged, and under other optimiser settings the same slot would mean another weight.
  const contentOf = ({ header }: LocatedCheckpoint): unknown => [
    header.generation,
    header.applied,
    header.settings.optimizer,
    revisionOf(header.settings),
    header.settling?.mark.revision,
    header.settling?.former !== undefined,
  ];
  const agree = (a: LocatedCheckpoint, b: LocatedCheckpoint): boolean => isDeepStrictEqual(contentOf(a), contentOf(b));
  for (const candidate of first) {
    const set = [candidate, ...others.flatMap((list) => list.find((other) => agree(other, candidate)) ?? [])];
    if (set.length < folders.length) continue;
    if ([first, ...others].some(([newest]) => !agree(newest, candidate))) {
      log.warn('The newest checkpoints are not aligned, so older ones are used. A trainer will replay the rest.', {
        checkpointTime: new Date(candidate.header.time).toISOString(),
      });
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
      let modelIndex = 0;
      const restoreSection = sectionRestorer();
      for await (const { kind, payload } of source.folder.read(source.name)) {
        if (restoreSection({ kind, payload }, state.sections)) continue;
        const { keys: store, names } = state.savedModels[modelIndex];
        const { clock } = source.header.models?.[modelIndex] ?? source.header;
        if (kind === Frames.nextModel) modelIndex++;
        else if (kind === Frames.keys)
          store.addSlots(ownedBy(index, count, wordsOf(payload), store.table.width), clock);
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
