import { basename } from 'node:path';
import { failure, isInterruption, messageOf } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { retry } from '../../../base/retry.js';
import { unlessAborted } from '../../../base/waiting.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { joinPeers } from '../../../training/solvers/join-peers.js';
import type { Ending } from './messages.js';
import { Site } from './site.js';

/** Rises when a message changes in a way that another release would misread. */
const PROTOCOL = 1;

export interface Attendance {
  config: PipelineConfig;
  workers: number;
  memoryLimit: number;
  log: Log;
  stop: AbortSignal;
}

/** Runs `work` with the peers joined. After a loss it waits for them, joins them again, and calls `work` anew. */
async function attend(
  { config, workers, memoryLimit, log, stop }: Attendance,
  work: (site: Site) => Promise<void>,
  onLoss?: () => void,
): Promise<void> {
  const { files, kafka } = config.source;
  // Only the lead reads, so another's data would be passed over if it were not the same.
  const job = { release: PROTOCOL, source: kafka?.topic ?? files?.map((path) => basename(path)) };
  const isPeerLoss = (error: unknown): boolean => isInterruption(error) && config.peers !== undefined;
  const runSession = async (): Promise<void> => {
    let peers: Peers | undefined;
    let site: Site | undefined;
    let problem: unknown = failure('it was stopped');
    try {
      peers = await joinPeers(config, job, log, stop);
      const counts = peers && (await unlessAborted(allGather(peers, workers), stop));
      if (!peers || !counts) return;
      site = new Site({ peers, workers: counts, memoryLimit });
      await work(site);
    } catch (error) {
      problem = error;
      if (isPeerLoss(error)) {
        log.warn(`${messageOf(error).replace(/\.$/, '')}. Learning waits until the peers have joined again.`);
        onLoss?.();
      }
      throw error;
    } finally {
      await (site ?? peers)?.close(problem);
    }
  };
  if (stop.aborted) return;
  // Each loss is a separate outage, which the session logs itself. `joinPeers` limits the wait for a peer's return.
  await retry(runSession, { timeout: Infinity, signal: stop, isRetryable: isPeerLoss, report: () => {} });
}

/** As peer 0. `work` gives what the others are told at the end, or undefined if they are to wait for this one's return. */
export function lead(
  attendance: Attendance,
  work: (site: Site) => Promise<Ending | undefined>,
  onLoss?: () => void,
): Promise<void> {
  const conduct = async (site: Site): Promise<void> => {
    try {
      site.ending = await work(site);
    } catch (error) {
      if (!isInterruption(error)) site.ending = { problem: messageOf(error) };
      throw error;
    }
  };
  return attend(attendance, conduct, onLoss);
}

/** As any other peer: lends its workers until the lead says that the run is over. It keeps nothing of its own. */
export async function assist(attendance: Attendance): Promise<Ending> {
  let ending: Ending | undefined;
  await attend(attendance, async (site) => {
    await site.until(() => site.ending, attendance.stop);
    ending = site.ending;
  });
  if (ending?.problem) throw failure(`Peer 0 gave up: ${ending.problem}`);
  return ending ?? { wasStopped: true };
}
