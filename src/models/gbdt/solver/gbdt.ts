import { failure, isInterruption, messageOf } from '../../../base/errors.js';
import { unlessAborted } from '../../../base/waiting.js';
import { SchemaLookup } from '../../../records/schemas/lookup.js';
import type { Peers } from '../../../runtime/peers/peers.js';
import { joinPeers } from '../../../training/solvers/join-peers.js';
import type { Fit, Solver, SolverJob } from '../../../training/solvers/solver.js';
import { BoostingLoop } from './boosting-loop.js';
import { prepare } from './preparation.js';
import { TreeThreads } from './tree-threads.js';

async function fitWith(job: SolverJob, threads: TreeThreads, peers: Peers): Promise<Fit | undefined> {
  let boosting: BoostingLoop | undefined;
  const fitting = (async () => {
    const prepared = await prepare(job, threads, peers);
    boosting = prepared && new BoostingLoop(job, threads, peers, prepared);
    return boosting?.run();
  })();
  let fit: Fit | undefined;
  let reason: unknown = failure('It was stopped.');
  try {
    fit = await unlessAborted(Promise.race([fitting, threads.failed]), job.stop);
    return fit;
  } catch (error) {
    reason = error;
    if (!isInterruption(error)) throw error;
    const next = job.saved ? 'resumes from the last saved round' : 'starts again; with --state it would resume';
    const cause = messageOf(error).replace(/\.$/, '');
    throw failure(`${cause}. Once all peers are back, the same command ${next}.`, error);
  } finally {
    await Promise.all([threads.close(), peers.close(fit ? undefined : reason)]);
    await fitting.catch(() => {});
    await boosting?.save();
  }
}

/** Gradient-boosted trees (Friedman, 2001) on histograms, either data-parallel or feature-parallel (Fu et al., 2019). */
export const gbdt: Solver = {
  async fit(job) {
    const { config, workers, log, stop } = job;
    const { patience, minGain } = config.training.validation ?? {};
    const threads = new TreeThreads(workers, log, new SchemaLookup(config.input, log));
    try {
      const peers = await joinPeers(config, { 'training.validation': [patience, minGain] }, log, stop);
      return peers && (await fitWith(job, threads, peers));
    } finally {
      await threads.close();
    }
  },
};
