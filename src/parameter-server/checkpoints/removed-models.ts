import { existsSync, readdirSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { modelEntriesOf } from '../model-set.js';
import type { ModelEntry } from '../rpc/generated/shard.js';
import type { ShardModel } from '../shard/shard-model.js';
import { type CheckpointHeader, ShardState } from '../shard/state.js';
import { CheckpointFolder } from './folder.js';
import { headersIn } from './saved.js';

export const REMOVED_KEPT_DAYS = 7;
const KEPT_MS = REMOVED_KEPT_DAYS * 24 * 3_600_000;
const MAX_KEPT = 12;

interface RemovedModel {
  folder: CheckpointFolder;
  name: string;
  header: CheckpointHeader;
  entry: ModelEntry;
}

/**
 * Keeps the models that were removed from a pipeline's model set for a while, in case that was a mistake. Each is an
 * ordinary checkpoint of that model alone, in `removed/ID` under the shard's folder.
 */
export class RemovedModels {
  private readonly root: string;

  constructor(shardFolder: string) {
    this.root = join(shardFolder, 'removed');
  }

  /** The newest first. */
  async list(): Promise<RemovedModel[]> {
    const found: RemovedModel[] = [];
    for (const folder of this.folders()) {
      const [newest] = await headersIn(folder);
      if (newest) found.push({ ...newest, entry: modelEntriesOf(newest.header.settings)[0] });
    }
    return found.sort((a, b) => b.header.time - a.header.time);
  }

  async save(state: ShardState, model: ShardModel): Promise<void> {
    const folder = new CheckpointFolder(join(this.root, String(model.entry.id)));
    const snapshot = state.snapshotOf(model);
    try {
      await mkdir(folder.place, { recursive: true });
      await folder.write(snapshot.frames(), false, 1);
    } finally {
      snapshot.release();
    }
    await this.prune();
  }

  async load({ id, name }: ModelEntry): Promise<ShardModel | undefined> {
    const removed = (await this.list()).find(({ entry }) => entry.id === id && entry.name === name);
    if (!removed) return undefined;
    const { state } = await ShardState.read(removed.folder.read(removed.name));
    return state.models[0];
  }

  async prune(): Promise<void> {
    for (const [rank, { folder, header }] of (await this.list()).entries())
      if (rank >= MAX_KEPT || Date.now() - header.time > KEPT_MS)
        await rm(folder.place, { recursive: true, force: true });
  }

  private folders(): CheckpointFolder[] {
    if (!existsSync(this.root)) return [];
    const ids = readdirSync(this.root).filter((name) => /^\d+$/.test(name));
    return ids.map((id) => new CheckpointFolder(join(this.root, id)));
  }
}
