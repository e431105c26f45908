import { usageError } from '../../base/errors.js';
import { findFiles, removeFile } from '../../base/storage/files.js';
import { joinPath, withEndingSlash } from '../../base/storage/paths.js';
import { CheckpointFolder, isCheckpointName } from './folder.js';

/* A backup on S3 has the layout of a state folder. It can be read, but no shard can run on it. */

const SHARD_FOLDER = /^shard-\d+$/;

class FolderOnS3 extends CheckpointFolder {
  constructor(
    place: string,
    private readonly names: string[],
  ) {
    super(place);
  }

  override async list(): Promise<string[]> {
    return this.names.toSorted().reverse();
  }
}

/** Returns the path of each object in a folder, relative to that folder. */
async function namesUnder(root: string): Promise<string[]> {
  const folder = withEndingSlash(root);
  const found = await findFiles(folder);
  return found.filter(({ path }) => path.startsWith(folder)).map(({ path }) => path.slice(folder.length));
}

/** Returns the folder itself if it holds checkpoints, or else its `shard-N` folders that do. */
export async function shardFoldersOnS3(root: string): Promise<CheckpointFolder[]> {
  const names = await namesUnder(root);
  if (names.some(isCheckpointName)) return [new FolderOnS3(root, names.filter(isCheckpointName))];
  const byShard = new Map<string, string[]>();
  for (const [shard, name = ''] of names.map((path) => path.split('/')))
    if (SHARD_FOLDER.test(shard) && isCheckpointName(name)) byShard.set(shard, [...(byShard.get(shard) ?? []), name]);
  return [...byShard].map(([shard, checkpoints]) => new FolderOnS3(joinPath(root, shard), checkpoints));
}

/**
 * Fills a new folder. S3 cannot rename one, so it is filled in place. `fill` adds each path to `written` before it
 * writes there, and a failure removes those.
 */
export async function createFolderOnS3(root: string, fill: (written: string[]) => Promise<void>): Promise<void> {
  if ((await namesUnder(root)).length > 0) throw usageError(`${root} is not empty. Name a new folder.`);
  const written: string[] = [];
  try {
    await fill(written);
  } catch (error) {
    await Promise.allSettled(written.map(removeFile));
    throw error;
  }
}
