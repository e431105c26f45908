import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import type { OptimizerSettings } from '../../../learning/optimizers/optimizer.js';
import { KeyStore } from '../../../parameter-server/table/key-store.js';
import { type EarlyLabels, Stage } from '../../../records/early-labels.js';
import { Rows } from '../../../records/features/rows.js';
import { type Decoders, Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Batch } from '../../../records/stream/batch.js';
import { earlyScoresOn } from '../../interfaces/extension.js';
import { HeldScores } from '../../workers/early/held-scores.js';
import { ShareModel } from '../../workers/early/share-model.js';
import type { Evaluation } from '../evaluator.js';

/** The table of the early share stops growing at this size, and then evicts its weakest keys. */
const MAX_SHARE_BYTES = 128 << 20;
/** The model of the share chooses its own steps, so the rate makes no difference. */
const SHARE_OPTIMIZER: OptimizerSettings = { type: 'adagrad', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 };

export interface StagedEvaluation extends Evaluation {
  /** The batch, with the labels and weights that its kept records enter the window with. */
  records: Records;
}

/**
 * Does for a refit window what a worker does for an online model: each example enters once, with its complete label or
 * its scaled early label, and is reported once its label is complete. The model of the early share and the held scores
 * live in this process only.
 */
export class EarlyExamples {
  private readonly parser: Parser;
  private readonly shares: ShareModel;
  private readonly store = new KeyStore(SHARE_OPTIMIZER);
  private readonly held = new HeldScores(earlyScoresOn(undefined), [0]);

  constructor(spec: ModelSpec, decoders: Decoders) {
    this.parser = new Parser(spec, 'learn', decoders);
    this.shares = new ShareModel(spec, SHARE_OPTIMIZER, new Rows());
    this.store.retention.setDefaultCap(MAX_SHARE_BYTES);
  }

  /** `evaluation` takes every row of the batch for an example. */
  async take(batch: Batch, evaluation: Evaluation): Promise<StagedEvaluation> {
    const { stages } = batch.early as EarlyLabels;
    const { counts, kept, scores } = evaluation;
    const recordsAt = (stage: number): number[] => kept.filter((record) => stages[record] === stage);
    const margins = new Float32Array(batch.count).fill(Number.NaN);
    for (let row = 0; SCORE_WIDTH * row < scores.length; row++) margins[kept[row]] = scores[SCORE_WIDTH * row];
    const early = recordsAt(Stage.early);
    await this.held.hold(batch, early, [Float32Array.from(early, (record) => margins[record])]);
    const followUps = recordsAt(Stage.followUp);
    const recalled = await this.held.recall(batch, followUps);
    for (const [index, margin] of recalled?.margins[0].entries() ?? []) margins[followUps[index]] = margin;

    const labelValues = new Float64Array(batch.count);
    const labelWeights = new Float32Array(batch.count);
    const reported: number[] = [];
    let positives = 0;
    for (let first = 0; first < batch.count; ) {
      first = this.parser.parse(batch, first).next;
      const { labels, weights, records, count } = this.parser.encoder.rows;
      for (let row = 0; row < count; row++) {
        const record = records[row];
        if (stages[record] === Stage.early) continue;
        if (labels[row] === 1) positives++;
        if (!Number.isNaN(margins[record])) reported.push(margins[record], labels[row], weights[row]);
      }
      this.relabelRows(batch.early as EarlyLabels, labelValues, labelWeights);
    }
    return {
      counts: { ...counts, examples: kept.length - early.length, positives },
      kept: kept.filter((record) => labelWeights[record] > 0),
      scores: Float32Array.from(reported),
      records: { ...batch, labelValues, labelWeights },
    };
  }

  /** Learns the early share from the parsed rows, and writes each one's label and the factor for its weight. */
  private relabelRows(early: EarlyLabels, labelValues: Float64Array, labelWeights: Float32Array): void {
    const { shares, store } = this;
    const { rows } = this.parser.encoder;
    shares.take(rows, early);
    shares.run([store.pull(shares.keys(1)[0])], store.width, 1);
    const [{ keys, values, counts }] = shares.updates(store.width);
    store.push(keys, values, counts);
    rows.weights.fill(1, 0, rows.count);
    shares.relabel(rows, early);
    for (let row = 0; row < rows.count; row++) {
      labelValues[rows.records[row]] = rows.labels[row];
      labelWeights[rows.records[row]] = rows.weights[row];
    }
  }
}
