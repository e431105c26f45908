import { basename } from 'node:path';
import { failure, isInterruption, messageOf } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { retry } from '../../../base/retry.js';
import { unlessAborted } from '../../../base/waiting.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { joinPeers } from '../../../training/solvers/join-peers.js';
import type { RunEnding } from './messages.js';
import { PeerNode } from './peer-node.js';

/** Increase this when a message changes in a way that another release would misread. */
const PROTOCOL = 1;

export interface SessionOptions {
  config: PipelineConfig;
  workers: number;
  memoryLimit: number;
  log: Log;
  stop: AbortSignal;
}

/** Joins the peers, and runs `work` for that session. If a peer is lost, it rejoins them and runs `work` again. */
async function withPeers(
  { config, workers, memoryLimit, log, stop }: SessionOptions,
  work: (node: PeerNode) => Promise<void>,
  onLoss?: () => void,
): Promise<void> {
  const { files, kafka } = config.source;
  // Only the leader reads data. Comparing the sources catches a peer whose different data would be silently ignored.
  const job = { release: PROTOCOL, source: kafka?.topic ?? files?.map((path) => basename(path)) };
  const isPeerLoss = (error: unknown): boolean => isInterruption(error) && config.peers !== undefined;
  const runSession = async (): Promise<void> => {
    let peers: Peers | undefined;
    let node: PeerNode | undefined;
    let problem: unknown = failure('it was stopped');
    try {
      peers = await joinPeers(config, job, log, stop);
      const counts = peers && (await unlessAborted(allGather(peers, workers), stop));
      if (!peers || !counts) return;
      node = new PeerNode({ peers, workers: counts, memoryLimit });
      await work(node);
    } catch (error) {
      problem = error;
      if (isPeerLoss(error)) {
        log.warn(`${messageOf(error).replace(/\.$/, '')}. Learning waits until the peers have joined again.`);
        onLoss?.();
      }
      throw error;
    } finally {
      await (node ?? peers)?.close(problem);
    }
  };
  if (stop.aborted) return;
  // Each loss is a separate outage, which the session logs itself. `joinPeers` limits the wait for a peer's return.
  await retry(runSession, { timeout: Infinity, signal: stop, isRetryable: isPeerLoss, report: () => {} });
}

/**
 * Runs as peer 0. `work` returns the ending to send to the other peers, or undefined if they should wait for the leader
 * to return.
 */
export function runAsLeader(
  options: SessionOptions,
  work: (node: PeerNode) => Promise<RunEnding | undefined>,
  onLoss?: () => void,
): Promise<void> {
  const leadSession = async (node: PeerNode): Promise<void> => {
    try {
      node.ending = await work(node);
    } catch (error) {
      if (!isInterruption(error)) node.ending = { problem: messageOf(error) };
      throw error;
    }
  };
  return withPeers(options, leadSession, onLoss);
}

/** Runs as any peer but 0: contributes workers until the leader ends the run, and keeps no state. */
export async function runAsAssistant(options: SessionOptions): Promise<RunEnding> {
  let ending: RunEnding | undefined;
  await withPeers(options, async (node) => {
    await node.until(() => node.ending, options.stop);
    ending = node.ending;
  });
  if (ending?.problem) throw failure(`Peer 0 gave up: ${ending.problem}`);
  return ending ?? { wasStopped: true };
}
