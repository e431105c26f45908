import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ModelSpec } from '../features/spec.js';
import { type Decoders, Parser, type Records } from '../formats/parser.js';
import type { ModelBatch } from '../models/batch.js';
import { createBatch, shapeOf } from '../models/registry.js';
import { KeyStore } from '../shards/key-store.js';
import type { Model } from '../storage/model-file.js';
import type { Contribution, Explanation, Predictor, Scores, Weights } from './predictor.js';
import { lateRefusal } from './refusal.js';

/** An explanation sums the smaller contributions past this many. */
const MAX_CONTRIBUTIONS = 1000;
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
    readonly spec: ModelSpec,
    private readonly decoders: Decoders = {},
  ) {
    this.plain = this.createBench();
  }

  over(weights: Weights): Pick<Predictor, 'spec' | 'predict' | 'explain'> {
    return {
      spec: this.spec,
      predict: (records, deadline) =>
        this.score(this.plain, records, weights, deadline, (model, row) => model.prediction(row)),
      explain: (records, deadline) => {
        this.named ??= this.createBench(this.names);
        return this.score(this.named, records, weights, deadline, (model, row) => this.explanation(model, row));
      },
    };
  }

  private createBench(names?: string[]): Bench {
    const parser = new Parser(this.spec, 'predict', this.decoders, names);
    return { parser, model: createBatch(this.spec, parser.encoder.rows) };
  }

  private async score<Result>(
    { parser, model }: Bench,
    records: Records,
    weights: Weights,
    deadline: number | undefined,
    read: (model: ModelBatch, row: number) => Result,
  ): Promise<Scores<Result>> {
    const { rows, catalog } = parser.encoder;
    const results = new Array<Result | undefined>(records.count);
    const [ids, missing] = [new Map<number, string>(), new Set<number>()];
    let { rejected, filtered }: Pick<Scores<Result>, 'rejected' | 'filtered'> = { rejected: [], filtered: [] };
    for (let first = 0; first < records.count; ) {
      // Only rows of very many features come in several parts, and those must not hold up the thread.
      if (first > 0) await nextTurn();
      if (first > 0 && performance.now() > (deadline ?? Infinity)) throw lateRefusal();
      const parsed = parser.parse(records, first);
      model.begin(weights.shardCount);
      const keys = Array.from({ length: weights.shardCount }, (_, shard) => model.viewKeys(shard).slice());
      const pulled = (await weights.pull(keys)).map((values, shard) => {
        if (!values) missing.add(shard);
        return values ?? new Float32Array((keys[shard].length / 2) * model.width);
      });
      for (const [shard, values] of pulled.entries()) model.receive(shard, values);
      model.run();
      for (let row = 0; row < rows.count; row++) results[rows.records[row]] = read(model, row);
      for (const [row, id] of rows.ids) ids.set(rows.records[row], id);
      rejected = rejected.concat(parsed.rejected);
      filtered = filtered.concat(parsed.filtered);
      first = parsed.next;
    }
    return { results, ids, rejected, filtered, newColumns: catalog.takeNewColumns(), missingShards: [...missing] };
  }

  private explanation(model: ModelBatch, row: number): Explanation {
    const { starts, values } = model.rows;
    const { contributions, ...totals } = model.explain(row);
    const all = Array.from(contributions, (contribution, at): Contribution => {
      // Scoring has left each value divided by its key's scale.
      const value = values[starts[row] + at];
      return { feature: this.names[starts[row] + at], value, weight: value && contribution / value, contribution };
    });
    const whole = (feature: string, sum: number): Contribution => ({
      feature,
      value: 1,
      weight: sum,
      contribution: sum,
    });
    const sumOf = (list: Contribution[]): number => list.reduce((total, { contribution }) => total + contribution, 0);
    const unexplained = totals.margin - totals.baseline - sumOf(all);
    if (this.spec.type !== 'linear' && Math.abs(unexplained) > ROUNDING * Math.max(1, Math.abs(totals.margin)))
      all.push(whole('(jointly)', unexplained));
    all.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
    const rest = all.splice(MAX_CONTRIBUTIONS);
    if (rest.length > 0) all.push(whole(`(${rest.length} others)`, sumOf(rest)));
    return { prediction: model.prediction(row), ...totals, contributions: all };
  }
}
