import { failure, quote } from '../../base/errors.js';
import { classScore, likeliest, probabilitiesOf } from '../../learning/classes.js';
import { HEAD_WIDTH, PINNED_SCALE, SCALE_PLACE, SCORE_WIDTH, weightPlaces } from '../../learning/key-layout.js';
import { betaOf, KeyedBatch } from '../../learning/keyed-batch.js';
import type { Attribution, ModelBatch, PassOptions, Prediction } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { shardOf } from '../../records/features/hash.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ModuleSpec } from './module.js';
import {
  type ModuleRow,
  type ModuleTask,
  moduleFailure,
  moduleNamed,
  type Tensors,
  type UserModule,
} from './module.js';
import { denseKeys, denseViews, taskOf, userShape } from './tensors.js';
import { WeightBlock } from './weight-block.js';

/** An explanation scores the row again without each feature in turn, for up to this many features. */
const MAX_LEFT_OUT = 200;
const MAX_FIGURES = 20;

/** Returns a copy of `first` with `more` zeros at its end. */
function extended<Vector extends Int32Array | Float32Array>(first: Vector, more: number): Vector {
  const all = new (first.constructor as new (length: number) => Vector)(first.length + more);
  all.set(first);
  return all;
}

/**
 * A batch of a user's model. The keys for each shard are those of the rows, followed by that shard's pieces of the
 * dense tensors.
 */
export class ModuleBatch extends KeyedBatch implements ModelBatch {
  private readonly module: UserModule;
  private readonly moduleSpec: ModuleSpec;
  private readonly weightIndices: Int32Array;
  private readonly denseKeys: Int32Array;
  /** For each shard, the indices of the dense pieces that it holds. */
  private pieces: number[][] = [];
  private dense: WeightBlock;
  private sparse: WeightBlock;
  private model = {} as Tensors & ModuleTask;
  private examples: ModuleRow[] = [];
  private outputs: number[][] = [];
  private labelled = 0;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, userShape(spec));
    this.moduleSpec = spec.module as ModuleSpec;
    this.module = moduleNamed(this.moduleSpec.name);
    this.weightIndices = weightPlaces(userShape(spec));
    this.denseKeys = denseKeys(this.moduleSpec);
    this.dense = new WeightBlock(0, this.weightIndices);
    this.sparse = new WeightBlock(0, this.weightIndices);
  }

  override begin(shardCount: number): void {
    super.begin(shardCount);
    const count = this.denseKeys.length / 2;
    this.dense = new WeightBlock(count, this.weightIndices);
    if (this.pieces.length === shardCount) return;
    this.pieces = Array.from({ length: shardCount }, () => []);
    for (let piece = 0; piece < count; piece++) this.pieces[shardOf(this.denseKeys[2 * piece], shardCount)].push(piece);
  }

  override viewKeys(shard: number): Int32Array {
    const sparsePart = super.viewKeys(shard);
    const keys = extended(sparsePart, 2 * this.pieces[shard].length);
    for (const [index, piece] of this.pieces[shard].entries())
      keys.set(this.denseKeys.subarray(2 * piece, 2 * piece + 2), sparsePart.length + 2 * index);
    return keys;
  }

  override receive(shard: number, pulled: Float32Array): void {
    const sparseLength = pulled.length - this.width * this.pieces[shard].length;
    super.receive(shard, pulled.subarray(0, sparseLength));
    for (const [index, piece] of this.pieces[shard].entries())
      this.dense.read(piece, pulled, sparseLength + this.width * index);
  }

  override viewGradients(shard: number): { values: Float32Array; counts: Int32Array } {
    const sparsePart = super.viewGradients(shard);
    const pieces = this.pieces[shard];
    const values = extended(sparsePart.values, this.width * pieces.length);
    for (const [index, piece] of pieces.entries())
      this.dense.write(piece, PINNED_SCALE, values, sparsePart.values.length + this.width * index);
    return { values, counts: extended(sparsePart.counts, pieces.length).fill(this.labelled, sparsePart.counts.length) };
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = false, options: PassOptions = {}): Float32Array {
    const { count, labels, weights } = this.rows;
    this.loadHeads(true);
    this.sparse = new WeightBlock(this.size, this.weightIndices);
    for (let place = 0; place < this.size; place++) this.sparse.read(place, this.values, this.width * place);
    this.model = { ...taskOf(this.spec, this.moduleSpec.options), ...this.tensorsOf('weights') };
    this.examples = Array.from({ length: count }, (_, row) => this.exampleOf(row));
    const scoresLocally = options.scoresLocally ?? false;
    this.outputs = scoresLocally ? [] : this.examples.map((example) => this.predict(example));
    if (optimizer) this.learn(optimizer, localPass ? concurrency : 0, scoresLocally);
    for (const [row, outputs] of this.outputs.entries()) {
      const score = this.spec.classes
        ? classScore(outputs, labels[row], weights[row])
        : [this.marginOf(outputs[0]), labels[row], weights[row]];
      this.scores.set(score, SCORE_WIDTH * row);
    }
    return this.scores.slice(0, SCORE_WIDTH * count);
  }

  override prediction(row: number): Prediction {
    return this.spec.classes ? probabilitiesOf(this.spec.classes, this.outputs[row]) : super.prediction(row);
  }

  /** A feature's contribution is what the output loses without it. */
  explain(row: number): Attribution {
    const { keys, values, ...rest } = this.examples[row];
    const top = likeliest(this.outputs[row]);
    const output = this.outputs[row][top];
    const places = this.placesOfFeatures();
    const attribution = this.attribution(row, (feature) => {
      if (feature >= this.rows.starts[row] + MAX_LEFT_OUT || places[feature] < 0) return 0;
      const isKept = (_: number, index: number): boolean => keys[index] !== places[feature];
      return output - this.predict({ ...rest, keys: keys.filter(isKept), values: values.filter(isKept) })[top];
    });
    const { classes } = this.spec;
    return classes ? { ...attribution, class: classes[top], margin: output, baseline: 0 } : attribution;
  }

  validate(): Record<string, number> | undefined {
    const rows = this.examples.filter(({ label }) => !Number.isNaN(label));
    if (!this.module.validate || rows.length === 0) return undefined;
    const figures = Object.entries(this.module.validate(this.model, rows) ?? {});
    if (figures.length < 1 || figures.length > MAX_FIGURES || !figures.every(([, value]) => Number.isFinite(value)))
      throw moduleFailure(this.module, `validate must return an object of 1 to ${MAX_FIGURES} finite numbers`);
    return Object.fromEntries(figures);
  }

  private tensorsOf(part: 'weights' | 'gradients'): Tensors {
    return { dense: denseViews(this.moduleSpec, this.dense[part]), sparse: this.sparse.byKey(this.sparse[part]) };
  }

  private exampleOf(row: number): ModuleRow {
    const { starts, values, labels, weights, offsets } = this.rows;
    if (offsets[row] !== 0)
      throw failure(
        `A row has an initial prediction, which the module ${quote(this.module.name)} cannot take. Remove it.`,
      );
    const { center, scale } = this.spec.target;
    const label = (labels[row] - center) / scale;
    const weight = weights[row];
    const keys = this.placesOfFeatures().subarray(starts[row], starts[row + 1]);
    const all = values.subarray(starts[row], starts[row + 1]);
    if (!keys.includes(-1)) return { keys, values: all, label, weight };
    return { keys: keys.filter((key) => key >= 0), values: all.filter((_, index) => keys[index] >= 0), label, weight };
  }

  private predict(example: ModuleRow): number[] {
    const result = this.module.predict(this.model, example);
    const outputs = typeof result === 'number' ? [result] : Array.from(result ?? []);
    if (outputs.length === this.model.outputs && outputs.every(Number.isFinite)) return outputs;
    const expected = this.model.outputs > 1 ? `${this.model.outputs} finite numbers` : '1 finite number';
    throw moduleFailure(this.module, `predict returned ${quote(String(result))} instead of ${expected}`);
  }

  private marginOf(output: number): number {
    const { center, scale } = this.spec.target;
    return Math.max(-1e30, Math.min(1e30, center + scale * output));
  }

  /** Calls the module's `gradient` once for the whole batch, or once for each row in a local pass. */
  private learn(optimizer: OptimizerSettings, concurrency: number, scoresLocally: boolean): void {
    const { sparse, dense, counts } = this;
    const labelled = this.examples.filter(({ label }) => !Number.isNaN(label));
    const gradients = this.tensorsOf('gradients');
    const rates = [concurrency * optimizer.learningRate, betaOf(optimizer), concurrency] as const;
    for (const rows of concurrency > 0 ? this.examples.map((row) => [row]) : [labelled]) {
      if (scoresLocally) this.outputs.push(this.predict(rows[0]));
      if (Number.isNaN(rows[0]?.label)) continue;
      if (rows.length > 0) this.module.gradient(this.model, rows, gradients);
      const areFinite =
        dense.collectGradients(0, this.denseKeys.length / 2, ...rates) &&
        (concurrency > 0
          ? rows[0].keys.every((key) => sparse.collectGradients(key, key + 1, ...rates))
          : sparse.collectGradients(0, this.size, ...rates));
      if (!areFinite)
        throw moduleFailure(
          this.module,
          'gradient produced a value that is not finite; if it diverges, lower the rate',
        );
    }
    this.gatherHeads();
    const heads = this.rows.kernel.view(Float32Array, 'wireValues');
    for (let place = 0; place < this.size; place++)
      sparse.write(place, heads[HEAD_WIDTH * place + SCALE_PLACE], this.values, this.width * place);
    for (const { keys } of labelled) for (const key of keys) counts[key]++;
    this.labelled = labelled.length;
  }
}
