import { existsSync } from 'node:fs';
import { usageError } from '../../../base/errors.js';
import { isLocked } from '../../../base/lock.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { isSolverType } from '../../../learning/model-type.js';
import { foldersOf } from '../../../parameter-server/checkpoints/saved.js';
import { rollbackCommands } from '../../../training/serving/commands/rollback.js';
import { openShards } from '../../../training/shards/shard-group.js';
import { loadConfig } from '../../settings/load.js';
import { isUrl, printReply, sendCommand } from '../command-client.js';
import { withLiveShards } from '../live-shards.js';

function commandOf({ list, to, skip, replay }: Flags): [name: string, fields: Record<string, string>] {
  if (list && !to && !skip && !replay) return ['checkpoints', {}];
  if (!list && to && skip !== replay) return ['rollback', { to: to as string, offsets: skip ? 'skip' : 'replay' }];
  throw usageError('Give --to TIME with one of --skip and --replay, or --list alone to see the times.');
}

/** Shard processes are called directly. For embedded shards it asks their trainer, or opens them if none is running. */
export default async function rollback([target]: [string], flags: Flags, log: Log): Promise<void> {
  const [name, fields] = commandOf(flags);
  if (isUrl(target)) return sendCommand(name, target, flags, fields);
  const config = await loadConfig(target, flags);
  const { dir } = config.state;
  if (isSolverType(config.model.type)) throw usageError('A solver keeps no checkpoints to go back to. Fit it again.');
  if (config.shards.addresses) {
    const reply = await withLiveShards([], { ...flags, pipeline: target }, (_, shards) =>
      rollbackCommands(shards, config)[name].run(fields),
    );
    return printReply(reply, flags);
  }
  if (!dir) throw usageError('This pipeline keeps no state, so there is nothing to go back to. Set state.dir.');
  if (existsSync(dir) && (await isLocked(dir))) return sendCommand(name, target, flags, fields);
  // This throws for a folder without checkpoints. Opening the shards would create an empty state there.
  await foldersOf([dir]);
  const shards = await openShards(config, log);
  await printReply(await rollbackCommands(shards, config)[name].run(fields).finally(shards.close), flags);
}
