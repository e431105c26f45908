import { isDeepStrictEqual } from 'node:util';
import type { Model } from '../learning/model.js';
import type { ModelBatch } from '../learning/model-batch.js';
import { createBatch, shapeOf } from '../learning/model-type.js';
import { KeyStore } from '../parameter-server/table/key-store.js';
import { supports } from '../records/model-input.js';
import { type Decoders, Parser, type Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import { largestFirst, scoreInParts, sumOf, wholeContribution } from './parts.js';
import type { Contribution, Explanation, Predictor, Scores, Weights } from './predictor.js';

const ROUNDING = 1e-5;

interface Bench {
  parser: Parser;
  model: ModelBatch;
}

export async function loadWeights(blocks: Model['blocks'], spec: ModelSpec): Promise<Weights> {
  const store = KeyStore.forScoring(shapeOf(spec));
  for await (const block of blocks) store.load(block);
  return { shardCount: 1, pull: async ([keys]) => [store.pull(keys)] };
}

/** All that serving knows of models with keyed weights. The versions of one share it, as its parsers are costly to make. */
export class KeyedScorer {
  private readonly plain: Bench;
  private named: Bench | undefined;
  private readonly names: string[] = [];

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders = {},
  ) {
    this.plain = this.createBench();
  }

  reads(spec: ModelSpec): boolean {
    return isDeepStrictEqual({ ...spec, laterColumns: undefined }, { ...this.spec, laterColumns: undefined });
  }

  over(spec: ModelSpec, weights: Weights): Pick<Predictor, 'spec' | 'predict' | 'explain'> {
    return {
      spec,
      predict: (records, deadline) =>
        this.score(this.plain, spec, records, weights, deadline, (model, row) => model.prediction(row)),
      explain: (records, deadline) => {
        this.named ??= this.createBench(this.names);
        return this.score(this.named, spec, records, weights, deadline, (model, row) => this.explanation(model, row));
      },
    };
  }

  private createBench(names?: string[]): Bench {
    const parser = new Parser(this.spec, 'predict', this.decoders, names);
    return { parser, model: createBatch(this.spec, parser.encoder.rows) };
  }

  private score<Result>(
    { parser, model }: Bench,
    spec: ModelSpec,
    records: Records,
    weights: Weights,
    deadline: number | undefined,
    read: (model: ModelBatch, row: number) => Result,
  ): Promise<Scores<Result>> {
    const reading = { parser, spec, decoders: this.decoders, uses: (feature: number) => model.isHeld(feature) };
    return scoreInParts(reading, records, deadline, async (missing) => {
      model.begin(weights.shardCount);
      const keys = Array.from({ length: weights.shardCount }, (_, shard) => model.viewKeys(shard).slice());
      const pulled = (await weights.pull(keys)).map((values, shard) => {
        if (!values) missing.add(shard);
        return values ?? new Float32Array((keys[shard].length / 2) * model.width);
      });
      for (const [shard, values] of pulled.entries()) model.receive(shard, values);
      model.run();
      return (row) => read(model, row);
    });
  }

  private explanation(model: ModelBatch, row: number): Explanation {
    const { starts, values } = model.rows;
    const { contributions, ...totals } = model.explain(row);
    const all = Array.from(contributions, (contribution, at): Contribution => {
      // Scoring has left each value divided by its key's scale.
      const value = values[starts[row] + at];
      return { feature: this.names[starts[row] + at], value, weight: value && contribution / value, contribution };
    });
    const unexplained = totals.margin - totals.baseline - sumOf(all);
    if (
      !supports(this.spec.type, 'additive') &&
      Math.abs(unexplained) > ROUNDING * Math.max(1, Math.abs(totals.margin))
    )
      all.push(wholeContribution('(jointly)', unexplained));
    return { prediction: model.prediction(row), ...totals, contributions: largestFirst(all) };
  }
}
