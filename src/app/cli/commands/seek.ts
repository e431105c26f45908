import { failure, quote, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { parseCommandTime } from '../../../records/features/command-time.js';
import { openSource } from '../../../training/input/open-source.js';
import { checkName } from '../../../training/negotiation/spec.js';
import { openShards } from '../../../training/shards/shard-group.js';
import { loadConfig } from '../../settings/load.js';
import { printReport } from '../output.js';

function parseTarget(text: string): 'start' | 'end' | number {
  if (text === 'start' || text === 'end') return text;
  const time = parseCommandTime(text);
  if (time !== undefined) return time;
  throw usageError(`--to ${quote(text)} is not start, end or a time since 1970. Write a time as 2026-03-01T12:00:00Z.`);
}

export default async function seek([pipeline]: [string], flags: Flags, log: Log): Promise<void> {
  const to = parseTarget(flags.to as string);
  const config = await loadConfig(pipeline, flags);
  if (!config.state.dir && !config.shards.addresses) {
    throw usageError('This pipeline keeps no state, so it has no positions to reset. Set state.dir.');
  }
  const source = await openSource(config, undefined, log);
  const partitions = await source.locate(to).finally(() => source.close());
  const { cluster, close } = await openShards(config, log);
  try {
    await cluster.connect(true);
    if (!cluster.settings) throw failure('The shards hold no model yet, so there are no positions to reset.');
    checkName(cluster.settings, config);
    await cluster.configure(cluster.settings);
    await cluster.seek(partitions);
  } finally {
    await close();
  }
  const place = (origin: number): string => (origin === Number.MAX_SAFE_INTEGER ? 'its end' : `offset ${origin}`);
  await printReport(partitions.map(({ name, origin }) => `${name}: learning continues from ${place(origin)}`));
}
