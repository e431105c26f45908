import { isDeepStrictEqual } from 'node:util';
import type { Model } from '../learning/model.js';
import type { ModelBatch } from '../learning/model-batch.js';
import { createBatch, shapeOf } from '../learning/model-type.js';
import { KeyStore } from '../parameter-server/table/key-store.js';
import { supports } from '../records/model-input.js';
import { type Decoders, Parser, type Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Contribution, Explanation, Predictor, Scores, Weights } from './predictor.js';
import { largestFirst, lumpedContribution, scoreInParts, sumOf } from './scoring.js';

/** The relative part of a margin that rounding may leave unexplained. */
const ROUNDING = 1e-5;

interface ScoringWorkspace {
  parser: Parser;
  model: ModelBatch;
}

export async function loadWeights(blocks: Model['blocks'], spec: ModelSpec): Promise<Weights> {
  const store = KeyStore.forScoring(shapeOf(spec));
  for await (const block of blocks) store.load(block);
  return { shardCount: 1, pull: async ([keys]) => [store.pull(keys)] };
}

/**
 * Scores records with keyed weights: it parses them, pulls the weights of their keys, and runs the model. The versions of
 * one model share a scorer, because parsers are costly to create.
 */
export class KeyedScorer {
  private readonly predicting: ScoringWorkspace;
  /** Its parser also records feature names in `names`, which only explanations need. */
  private explaining: ScoringWorkspace | undefined;
  private readonly names: string[] = [];

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders = {},
  ) {
    this.predicting = this.createWorkspace();
  }

  isCompatibleWith(spec: ModelSpec): boolean {
    return isDeepStrictEqual({ ...spec, laterColumns: undefined }, { ...this.spec, laterColumns: undefined });
  }

  /** Binds this scorer to one version's weights, and returns that version's scoring methods. */
  over(spec: ModelSpec, weights: Weights): Pick<Predictor, 'spec' | 'predict' | 'explain'> {
    return {
      spec,
      predict: async (records, deadline, wantsUncertainties) => {
        const uncertainties: number[] | undefined = wantsUncertainties ? [] : undefined;
        const scores = await this.score(this.predicting, spec, records, weights, deadline, (model, row) => {
          if (uncertainties) uncertainties[model.rows.records[row]] = model.uncertainty(row);
          return model.prediction(row);
        });
        return Object.assign(scores, { uncertainties });
      },
      explain: (records, deadline) => {
        this.explaining ??= this.createWorkspace(this.names);
        return this.score(this.explaining, spec, records, weights, deadline, (model, row) =>
          this.explanation(model, row),
        );
      },
    };
  }

  private createWorkspace(names?: string[]): ScoringWorkspace {
    const parser = new Parser(this.spec, 'predict', this.decoders, names);
    return { parser, model: createBatch(this.spec, parser.encoder.rows) };
  }

  private score<Result>(
    { parser, model }: ScoringWorkspace,
    spec: ModelSpec,
    records: Records,
    weights: Weights,
    deadline: number | undefined,
    read: (model: ModelBatch, row: number) => Result,
  ): Promise<Scores<Result>> {
    const context = { parser, spec, decoders: this.decoders, uses: (feature: number) => model.isLearned(feature) };
    return scoreInParts(context, records, deadline, async (missing) => {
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
    const all = Array.from(contributions, (contribution, index): Contribution => {
      // Scoring has left each value divided by its key's scale.
      const value = values[starts[row] + index];
      return { feature: this.names[starts[row] + index], value, weight: value && contribution / value, contribution };
    });
    const unexplained = totals.margin - totals.baseline - sumOf(all);
    const tolerance = ROUNDING * Math.max(1, Math.abs(totals.margin));
    if (!supports(this.spec.type, 'additive') && Math.abs(unexplained) > tolerance)
      all.push(lumpedContribution('(jointly)', unexplained));
    return { prediction: model.prediction(row), ...totals, contributions: largestFirst(all) };
  }
}
