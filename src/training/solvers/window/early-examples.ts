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
import type { ScoredRecords, ScoredRows } from '../evaluator.js';

/** The table of the early share stops growing at this size, and then evicts its weakest keys. */
const MAX_SHARE_BYTES = 128 << 20;
/** The model of the share chooses its own steps, so the rate makes no difference. */
const SHARE_OPTIMIZER: OptimizerSettings = { type: 'adagrad', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 };

export interface StagedRecords extends ScoredRecords {
  /** The batch, with the labels and weights that its kept records enter the window with. */
  records: Records;
}

/** Yields where each row's margin is, and the row's record. A join labels every row, so `kept` lists them all. */
function* rowsOf(parts: ScoredRows[], kept: number[]): Iterable<[scores: Float32Array, at: number, record: number]> {
  let row = 0;
  for (const { scores } of parts)
    for (let at = 0; at < scores.length; at += SCORE_WIDTH) yield [scores, at, kept[row++]];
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

  /** `scored` takes every row of the batch for an example. */
  async take(batch: Batch, scored: ScoredRecords): Promise<StagedRecords> {
    const { stages } = batch.early as EarlyLabels;
    const { counts, kept, parts } = scored;
    const recordsAt = (stage: number): number[] => kept.filter((record) => stages[record] === stage);
    const margins = new Float32Array(batch.count).fill(Number.NaN);
    for (const [scores, at, record] of rowsOf(parts, kept)) margins[record] = scores[at];
    const early = recordsAt(Stage.early);
    await this.held.hold(batch, early, [Float32Array.from(early, (record) => margins[record])]);
    const followUps = recordsAt(Stage.followUp);
    const recalled = await this.held.recall(batch, followUps);
    for (const [index, margin] of recalled?.margins[0].entries() ?? []) margins[followUps[index]] = margin;
    for (const [scores, at, record] of rowsOf(parts, kept)) {
      const isReported = stages[record] !== Stage.early && !Number.isNaN(margins[record]);
      // A row without a label is left out of every figure.
      if (isReported) scores[at] = margins[record];
      else scores[at + 1] = Number.NaN;
    }

    const labelValues = new Float64Array(batch.count);
    const labelWeights = new Float32Array(batch.count);
    let positives = 0;
    for (let first = 0; first < batch.count; ) {
      first = this.parser.parse(batch, first).next;
      const { labels, records, count } = this.parser.encoder.rows;
      for (let row = 0; row < count; row++) if (stages[records[row]] !== Stage.early && labels[row] === 1) positives++;
      this.relabelRows(batch.early as EarlyLabels, labelValues, labelWeights);
    }
    return {
      counts: { ...counts, examples: kept.length - early.length, positives },
      kept: kept.filter((record) => labelWeights[record] > 0),
      parts,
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
