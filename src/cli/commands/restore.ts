import { usageError } from '../../errors.js';
import type { Log } from '../../log.js';
import { foldersOf, headersIn } from '../../shards/saved.js';
import { PART_BYTES } from '../../storage/checkpoint-folder.js';
import { withLiveShards } from '../live-shards.js';
import { printLines } from '../process.js';
import type { Flags } from '../settings.js';

/** Each shard that is named gets the checkpoint with its own index, so one can be restored without the others. */
export default async function restore([root, addresses]: [string, string[]], flags: Flags, _log: Log): Promise<void> {
  const newest = (await Promise.all(foldersOf([root]).map(headersIn))).flatMap((list) => list.slice(0, 1));
  await withLiveShards(addresses, flags, async ({ shards }) => {
    for (const shard of shards) {
      const { index, count } = await shard.greet();
      const saved = newest.find(({ header }) => header.index === index && header.count === count);
      if (!saved)
        throw usageError(
          `${root} has no checkpoint of shard ${index} of ${count}, which ${shard.name} is. Use another backup, or "freshet reshard".`,
        );
      for (let [offset, last] = [0, false]; !last; offset += PART_BYTES) {
        const data = await saved.folder.readPart(saved.name, offset);
        last = data.length < PART_BYTES;
        // A trainer may give an empty shard its generation at any moment.
        await shard.greet();
        await shard.call({ upload: { name: '', offset, data, last } });
      }
      await printLines([`Restored shard ${index} at ${shard.name} to ${new Date(saved.header.time).toISOString()}`]);
    }
  });
}
