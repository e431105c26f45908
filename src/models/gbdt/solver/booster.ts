import { mix } from '../../../records/features/hash.js';
import type { Forest } from '../forest/forest.js';
import { Walker } from '../forest/walker.js';
import type { Bins } from './bins.js';
import { type Chunk, type Piece, piecesOf, rowsIn, translate } from './chunks.js';
import { ownersOf, type Parallelism } from './division.js';
import { Grower } from './growth.js';
import { NodeIndexer } from './indexer.js';
import { Matrix, MatrixShape } from './matrix.js';
import { createMemory, type Memory } from './memory.js';
import { lossOf, type Objective, TREE_LOSSES } from './objective.js';
import type { Plan } from './plan.js';
import type { TreeSettings } from './settings.js';
import { partOf, type Span } from './shared-arrays.js';
import { type BinSplit, leafValue, sumsAt } from './splits.js';
import type { Collective } from './team.js';

/** What all workers of a process start from. */
export interface Problem {
  settings: TreeSettings;
  objective: Objective;
  plan: Plan;
  bins: Bins;
  parallelism: Parallelism;
  training: Chunk[];
  validation: Chunk[];
  /** The training rows of all processes, and the number of this process's first. */
  allRows: number;
  firstRow: number;
  /** The trees of an earlier run, and the keys of each reader by which rows go down them. */
  resumed?: { forest: Forest; keys: Int32Array[] };
  /** For each worker. */
  memoryLimit: number;
}

export type BinTree = ({ rows: number } & ({ value: number } | { split: BinSplit; left: number }))[];

export interface Round {
  trees: BinTree[];
  /** Mean log loss, or the root of the mean squared error. */
  trainingLoss?: number;
  validationLoss?: number;
}

/** Distinct features in rising order, each subset being as likely as any other (Knuth's selection sampling). */
export function sampleFeatures(count: number, share: number, seed: number): Int32Array {
  const chosen = new Int32Array(Math.min(count, Math.max(1, Math.round(share * count))));
  for (let feature = 0, taken = 0; taken < chosen.length; feature++) {
    const lot = (mix((mix(feature) - seed) | 0) >>> 0) / 2 ** 32;
    if (lot * (count - feature) < chosen.length - taken) chosen[taken++] = feature;
  }
  return chosen;
}

/** One worker's part of a fit: all rows of some features, or some rows of all features. */
export class Booster {
  private readonly memory: Memory;
  private readonly indexer: NodeIndexer;
  private readonly grower: Grower;
  private readonly settings: TreeSettings;
  private readonly objective: Objective;
  private readonly sharesRows: boolean;
  private readonly featureCount: number;
  /** Its training rows come first, and its validation rows follow. */
  private readonly learned: number;
  private readonly firstRow: number;

  /** `local` are the team's workers in this process. */
  constructor(
    problem: Problem,
    private readonly team: Collective,
    local: Span,
  ) {
    const { settings, objective, plan, bins, parallelism, training, validation, allRows } = problem;
    const sharesRows = parallelism === 'data';
    const spanOf = (chunks: Chunk[]): Span =>
      sharesRows ? partOf(rowsIn(chunks), team.rank - local.from, local.to - local.from) : partOf(rowsIn(chunks), 0, 1);
    const own = spanOf(training);
    const pieces = [...piecesOf(training, own), ...piecesOf(validation, spanOf(validation))];
    const owners = ownersOf(plan, bins, allRows, team.size, parallelism);
    const held = sharesRows ? { from: 0, to: plan.counts.length } : owners[team.rank];
    const shape = new MatrixShape(pieces, held, plan, bins, allRows);
    const memory = createMemory(shape, objective.base.length, settings, problem.memoryLimit);
    const { l1, l2, maxLeafValue, minGain, minLeafRows, minLeafHessian, categorySmoothing } = settings;
    memory.call.setUnits(objective.gradientUnit, objective.hessianUnit, objective.countBits);
    memory.call.setRules(l1, l2, maxLeafValue, minGain, minLeafRows, minLeafHessian, categorySmoothing);
    this.memory = memory;
    this.settings = settings;
    this.objective = objective;
    this.sharesRows = sharesRows;
    this.learned = own.to - own.from;
    this.firstRow = problem.firstRow + own.from;
    this.featureCount = plan.counts.length;
    this.indexer = new NodeIndexer(memory);
    const matrix = new Matrix(shape, memory);
    this.grower = new Grower({ memory, matrix, indexer: this.indexer, team, owners, sharesRows }, settings);
    this.startRows(pieces, problem.resumed);
  }

  /** Grows a tree for each class. */
  round(round: number, measuresTraining: boolean): Round {
    const { call, normalizers, scores, labels } = this.memory;
    const classes = this.objective.base.length;
    if (classes > 1)
      call.setNormalizers(normalizers.byteOffset, scores.byteOffset, this.learned, labels.length, classes);
    return {
      trees: this.objective.base.map((_, chosen) => this.growTree(round, chosen)),
      trainingLoss: measuresTraining ? this.meanLoss({ from: 0, to: this.learned }) : undefined,
      validationLoss: this.meanLoss({ from: this.learned, to: labels.length }),
    };
  }

  private growTree(round: number, chosen: number): BinTree {
    const { memory, indexer, settings, objective, learned } = this;
    const { call, gradients, labels, weights, normalizers, results } = memory;
    const scores = memory.scores.subarray(chosen * labels.length, (chosen + 1) * labels.length);
    const seed = mix((mix(settings.seed) + round * objective.base.length + chosen) | 0);
    call.setGradients(
      gradients.byteOffset,
      learned,
      TREE_LOSSES.indexOf(objective.loss),
      scores.byteOffset,
      labels.byteOffset,
      weights.byteOffset,
      normalizers.byteOffset,
      objective.loss === 'softmax' ? chosen : 1,
      objective.curvature,
      objective.reach,
    );
    const range = indexer.root(learned, this.firstRow, settings.rowSample, seed);
    call.sumGradients(results.byteOffset, gradients.byteOffset, indexer.addressOf(range), range.unsampled);
    const sums = sumsAt(this.sharesRows ? this.team.sum(results) : results, 0);
    const nodes = this.grower.grow({ range, sums }, sampleFeatures(this.featureCount, settings.featureSample, seed));
    return nodes.map((node) => {
      const { split, left } = node;
      if (split && left) return { rows: node.sums.rows, split, left };
      const value = leafValue(node.sums, objective, settings);
      indexer.addToScores(node.range, scores, value);
      return { rows: node.sums.rows, value };
    });
  }

  private meanLoss({ from, to }: Span): number | undefined {
    const { scores, labels, weights } = this.memory;
    const { loss } = this.objective;
    const part = this.sharesRows ? partOf(to - from, 0, 1) : partOf(to - from, this.team.rank, this.team.size);
    const own = new Float64Array(2);
    for (let row = from + part.from; row < from + part.to; row++) {
      own[0] += weights[row] * lossOf(loss, scores, row, labels.length, labels[row]);
      own[1] += weights[row];
    }
    const [sum, weight] = this.team.sum(own);
    if (weight === 0) return undefined;
    return Number((loss === 'squared' ? Math.sqrt(sum / weight) : sum / weight).toPrecision(8));
  }

  private startRows(pieces: Piece[], resumed: Problem['resumed']): void {
    const { labels, weights, scores, routes } = this.memory;
    const { base } = this.objective;
    const walker = new Walker(resumed?.forest ?? { base, features: [], trees: [] });
    const inputs = resumed?.keys.map((keys) =>
      new Int32Array(keys.length / 2).map((_, key) => walker.inputOf(keys[2 * key], keys[2 * key + 1])),
    );
    const margins = new Float64Array(base.length);
    let row = 0;
    for (const piece of pieces) {
      const { chunk, from, to } = piece;
      const { starts, values } = chunk;
      if (inputs) translate(piece, inputs[chunk.reader], routes);
      for (let source = from; source < to; source++, row++) {
        labels[row] = chunk.labels[source];
        weights[row] = chunk.weights?.[source] ?? 1;
        walker.clear();
        for (let at = starts[source]; inputs && at < starts[source + 1]; at++)
          walker.put(routes[at - starts[from]], values?.[at] ?? 1);
        walker.score(margins, chunk.offsets?.[source] ?? 0);
        for (let chosen = 0; chosen < base.length; chosen++) scores[chosen * labels.length + row] = margins[chosen];
      }
    }
  }
}
