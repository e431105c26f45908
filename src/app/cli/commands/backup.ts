import { mkdir } from 'node:fs/promises';
import { failure, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { printLines } from '../../../base/process.js';
import { writeAtomically } from '../../../base/storage/files.js';
import { checkScheme, isS3, joinPath } from '../../../base/storage/paths.js';
import { CheckpointFolder, createStateFolder, shardFolder } from '../../../parameter-server/checkpoints/folder.js';
import { createFolderOnS3 } from '../../../parameter-server/checkpoints/s3-backup.js';
import type { Cluster } from '../../../parameter-server/client/cluster.js';
import { type ShardClient, settleAll } from '../../../parameter-server/client/shard-client.js';
import type { FilePart } from '../../../parameter-server/rpc/generated/shard.js';
import { NEWEST_ALIGNED } from '../../../parameter-server/rpc/link.js';
import { withLiveShards } from '../live-shards.js';

async function download(shard: ShardClient, folder: string, isAligned: boolean, written: string[]): Promise<void> {
  const fetchPart = async (name: string, offset: number): Promise<FilePart> =>
    (await shard.call({ download: { name, offset, data: new Uint8Array(0), last: false } })).file as FilePart;
  const first = await fetchPart(isAligned ? NEWEST_ALIGNED : '', 0);
  async function* parts(): AsyncIterable<Uint8Array> {
    let part = first;
    yield part.data;
    while (!part.last) {
      part = await fetchPart(first.name, part.offset + part.data.length);
      yield part.data;
    }
  }
  if (!/^[\w-]+\.bin$/.test(first.name)) throw failure(`Shard ${shard.name} sent no checkpoint. Check its address.`);
  if (!isS3(folder)) await mkdir(folder);
  const path = joinPath(folder, first.name);
  written.push(path);
  await writeAtomically(path, parts());
  await new CheckpointFolder(folder).verify(first.name);
}

async function downloadAll(cluster: Cluster, root: string, log: Log, written: string[] = []): Promise<void> {
  await cluster.connect();
  const stateless = cluster.shards.find((_, index) => !cluster.statuses[index].persistent);
  if (stateless)
    throw usageError(`Shard ${stateless.name} keeps no state. Start it with --state, or use "freshet export".`);
  const isAligned = await cluster.checkpoint();
  if (!isAligned) log.warn('The checkpoints could not be aligned. They can be restored, but cannot be resharded.');
  await settleAll(cluster.shards.map((shard, index) => download(shard, shardFolder(root, index), isAligned, written)));
}

export default async function backup([addresses]: [string[]], flags: Flags, log: Log): Promise<void> {
  const out = flags.out as string;
  checkScheme(out);
  await withLiveShards(addresses, flags, (cluster) =>
    isS3(out)
      ? createFolderOnS3(out, (written) => downloadAll(cluster, out, log, written))
      : createStateFolder(out, (draft) => downloadAll(cluster, draft, log)),
  );
  await printLines([`Wrote ${out}`]);
}
