import { existsSync } from 'node:fs';
import { splitAddress } from '../../config/address.js';
import type { Log } from '../../log.js';
import { modelOf, readStates } from '../../shards/saved.js';
import { type KeyCounts, writeModel } from '../../storage/model-file.js';
import { formatCount } from '../../telemetry/progress.js';
import { withLiveShards } from '../live-shards.js';
import { printLines } from '../process.js';
import { exportRatings } from '../ratings.js';
import { checkOutput, type Flags } from '../settings.js';

export default async function exportModel([sources]: [string[]], flags: Flags, log: Log): Promise<void> {
  const { out, model: name } = flags as { out: string; model?: string };
  checkOutput('--out', out);
  if (await exportRatings(sources, out, flags, log)) return;
  const isLive =
    sources.length === 0 || sources.every((source) => !existsSync(source) && source.split(',').every(splitAddress));
  let counts: KeyCounts;
  if (isLive) {
    counts = await withLiveShards(sources, flags, async (cluster) => {
      await cluster.connect();
      return writeModel(out, cluster.model(name));
    });
  } else {
    const states = await readStates(sources, log, true);
    if (new Set(states.map(({ header }) => header.examples)).size > 1)
      log.warn('The shards were saved at different moments, so some have learned more than others');
    counts = await writeModel(out, modelOf(states, name));
  }
  await printLines([`Wrote ${out}: ${formatCount(counts.keys)} keys`]);
}
