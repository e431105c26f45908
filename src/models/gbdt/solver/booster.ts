import { mix } from '../../../records/features/hash.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Forest } from '../forest/forest.js';
import { TreeWalker } from '../forest/walker.js';
import { BinMatrix, MatrixShape } from './bin-matrix.js';
import type { Bins } from './bins.js';
import { type ChunkSlice, mapKeys, type RowChunk, rowsIn, slicesOf } from './chunks.js';
import type { Collective } from './collective.js';
import type { FeaturePlan } from './feature-plan.js';
import { leafQuantiles } from './leaf-quantiles.js';
import { createWorkerMemory, type WorkerMemory } from './memory.js';
import { NodeIndexer, type RowRange } from './node-indexer.js';
import { lossOf, type Objective } from './objective.js';
import { featureRangesOf, type Parallelism } from './parallelism.js';
import type { TreeSettings } from './settings.js';
import { type IndexRange, partOf } from './shared-arrays.js';
import { type BinSplit, type GradientSums, leafValue, shrunkStep, sumsAt } from './splits.js';
import { TreeGrower } from './tree-grower.js';

/** The input that all workers of a process share. */
export interface TrainingProblem {
  settings: TreeSettings;
  objective: Objective;
  plan: FeaturePlan;
  bins: Bins;
  parallelism: Parallelism;
  training: RowChunk[];
  validation: RowChunk[];
  /** The number of training rows in all processes, and the index among them of this process's first row. */
  allRows: number;
  firstRow: number;
  /** The trees of an earlier run, with each reader's keys, which are needed to score the rows with those trees. */
  resumed?: { forest: Forest; keys: Int32Array[] };
  /** The bytes that each worker may use. */
  memoryLimit: number;
}

/** A tree whose splits refer to bins. `ForestBuilder` converts it to the stored form. */
export type BinTree = ({ rows: number } & ({ value: number } | { split: BinSplit; left: number }))[];

export interface RoundResult {
  trees: BinTree[];
  /** The mean loss, or under squared loss its root. */
  trainingLoss?: number;
  validationLoss?: number;
}

/** Samples distinct features uniformly, and returns them in ascending order (Knuth's selection sampling). */
export function sampleFeatures(count: number, fraction: number, seed: number): Int32Array {
  const sample = new Int32Array(Math.min(count, Math.max(1, Math.round(fraction * count))));
  for (let feature = 0, taken = 0; taken < sample.length; feature++) {
    const draw = (mix((mix(feature) - seed) | 0) >>> 0) / 2 ** 32;
    if (draw * (count - feature) < sample.length - taken) sample[taken++] = feature;
  }
  return sample;
}

/** One worker's part of a fit: all rows of some features (feature-parallel), or some rows of all features (data-parallel). */
export class Booster {
  private readonly memory: WorkerMemory;
  private readonly indexer: NodeIndexer;
  private readonly grower: TreeGrower;
  private readonly settings: TreeSettings;
  private readonly objective: Objective;
  private readonly isDataParallel: boolean;
  private readonly featureCount: number;
  /** The worker's training rows come first in its arrays, and its validation rows follow. */
  private readonly trainingRows: number;
  private readonly firstRow: number;

  /** `local` is the range of ranks of the workers in this process. */
  constructor(
    problem: TrainingProblem,
    private readonly collective: Collective,
    local: IndexRange,
  ) {
    const { settings, objective, plan, bins, parallelism, training, validation, allRows } = problem;
    const isDataParallel = parallelism === 'data';
    const ownRowsOf = (chunks: RowChunk[]): IndexRange =>
      isDataParallel
        ? partOf(rowsIn(chunks), collective.rank - local.from, local.to - local.from)
        : partOf(rowsIn(chunks), 0, 1);
    const own = ownRowsOf(training);
    const slices = [...slicesOf(training, own), ...slicesOf(validation, ownRowsOf(validation))];
    const featureRanges = featureRangesOf(plan, bins, allRows, collective.size, parallelism);
    const held = isDataParallel ? { from: 0, to: plan.counts.length } : featureRanges[collective.rank];
    const shape = new MatrixShape(slices, held, plan, bins, allRows);
    const memory = createWorkerMemory(shape, objective.base.length, settings, problem.memoryLimit);
    const { l1, l2, maxLeafValue, minGain, minLeafRows, minLeafHessian, categorySmoothing } = settings;
    memory.call.setUnits(objective.gradientUnit, objective.hessianUnit, objective.countBits);
    const { loss, target } = objective;
    memory.call.setLoss(traitsOf(loss).parameter, target?.meanLabel ?? 1, target?.typicalLabel ?? 1);
    memory.call.setSplitParameters(l1, l2, maxLeafValue, minGain, minLeafRows, minLeafHessian, categorySmoothing);
    this.memory = memory;
    this.settings = settings;
    this.objective = objective;
    this.isDataParallel = isDataParallel;
    this.trainingRows = own.to - own.from;
    this.firstRow = problem.firstRow + own.from;
    this.featureCount = plan.counts.length;
    this.indexer = new NodeIndexer(memory);
    const matrix = new BinMatrix(shape, memory);
    this.grower = new TreeGrower(
      { memory, matrix, indexer: this.indexer, collective, featureRanges, isDataParallel },
      settings,
    );
    this.initializeRows(slices, problem.resumed);
  }

  /** Grows a tree for each class. */
  round(round: number, measuresTraining: boolean): RoundResult {
    const { call, normalizers, scores, labels } = this.memory;
    const classes = this.objective.base.length;
    if (classes > 1)
      call.setNormalizers(normalizers.byteOffset, scores.byteOffset, this.trainingRows, labels.length, classes);
    return {
      trees: this.objective.base.map((_, classIndex) => this.growTree(round, classIndex)),
      trainingLoss: measuresTraining ? this.meanLoss({ from: 0, to: this.trainingRows }) : undefined,
      validationLoss: this.meanLoss({ from: this.trainingRows, to: labels.length }),
    };
  }

  private growTree(round: number, classIndex: number): BinTree {
    const { memory, indexer, settings, objective, trainingRows } = this;
    const { call, gradients, labels, weights, normalizers, results } = memory;
    const scores = memory.scores.subarray(classIndex * labels.length, (classIndex + 1) * labels.length);
    const seed = mix((mix(settings.seed) + round * objective.base.length + classIndex) | 0);
    call.setGradients(
      gradients.byteOffset,
      trainingRows,
      traitsOf(objective.loss).code,
      scores.byteOffset,
      labels.byteOffset,
      weights.byteOffset,
      normalizers.byteOffset,
      objective.loss === 'softmax' ? classIndex : 1,
      objective.curvature,
      objective.reach,
    );
    const range = indexer.root(trainingRows, this.firstRow, settings.rowSample, seed);
    call.sumGradients(results.byteOffset, gradients.byteOffset, indexer.addressOf(range), range.unsampled);
    const sums = sumsAt(this.isDataParallel ? this.collective.allReduce(results) : results, 0);
    const nodes = this.grower.grow({ range, sums }, sampleFeatures(this.featureCount, settings.featureSample, seed));
    const values = this.leafValues(nodes.filter(({ split, left }) => !(split && left)));
    let leaf = 0;
    return nodes.map((node) => {
      const { split, left } = node;
      if (split && left) return { rows: node.sums.rows, split, left };
      const value = values[leaf++];
      indexer.addToScores(node.range, scores, value);
      return { rows: node.sums.rows, value };
    });
  }

  private leafValues(leaves: { range: RowRange; sums: GradientSums }[]): number[] {
    const { memory, objective, settings } = this;
    const { predicts, parameter } = traitsOf(objective.loss);
    if (predicts !== 'quantile') return leaves.map(({ sums }) => leafValue(sums, objective, settings));
    const allReduce = (own: Float64Array): Float64Array => (this.isDataParallel ? this.collective.allReduce(own) : own);
    const steps = leafQuantiles(memory, leaves, parameter, objective.target?.scale ?? 1, allReduce);
    return steps.map((step) => shrunkStep(step, settings));
  }

  private meanLoss({ from, to }: IndexRange): number | undefined {
    const { scores, labels, weights } = this.memory;
    const { loss } = this.objective;
    const part = this.isDataParallel
      ? partOf(to - from, 0, 1)
      : partOf(to - from, this.collective.rank, this.collective.size);
    const own = new Float64Array(2);
    for (let row = from + part.from; row < from + part.to; row++) {
      own[0] += weights[row] * lossOf(loss, scores, row, labels.length, labels[row]);
      own[1] += weights[row];
    }
    const [sum, weight] = this.collective.allReduce(own);
    if (weight === 0) return undefined;
    return Number((loss === 'squared' ? Math.sqrt(sum / weight) : sum / weight).toPrecision(8));
  }

  /** Loads each row's label and weight, and sets its score to the base score plus the output of any resumed trees. */
  private initializeRows(slices: ChunkSlice[], resumed: TrainingProblem['resumed']): void {
    const { labels, weights, scores, binCodes } = this.memory;
    const { base } = this.objective;
    const walker = new TreeWalker(resumed?.forest ?? { base, features: [], trees: [] });
    const inputs = resumed?.keys.map((keys) =>
      new Int32Array(keys.length / 2).map((_, key) => walker.inputOf(keys[2 * key], keys[2 * key + 1])),
    );
    const margins = new Float64Array(base.length);
    let row = 0;
    for (const slice of slices) {
      const { chunk, from, to } = slice;
      const { starts, values } = chunk;
      if (inputs) mapKeys(slice, inputs[chunk.reader], binCodes);
      for (let source = from; source < to; source++, row++) {
        labels[row] = chunk.labels[source];
        weights[row] = chunk.weights?.[source] ?? 1;
        walker.clear();
        for (let at = starts[source]; inputs && at < starts[source + 1]; at++)
          walker.put(binCodes[at - starts[from]], values?.[at] ?? 1);
        walker.score(margins, chunk.offsets?.[source] ?? 0);
        for (let classIndex = 0; classIndex < base.length; classIndex++)
          scores[classIndex * labels.length + row] = margins[classIndex];
      }
    }
  }
}
