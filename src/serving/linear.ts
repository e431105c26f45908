import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ModelSpec } from '../features/spec.js';
import { type Decoders, Parser, type Records } from '../formats/parser.js';
import type { ModelBatch } from '../models/batch.js';
import { createBatch } from '../models/registry.js';
import { SCORE_WIDTH } from '../models/wire.js';
import { KeyStore } from '../shards/key-store.js';
import type { Model } from '../storage/model-file.js';
import type { Contribution, Explanation, Predictor, Scores, Weights } from './predictor.js';
import { lateRefusal } from './refusal.js';

/** An explanation sums the smaller contributions past this many. */
const MAX_CONTRIBUTIONS = 1000;

interface Bench {
  parser: Parser;
  model: ModelBatch;
}

/** Rows that have just been scored, with the keys that each shard was asked for and its answer. */
interface Pass {
  model: ModelBatch;
  scores: Float32Array;
  keys: Int32Array[];
  pulled: Float32Array[];
}

export async function loadWeights(blocks: Model['blocks']): Promise<Weights> {
  const store = KeyStore.forScoring();
  for await (const block of blocks) store.load(block);
  return { shardCount: 1, pull: async ([keys]) => [store.pull(keys)] };
}

/** All that serving knows of the linear model. The versions of a model share one, as its parsers are costly to make. */
export class LinearScorer {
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
        this.score(this.plain, records, weights, deadline, (pass) => (row) => pass.model.prediction(row)),
      explain: (records, deadline) => {
        this.named ??= this.createBench(this.names);
        return this.score(this.named, records, weights, deadline, (pass) => this.explainer(pass));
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
    readerOf: (pass: Pass) => (row: number) => Result,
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
      const read = readerOf({ model, scores: model.run(), keys, pulled });
      for (let row = 0; row < rows.count; row++) results[rows.records[row]] = read(row);
      for (const [row, id] of rows.ids) ids.set(rows.records[row], id);
      rejected = rejected.concat(parsed.rejected);
      filtered = filtered.concat(parsed.filtered);
      first = parsed.next;
    }
    return { results, ids, rejected, filtered, newColumns: catalog.takeNewColumns(), missingShards: [...missing] };
  }

  private explainer(pass: Pass): (row: number) => Explanation {
    const { model, scores, keys, pulled } = pass;
    const { rows } = model;
    const { center, scale } = this.spec.target;
    const weights = new Map<string, number>();
    for (const [shard, halves] of keys.entries())
      for (let key = 0; 2 * key < halves.length; key++)
        weights.set(`${halves[2 * key]} ${halves[2 * key + 1]}`, scale * pulled[shard][model.width * key]);
    return (row) => {
      const all: Contribution[] = [];
      for (let at = rows.starts[row]; at < rows.starts[row + 1]; at++) {
        // Scoring has left each value divided by its key's scale.
        const value = rows.values[at];
        const weight = weights.get(`${rows.keys[2 * at]} ${rows.keys[2 * at + 1]}`) as number;
        all.push({ feature: this.names[at], value, weight, contribution: value * weight });
      }
      all.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
      const rest = all.splice(MAX_CONTRIBUTIONS);
      const sum = rest.reduce((total, { contribution }) => total + contribution, 0);
      if (rest.length > 0) all.push({ feature: `(${rest.length} others)`, value: 1, weight: sum, contribution: sum });
      return {
        prediction: model.prediction(row),
        margin: scores[SCORE_WIDTH * row],
        baseline: center + rows.offsets[row],
        contributions: all,
      };
    };
  }
}
