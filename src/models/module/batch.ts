import { failure, quote } from '../../base/errors.js';
import { classScore, likeliest, probabilitiesOf } from '../../learning/classes.js';
import { HEAD_WIDTH, PINNED_SCALE, SCALE_PLACE, SCORE_WIDTH, weightPlaces } from '../../learning/key-layout.js';
import { betaOf, KeyedBatch } from '../../learning/keyed-batch.js';
import type { Attribution, ModelBatch, Prediction } from '../../learning/model-batch.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { shardOf } from '../../records/features/hash.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';
import { Block } from './block.js';
import type { ModuleSpec } from './module.js';
import { moduleFailure, moduleNamed, type Row, type Task, type Tensors, type UserModule } from './module.js';
import { denseKeys, denseViews, taskOf, userShape } from './tensors.js';

/** An explanation scores a row again without each of its features, up to this many. */
const MAX_LEFT_OUT = 200;
const MAX_FIGURES = 20;

function joined<Vector extends Int32Array | Float32Array>(first: Vector, more: number): Vector {
  const all = new (first.constructor as new (length: number) => Vector)(first.length + more);
  all.set(first);
  return all;
}

/** A batch of a user's model. Each shard's keys are those of the rows, and then its pieces of the dense tensors. */
export class UserBatch extends KeyedBatch implements ModelBatch {
  private readonly module: UserModule;
  private readonly described: ModuleSpec;
  private readonly floats: Int32Array;
  private readonly denseKeys: Int32Array;
  /** For each shard, the numbers of its pieces. */
  private pieces: number[][] = [];
  private dense: Block;
  private sparse: Block;
  private model = {} as Tensors & Task;
  private examples: Row[] = [];
  private outputs: number[][] = [];
  private labelled = 0;

  constructor(spec: ModelSpec, rows: Rows) {
    super(spec, rows, userShape(spec));
    this.described = spec.module as ModuleSpec;
    this.module = moduleNamed(this.described.name);
    this.floats = weightPlaces(userShape(spec));
    this.denseKeys = denseKeys(this.described);
    this.dense = this.sparse = new Block(0, this.floats);
  }

  override begin(shardCount: number): void {
    super.begin(shardCount);
    const count = this.denseKeys.length / 2;
    this.dense = new Block(count, this.floats);
    if (this.pieces.length === shardCount) return;
    this.pieces = Array.from({ length: shardCount }, () => []);
    for (let piece = 0; piece < count; piece++) this.pieces[shardOf(this.denseKeys[2 * piece], shardCount)].push(piece);
  }

  override viewKeys(shard: number): Int32Array {
    const own = super.viewKeys(shard);
    const keys = joined(own, 2 * this.pieces[shard].length);
    for (const [at, piece] of this.pieces[shard].entries())
      keys.set(this.denseKeys.subarray(2 * piece, 2 * piece + 2), own.length + 2 * at);
    return keys;
  }

  override receive(shard: number, pulled: Float32Array): void {
    const own = pulled.length - this.width * this.pieces[shard].length;
    super.receive(shard, pulled.subarray(0, own));
    for (const [at, piece] of this.pieces[shard].entries()) this.dense.read(piece, pulled, own + this.width * at);
  }

  override viewGradients(shard: number): { values: Float32Array; counts: Int32Array } {
    const own = super.viewGradients(shard);
    const pieces = this.pieces[shard];
    const values = joined(own.values, this.width * pieces.length);
    for (const [at, piece] of pieces.entries())
      this.dense.write(piece, PINNED_SCALE, values, own.values.length + this.width * at);
    return { values, counts: joined(own.counts, pieces.length).fill(this.labelled, own.counts.length) };
  }

  run(optimizer?: OptimizerSettings, concurrency = 1, localPass = false): Float32Array {
    const { count, labels, weights } = this.rows;
    this.takeHeads(true);
    this.sparse = new Block(this.size, this.floats);
    for (let place = 0; place < this.size; place++) this.sparse.read(place, this.values, this.width * place);
    this.model = { ...taskOf(this.spec, this.described.options), ...this.tensorsOf('weights') };
    this.examples = Array.from({ length: count }, (_, row) => this.exampleOf(row));
    this.outputs = this.examples.map((example) => this.predict(example));
    for (const [row, outputs] of this.outputs.entries()) {
      const score = this.spec.classes
        ? classScore(outputs, labels[row], weights[row])
        : [this.marginOf(outputs[0]), labels[row], weights[row]];
      this.scores.set(score, SCORE_WIDTH * row);
    }
    if (optimizer) this.learn(optimizer, localPass ? concurrency : 0);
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
      const isKept = (_: number, at: number): boolean => keys[at] !== places[feature];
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
    return { dense: denseViews(this.described, this.dense[part]), sparse: this.sparse.byKey(this.sparse[part]) };
  }

  private exampleOf(row: number): Row {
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
    return { keys: keys.filter((key) => key >= 0), values: all.filter((_, at) => keys[at] >= 0), label, weight };
  }

  private predict(example: Row): number[] {
    const result = this.module.predict(this.model, example);
    const outputs = typeof result === 'number' ? [result] : Array.from(result ?? []);
    if (outputs.length === this.model.outputs && outputs.every(Number.isFinite)) return outputs;
    const expected = `${this.model.outputs} finite number${this.model.outputs > 1 ? 's' : ''}`;
    throw moduleFailure(this.module, `predict gave ${quote(String(result))}, and not ${expected}`);
  }

  private marginOf(output: number): number {
    const { center, scale } = this.spec.target;
    return Math.max(-1e30, Math.min(1e30, center + scale * output));
  }

  /** Without a local pass the module is called once, and with one it is called for each row. */
  private learn(optimizer: OptimizerSettings, concurrency: number): void {
    const { sparse, dense, counts } = this;
    const labelled = this.examples.filter(({ label }) => !Number.isNaN(label));
    const gradients = this.tensorsOf('gradients');
    const rates = [concurrency * optimizer.learningRate, betaOf(optimizer), concurrency] as const;
    for (const rows of concurrency > 0 ? labelled.map((row) => [row]) : [labelled]) {
      if (rows.length > 0) this.module.gradient(this.model, rows, gradients);
      const isSound =
        dense.take(0, this.denseKeys.length / 2, ...rates) &&
        (concurrency > 0
          ? rows[0].keys.every((key) => sparse.take(key, key + 1, ...rates))
          : sparse.take(0, this.size, ...rates));
      if (!isSound)
        throw moduleFailure(this.module, 'gradient gave a value that is not finite; if it diverges, lower the rate');
    }
    this.gatherHeads();
    const heads = this.rows.kernel.view(Float32Array, 'wireValues');
    for (let place = 0; place < this.size; place++)
      sparse.write(place, heads[HEAD_WIDTH * place + SCALE_PLACE], this.values, this.width * place);
    for (const { keys } of labelled) for (const key of keys) counts[key]++;
    this.labelled = labelled.length;
  }
}
