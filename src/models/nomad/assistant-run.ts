import { Totals } from '../../training/monitoring/totals.js';
import type { Run, TrainerOptions } from '../../training/run-contract.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { solverLimitsOf } from '../../training/solvers/solver-run.js';
import { runAsAssistant } from './solver/sessions.js';

/** The run of a peer other than peer 0. It only contributes workers, so it opens no source, state folder or server. */
export const assistantRun = (config: PipelineConfig, { log, stop, out, test, observer }: TrainerOptions): Run => ({
  totals: new Totals(),
  async run() {
    if (out || test) log.warn('Peer 0 writes the model and scores the test data, so this peer does neither');
    const { wasStopped } = await runAsAssistant({ config, log, stop, ...solverLimitsOf(config) }).finally(
      observer?.ending,
    );
    return { examples: 0, rejected: 0, assisted: true, stopped: (wasStopped && !config.source.kafka) || undefined };
  },
});
