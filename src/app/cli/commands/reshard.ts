import { CleanupScope } from '../../../base/cleanup.js';
import { lockFolder } from '../../../base/lock.js';
import type { Log } from '../../../base/log.js';
import { printLines } from '../../../base/process.js';
import { isS3 } from '../../../base/storage/paths.js';
import { createStateFolder } from '../../../parameter-server/checkpoints/folder.js';
import { foldersOf, reshard } from '../../../parameter-server/checkpoints/saved.js';
import { formatCount } from '../../../training/monitoring/progress.js';

export default async function reshardState(
  [roots]: [string[]],
  { shards, out }: { shards: number; out: string },
  log: Log,
): Promise<void> {
  const folders = await foldersOf(roots);
  const locks = new CleanupScope();
  try {
    for (const { place } of folders) if (!isS3(place)) locks.own(await lockFolder(place));
    const keys = await createStateFolder(out, (draft) => reshard(folders, shards, draft, log));
    await printLines([`Wrote ${formatCount(keys)} keys from ${folders.length} shards into ${shards}, under ${out}`]);
  } finally {
    await locks.close();
  }
}
