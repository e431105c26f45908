import type { Log } from '../../base/log.js';
import { classScore } from '../../learning/classes.js';
import { type Figures, Tally } from '../../learning/evaluation/tally.js';
import type { Model } from '../../learning/model.js';
import type { ExampleReader } from '../../learning/model-type.js';
import { modelDefinitionOf } from '../../learning/model-type.js';
import { traitsOf } from '../../records/loss-table.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { badRecordOf } from '../../records/stream/batch.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Predictor } from '../../serving/predictor.js';
import { Predictors } from '../../serving/predictors.js';
import { Rejections } from '../input/rejections/rejections.js';
import { batchesToScore, checkTestData } from '../scoring/scoring.js';
import type { ReadCounts } from './data-set.js';

/** Predictions are rounded to eight digits. These bounds keep the logit finite for one that reads as 0 or 1. */
const MIN_PROBABILITY = 1e-300;
const MAX_PROBABILITY = 1 - 5e-9;

export interface Evaluation {
  counts: ReadCounts;
  /** The indices of the records that are examples. */
  kept: number[];
  /** The margin, label and weight of each example. The array is empty while there is no model. */
  scores: Float32Array;
}

function logitOf(probability: number): number {
  const bounded = Math.max(MIN_PROBABILITY, Math.min(MAX_PROBABILITY, probability));
  return Math.log(bounded / (1 - bounded));
}

/** These turn a prediction back into a margin. */
const LINKS = { logit: logitOf, log: Math.log, identity: (prediction: number): number => prediction };

/** Checks records as training does, and scores them as serving does, whatever the kind of model. */
export class Evaluator {
  private readonly parser: Parser;
  private readonly predictors: Predictors;
  private predictor: Predictor | undefined;

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
  ) {
    this.parser = new Parser(spec, 'learn', decoders);
    this.predictors = new Predictors(decoders);
  }

  async use(model: Model): Promise<void> {
    // The records carry their supplied columns already.
    this.predictor = await this.predictors.load({ ...model, sections: undefined });
  }

  /** Calls must not overlap. */
  async evaluate(records: Records): Promise<Evaluation> {
    await this.decoders.prepare?.(records);
    const predictions = (await this.predictor?.predict(records))?.results;
    const readExamples = modelDefinitionOf(this.spec.type).exampleReader?.(this.spec, this.decoders);
    if (readExamples) return this.evaluateWith(readExamples, records, predictions as number[]);
    const { rows } = this.parser.encoder;
    const counts: ReadCounts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0, rejected: [] };
    const kept: number[] = [];
    const scores: number[] = [];
    for (let first = 0; first < records.count; ) {
      const { next, rejected, filtered } = this.parser.parse(records, first);
      counts.rejected = counts.rejected.concat(rejected);
      counts.filtered += filtered.length;
      for (let row = 0; row < rows.count; row++) {
        const label = rows.labels[row];
        if (Number.isNaN(label)) {
          counts.unlabelled++;
          continue;
        }
        kept.push(rows.records[row]);
        if (label === 1) counts.positives++;
        const prediction = predictions?.[rows.records[row]];
        if (typeof prediction === 'object') {
          const logits = this.spec.classes?.map((name) => Math.log(Math.max(MIN_PROBABILITY, prediction[name]))) ?? [];
          scores.push(...classScore(logits, label, rows.weights[row]));
        }
        if (typeof prediction !== 'number') continue;
        scores.push(LINKS[traitsOf(this.spec.loss).link](prediction), label, rows.weights[row]);
      }
      first = next;
    }
    counts.examples = kept.length;
    return { counts, kept, scores: Float32Array.from(scores) };
  }

  private evaluateWith(readExamples: ExampleReader, records: Records, predictions: number[]): Evaluation {
    const kept: number[] = [];
    const scores: number[] = [];
    const { rejected, filtered } = readExamples(records, (record, label) => {
      kept.push(record);
      scores.push(predictions[record], label, 1);
    });
    const counts = { examples: kept.length, positives: 0, unlabelled: 0, filtered: filtered.length, rejected };
    return { counts, kept, scores: Float32Array.from(scores) };
  }
}

/** Scores the files of `--test` with a finished fit. */
export async function testModel(
  model: Model,
  source: FileSet,
  { decoders, log, maxRejectedShare }: { decoders: Decoders; log: Log; maxRejectedShare: number | undefined },
): Promise<Figures & { rejected: number }> {
  const evaluator = new Evaluator(model.spec, decoders);
  await evaluator.use(model);
  const tally = new Tally(model.spec.loss);
  const rejections = new Rejections(log);
  let rejected = 0;
  for await (const batch of batchesToScore(source, model.spec, 1, new AbortController().signal)) {
    const { counts, scores } = await evaluator.evaluate(batch);
    tally.add(scores);
    rejected += counts.rejected.length;
    await rejections.take(counts.rejected.map((one) => badRecordOf(batch, one)));
  }
  checkTestData(rejections, rejected, tally.examples, maxRejectedShare);
  return { ...tally.figures(), rejected };
}
