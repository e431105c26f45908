import { classScore } from '../../learning/classes.js';
import type { Annotations } from '../../learning/evaluation/breakdown.js';
import { EvaluationTally } from '../../learning/evaluation/evaluation.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import type { Model } from '../../learning/model.js';
import type { ExampleReader } from '../../learning/model-type.js';
import { modelDefinitionOf } from '../../learning/model-type.js';
import { traitsOf } from '../../records/loss-table.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { badRecordOf } from '../../records/stream/batch.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Prediction, Predictor } from '../../serving/predictor.js';
import { Predictors } from '../../serving/predictors.js';
import { Rejections } from '../input/rejections/rejections.js';
import { Annotator } from '../scoring/annotator.js';
import { RecordAnnotator } from '../scoring/record-annotator.js';
import { batchesToScore, checkTestData } from '../scoring/scoring.js';
import type { TestOptions, TestResult } from '../scoring/test-figures.js';
import type { ReadCounts } from './data-set.js';

/** Predictions are rounded to eight digits. These bounds keep the logit finite for one that reads as 0 or 1. */
const MIN_PROBABILITY = 1e-300;
const MAX_PROBABILITY = 1 - 5e-9;

/** Some rows, as the model scored them. */
export interface ScoredRows {
  /** The margin, label and weight of each row. The label is NaN for a row that is no example, or was not scored. */
  scores: Float32Array;
  annotations: Annotations | undefined;
}

export interface ScoredRecords {
  counts: ReadCounts;
  /** The indices of the records that are examples. */
  kept: number[];
  /** The list is empty while there is no model. */
  parts: ScoredRows[];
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
  private readonly annotator: Annotator;
  private recordAnnotator: RecordAnnotator | undefined;
  private predictor: Predictor | undefined;

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
    private readonly segmentColumns: string[],
  ) {
    this.annotator = new Annotator(spec, segmentColumns, decoders);
    this.parser = new Parser(spec, 'learn', decoders);
    this.predictors = new Predictors(decoders);
  }

  async use(model: Model): Promise<void> {
    // The records carry their supplied columns already.
    this.predictor = await this.predictors.load({ ...model, sections: undefined });
  }

  /** Calls must not overlap. */
  async evaluate(records: Records): Promise<ScoredRecords> {
    await this.decoders.prepare?.(records);
    const predictions = (await this.predictor?.predict(records))?.results;
    const readExamples = modelDefinitionOf(this.spec.type).exampleReader?.(this.spec, this.decoders);
    if (readExamples) return this.evaluateWith(readExamples, records, predictions as number[]);
    const { rows } = this.parser.encoder;
    const counts: ReadCounts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0, rejected: [] };
    const kept: number[] = [];
    const parts: ScoredRows[] = [];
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
      }
      if (predictions)
        parts.push({ scores: this.scoresOf(predictions), annotations: this.annotator.annotate(records, rows) });
      first = next;
    }
    counts.examples = kept.length;
    return { counts, kept, parts };
  }

  /** Returns the list of scores for the parser's rows. `predictions` are indexed by record. */
  private scoresOf(predictions: (Prediction | undefined)[]): Float32Array {
    const { count, labels, weights, records } = this.parser.encoder.rows;
    const { classes = [], loss } = this.spec;
    const marginOf = LINKS[traitsOf(loss).link];
    const scores = new Float32Array(SCORE_WIDTH * count);
    for (let row = 0; row < count; row++) {
      const prediction = predictions[records[row]];
      let score: number[] = [0, Number.NaN, 0];
      if (typeof prediction === 'number') score = [marginOf(prediction), labels[row], weights[row]];
      else if (typeof prediction === 'object' && !Number.isNaN(labels[row])) {
        const logits = classes.map((name) => Math.log(Math.max(MIN_PROBABILITY, prediction[name])));
        score = classScore(logits, labels[row], weights[row]);
      }
      scores.set(score, SCORE_WIDTH * row);
    }
    return scores;
  }

  private evaluateWith(readExamples: ExampleReader, records: Records, predictions: number[]): ScoredRecords {
    const kept: number[] = [];
    const scores: number[] = [];
    const { rejected, filtered } = readExamples(records, (record, label) => {
      kept.push(record);
      scores.push(predictions[record], label, 1);
    });
    const counts = { examples: kept.length, positives: 0, unlabelled: 0, filtered: filtered.length, rejected };
    this.recordAnnotator ??= new RecordAnnotator(this.spec, this.segmentColumns, this.decoders);
    const annotations = this.recordAnnotator.annotate(records, kept);
    return { counts, kept, parts: [{ scores: Float32Array.from(scores), annotations }] };
  }
}

/** Scores labelled files with a finished fit or a model file. */
export async function testModel(
  model: Model,
  source: FileSet,
  decoders: Decoders,
  { plan, log, maxRejectedShare, checkFirst }: TestOptions & { checkFirst?(records: Records): void },
): Promise<TestResult> {
  const evaluator = new Evaluator(model.spec, decoders, plan.by);
  await evaluator.use(model);
  const tally = new EvaluationTally(model.spec.loss, plan);
  const rejections = new Rejections(log);
  let rejected = 0;
  let isFirst = true;
  for await (const batch of batchesToScore(source, model.spec, 1, new AbortController().signal)) {
    const { counts, parts } = await evaluator.evaluate(batch);
    for (const { scores, annotations } of parts) tally.add(scores, annotations);
    if (isFirst) checkFirst?.(batch);
    isFirst = false;
    rejected += counts.rejected.length;
    await rejections.take(counts.rejected.map((one) => badRecordOf(batch, one)));
  }
  checkTestData(rejections, rejected, tally.examples, maxRejectedShare);
  return { evaluation: tally.evaluation(), rejected };
}
