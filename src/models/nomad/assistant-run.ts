import { Totals } from '../../training/monitoring/totals.js';
import type { Run, TrainerOptions } from '../../training/run-contract.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { resourcesOf } from '../../training/solvers/solver-run.js';
import { assist } from './solver/sessions.js';

/** A peer of NOMAD other than the first. It lends its workers, and opens no source, state or listener but the peers'. */
export const assistantRun = (config: PipelineConfig, { log, stop, out, test, observer }: TrainerOptions): Run => ({
  totals: new Totals(),
  async run() {
    if (out || test) log.warn('Peer 0 writes the model and scores the test data, so this peer does neither');
    const { wasStopped } = await assist({ config, log, stop, ...resourcesOf(config) }).finally(observer?.ending);
    return { examples: 0, rejected: 0, assisted: true, stopped: (wasStopped && !config.source.kafka) || undefined };
  },
});
