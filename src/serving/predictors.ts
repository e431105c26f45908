import { crc32 } from 'node:zlib';
import { bytesOf } from '../base/vectors.js';
import type { Model, ModelHeader } from '../learning/model-file.js';
import { TreeScorer } from '../models/gbdt/predictor.js';
import { RatingsPredictor } from '../models/nomad/predictor.js';
import type { Decoders } from '../records/parser.js';
import { KeyedScorer, loadWeights } from './keyed.js';
import type { Predictor, Weights } from './predictor.js';

/** Makes the predictors for successive versions of one model. This is where a model's type chooses its code. */
export class Predictors {
  private scorer: KeyedScorer | undefined;
  private trees: TreeScorer | undefined;

  constructor(private readonly decoders?: Decoders) {}

  /** Its version is the same wherever the same weights are loaded. */
  async load({ blocks, ...header }: Model): Promise<Predictor> {
    if (header.factors) return new RatingsPredictor(header, header.factors, this.decoders);
    let checksum = crc32(JSON.stringify(header.spec));
    async function* summed(): AsyncIterable<Int32Array> {
      for await (const block of blocks) {
        if (block.length > 0) checksum = crc32(bytesOf(block), checksum);
        yield block;
      }
    }
    const weights = await loadWeights(summed(), header.spec);
    return this.over(header, weights, `${header.examples}-${checksum.toString(16).padStart(8, '0')}`);
  }

  over({ name, examples, spec }: ModelHeader, weights: Weights, version = String(examples)): Predictor {
    if (spec.forest) {
      if (!this.trees?.reads(spec)) this.trees = new TreeScorer(spec, this.decoders);
      return { name, examples, version, ...this.trees.over(spec, spec.forest) };
    }
    if (!this.scorer?.reads(spec)) this.scorer = new KeyedScorer(spec, this.decoders);
    return { name, examples, version, weights, ...this.scorer.over(spec, weights) };
  }
}
