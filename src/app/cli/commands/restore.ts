import { usageError } from '../../../base/errors.js';
import type { Flags } from '../../../base/process.js';
import { printLines } from '../../../base/process.js';
import { PART_BYTES } from '../../../parameter-server/checkpoints/folder.js';
import { foldersOf, headersIn, type LocatedCheckpoint } from '../../../parameter-server/checkpoints/saved.js';
import type { ShardClient } from '../../../parameter-server/client/shard-client.js';
import { withLiveShards } from '../live-shards.js';

async function checkpointFor(shard: ShardClient, saved: LocatedCheckpoint[], root: string): Promise<LocatedCheckpoint> {
  const { index, count, settings } = await shard.greet();
  const found = saved.find(({ header }) => header.index === index && header.count === count);
  if (!found)
    throw usageError(
      `${root} has no whole checkpoint of shard ${index} of ${count}, which ${shard.name} is. Use another backup, or "freshet reshard".`,
    );
  if (settings && settings.model !== found.header.settings.model)
    throw usageError(
      `${root} is a backup of another pipeline than the one that shard ${shard.name} holds. Check the folder and the address.`,
    );
  await found.folder.verify(found.name);
  return found;
}

async function upload(shard: ShardClient, { folder, name }: LocatedCheckpoint): Promise<void> {
  for (let offset = 0; ; offset += PART_BYTES) {
    const data = await folder.readPart(name, offset);
    const last = data.length < PART_BYTES;
    // A trainer may give an empty shard its generation at any moment, so the client asks for it before each part.
    await shard.greet();
    await shard.call({ upload: { name: '', offset, data, last } });
    if (last) return;
  }
}

/** Each shard that is named gets the checkpoint with its own index, so one can be restored without the others. */
export default async function restore([root, addresses]: [string, string[]], flags: Flags): Promise<void> {
  const folders = await foldersOf([root]);
  const saved = (await Promise.all(folders.map(headersIn))).flatMap((list) => list.slice(0, 1));
  await withLiveShards(addresses, flags, async ({ shards }) => {
    // Every checkpoint is verified first, so that a backup that does not fit changes no shard.
    const chosen: LocatedCheckpoint[] = [];
    for (const shard of shards) chosen.push(await checkpointFor(shard, saved, root));
    for (const [position, shard] of shards.entries()) {
      const checkpoint = chosen[position];
      await upload(shard, checkpoint);
      const { index, time } = checkpoint.header;
      await printLines([`Restored shard ${index} at ${shard.name} to ${new Date(time).toISOString()}`]);
    }
  });
}
