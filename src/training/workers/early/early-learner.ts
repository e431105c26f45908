import type { OptimizerSettings } from '../../../learning/optimizers/optimizer.js';
import { type EarlyLabels, Stage } from '../../../records/early-labels.js';
import { Rows } from '../../../records/features/rows.js';
import type { Batch } from '../../../records/stream/batch.js';
import type { EarlyScores } from '../../interfaces/early-scores.js';
import type { PulledWeights } from '../exchange.js';
import type { ModelAssignment, Passes, PassResults } from '../passes.js';
import type { BatchWorkspace, SampledRows } from '../workspace.js';
import { HeldScores } from './held-scores.js';
import { type Report, report, rowsWhere } from './reporting.js';
import { ShareModel } from './share-model.js';
import { StagedBatch } from './staged-batch.js';

interface EarlyTask extends ModelAssignment {
  passes: Passes;
  modelSet?: { ids: number[] };
}

/** The steps of one batch, in their order. */
export interface EarlySteps {
  /** The keys to pull, in place of the workspace's. */
  keys: Int32Array[][];
  run: Passes['run'];
  report(passed: PassResults, parsed: SampledRows, champion: number): Promise<Report>;
}

/** What a worker does besides its usual steps, for batches whose rows have early labels. */
export class EarlyLearner {
  /** Rows have a WebAssembly memory, so they outlast a task. */
  private readonly rows = new Rows();
  private current: { task: EarlyTask; shares: ShareModel } | undefined;

  constructor(private readonly store: EarlyScores) {}

  /** Call it once the workspace has read the rows. The previous batch must have been sent. */
  async begin(task: EarlyTask, workspace: BatchWorkspace, batch: Batch): Promise<EarlySteps> {
    if (this.current?.task !== task)
      this.current = { task, shares: new ShareModel(task.spec, task.optimizer as OptimizerSettings, this.rows) };
    const { rows } = workspace.encoder;
    const held = new HeldScores(this.store, task.modelSet?.ids ?? [0]);
    const followUps = rowsWhere(rows, batch, (stage) => stage === Stage.followUp).map((row) => rows.records[row]);
    const recalled = await held.recall(batch, followUps);
    const staged = new StagedBatch(workspace, batch.early as EarlyLabels, this.current.shares);
    const context = { batch, workspace, staged, held, recalled, loss: task.spec.loss };
    return {
      keys: staged.keys,
      run(_workspace, fetched: PulledWeights, dispatched) {
        const passed = task.passes.run(workspace, staged.relabel(fetched), dispatched);
        return { ...passed, updates: staged.withShares(passed.updates) };
      },
      report: (passed, parsed, champion) => report({ ...context, champion }, passed, parsed),
    };
  }
}
