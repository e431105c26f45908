import type { PassOptions } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import type { PushVectors } from '../../parameter-server/table/push-sum.js';
import type { ModelSpec } from '../../records/spec.js';
import type { DispatchedBatch } from './dispatched-batch.js';
import type { PulledWeights } from './exchange.js';
import { LagCost } from './lag-cost.js';
import type { BatchWorkspace } from './workspace.js';

/** The shards' estimate only approaches 1 after other workers stop. Below this, the damping makes no difference. */
const NEARLY_ALONE = 1.05;

/** How one model reads and learns. */
export interface ModelAssignment {
  spec: ModelSpec;
  /** Absent if rows are only scored. */
  optimizer: OptimizerSettings | undefined;
  /** If false, all gradients of a batch are taken at the weights as pulled. */
  localPass?: boolean;
}

export interface BacktestSettings {
  /** Whether every batch also needs its scores as pulled, because something judges the weights that are served. */
  keepsPulledScores: boolean;
}

/** The lists are indexed by model. */
export interface PassResults {
  scores: Float32Array[];
  updates: PushVectors[][];
  /** The champion's scores as pulled, if `scores` are local and the settings ask for both. */
  pulledScores?: Float32Array;
}

/** Runs the models over a batch's rows: once, or twice where a backtest needs scores that the first pass lacks. */
export class Passes {
  private readonly lagCost = new LagCost();

  constructor(
    private readonly models: ModelAssignment[],
    private readonly backtest: BacktestSettings | undefined,
  ) {}

  /** The share by which the weights as pulled have lately raised the loss. It is 0 outside a backtest. */
  get lagShare(): number {
    return this.lagCost.share;
  }

  /** The workspace is left with the predictions that belong to the champion's `scores`. */
  run(workspace: BatchWorkspace, fetched: PulledWeights, batch: DispatchedBatch): PassResults {
    const { models, backtest, lagCost } = this;
    const { champion, concurrency } = fetched;
    const options = { isBacktest: backtest !== undefined, isLaterEpoch: batch.epoch > 0 };
    for (const [model, blend] of fetched.blends.entries()) if (blend) workspace.batches[model].blend?.set(blend);
    if (!backtest || batch.epoch > 0 || !models.some(({ localPass }) => localPass))
      return this.pass(workspace, fetched, options);

    const wantsSample = lagCost.wantsSample();
    const locally = { ...options, scoresLocally: true };
    let pulled: PassResults;
    let local: PassResults;
    if (concurrency < NEARLY_ALONE) {
      if (!wantsSample && !backtest.keepsPulledScores) return this.pass(workspace, fetched, locally);
      workspace.keepValues();
      pulled = this.pass(workspace, fetched, { ...options, isOnlyForScores: true });
      local = this.pass(workspace, fetched, locally);
    } else {
      // The damped pass overshoots on purpose, so local scores need an undamped pass of their own.
      if (!wantsSample && lagCost.isNegligible) return this.pass(workspace, fetched, options);
      workspace.keepValues();
      pulled = this.pass(workspace, fetched, options, false);
      const { scores } = this.pass(workspace, { ...fetched, concurrency: 1 }, { ...locally, isOnlyForScores: true });
      local = { scores, updates: pulled.updates };
    }
    lagCost.add(models[champion].spec.loss, pulled.scores, local.scores);
    return { ...local, pulledScores: backtest.keepsPulledScores ? pulled.scores[champion] : undefined };
  }

  /**
   * The champion runs last, so that no other model overwrites its predictions. In the last pass its update can stay in
   * the workspace too.
   */
  private pass(workspace: BatchWorkspace, fetched: PulledWeights, options: PassOptions, isLast = true): PassResults {
    const { weights, champion, concurrency } = fetched;
    const scores: Float32Array[] = [];
    const updates: PushVectors[][] = [];
    const others = [...this.models.keys()].filter((model) => model !== champion);
    for (const model of [...others, champion]) {
      const { localPass, optimizer } = this.models[model];
      const scoresLocally = options.scoresLocally && localPass;
      const learning = options.isOnlyForScores && !scoresLocally ? undefined : optimizer;
      const modelBatch = workspace.activate(model, weights[model]);
      const own = modelBatch.run(learning, concurrency, localPass, { ...options, scoresLocally });
      scores[model] = workspace.aligned(model, own);
      updates[model] = (optimizer && !options.isOnlyForScores ? workspace.keys[model] : []).map((keys, shard) => {
        const { values, counts } = modelBatch.viewGradients(shard);
        if (isLast && model === champion) return { keys, values, counts };
        return { keys, values: values.slice(), counts: counts.slice() };
      });
    }
    return { scores, updates };
  }
}
