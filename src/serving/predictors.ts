import { crc32 } from 'node:zlib';
import { componentNamed } from '../base/components.js';
import { bytesOf } from '../base/vectors.js';
import type { Model, ModelHeader } from '../learning/model.js';
import type { ModelDefinition } from '../learning/model-type.js';
import type { Decoders } from '../records/parser.js';
import { type ColumnSupplier, openSupplier } from './column-supplier.js';
import { KeyedScorer, loadWeights } from './keyed-scorer.js';
import type { Predictor, Weights } from './predictor.js';
import { withSuppliedColumns } from './supplied-predictor.js';

/** Builds the predictors for successive versions of one model that has no keyed weights. */
export type PredictorFactory = (model: Model) => Predictor;

/** The hook of a model type that serving calls. A model with keyed weights needs none. */
export interface ServedModelType extends ModelDefinition {
  loadPredictors?(decoders: Decoders | undefined): Promise<PredictorFactory>;
}

/** Builds the predictors for successive versions of one model, and reuses their parsers. */
export class Predictors {
  private scorer: KeyedScorer | undefined;
  private readonly factories = new Map<string, PredictorFactory | undefined>();

  /** With `supplierOf`, supplied columns come from that supplier, and not from the snapshot in each model. */
  constructor(
    private readonly decoders?: Decoders,
    private readonly supplierOf?: () => ColumnSupplier | undefined,
  ) {}

  /** The predictor's version is the same wherever the same weights are loaded. */
  async load(model: Model): Promise<Predictor> {
    const predictor = Object.assign(await this.loadScorer(model), { sections: model.sections });
    if (!model.spec.supplied) return predictor;
    const snapshot = this.supplierOf?.() ? undefined : await openSupplier(model);
    return withSuppliedColumns(predictor, () => this.supplierOf?.() ?? snapshot);
  }

  /** Returns a predictor that reads keyed weights from a table or from live shards. */
  over(header: ModelHeader & Pick<Model, 'sections'>, weights: Weights, version = String(header.examples)): Predictor {
    const predictor = { ...this.scorerOver(header, weights, version), sections: header.sections };
    return header.spec.supplied ? withSuppliedColumns(predictor, () => this.supplierOf?.()) : predictor;
  }

  private async loadScorer(model: Model): Promise<Predictor> {
    const { blocks, ...header } = model;
    const factory = await this.factoryFor(header.spec.type);
    if (factory) return factory(model);
    let checksum = crc32(JSON.stringify(header.spec));
    async function* checksummed(): AsyncIterable<Int32Array> {
      for await (const block of blocks) {
        if (block.length > 0) checksum = crc32(bytesOf(block), checksum);
        yield block;
      }
    }
    const weights = await loadWeights(checksummed(), header.spec);
    return this.scorerOver(header, weights, versionOf(header.examples, checksum));
  }

  private scorerOver({ name, examples, spec }: ModelHeader, weights: Weights, version: string): Predictor {
    if (!this.scorer?.isCompatibleWith(spec)) this.scorer = new KeyedScorer(spec, this.decoders);
    return { name, examples, version, weights, ...this.scorer.over(spec, weights) };
  }

  private async factoryFor(type: string): Promise<PredictorFactory | undefined> {
    if (!this.factories.has(type))
      this.factories.set(type, await componentNamed<ServedModelType>('model', type).loadPredictors?.(this.decoders));
    return this.factories.get(type);
  }
}

export function versionOf(examples: number, checksum: number): string {
  return `${examples}-${checksum.toString(16).padStart(8, '0')}`;
}
