import { existsSync } from 'node:fs';
import { splitAddress } from '../../config/address.js';
import { failure } from '../../errors.js';
import type { Log } from '../../log.js';
import { hasHoldIn } from '../../pipeline/guard/folder.js';
import { modelOf, readStates } from '../../shards/saved.js';
import { type KeyCounts, writeModel } from '../../storage/model-file.js';
import { formatCount } from '../../telemetry/progress.js';
import { withLiveShards } from '../live-shards.js';
import { printLines } from '../process.js';
import { exportRatings } from '../ratings.js';
import { checkOutput, type Flags } from '../settings.js';

/** The live model is then not what callers get, and a file of it would likely be served next. */
function refuseUnserved(isRebuilding: boolean, isHeld: boolean): void {
  if (!isRebuilding && !isHeld) return;
  const reason = isRebuilding ? 'is rebuilding, and has not caught up' : 'is held back by the guard';
  throw failure(
    `The live model ${reason}. Use the served one, in publish.file, or add --live to export it regardless.`,
  );
}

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
      if (!flags.live) refuseUnserved(cluster.rebuildingTo > 0, cluster.statuses[0].holdingGuards.length > 0);
      return writeModel(out, cluster.model(name));
    });
  } else {
    const states = await readStates(sources, log, true);
    const isRebuilding = states.some(({ header }) => header.rebuild && header.examples < header.rebuild.examples);
    if (!flags.live) refuseUnserved(isRebuilding, await hasHoldIn(sources));
    if (new Set(states.map(({ header }) => header.examples)).size > 1)
      log.warn('The shards were saved at different moments, so some have learned more than others');
    counts = await writeModel(out, modelOf(states, name));
  }
  await printLines([`Wrote ${out}: ${formatCount(counts.keys)} keys`]);
}
