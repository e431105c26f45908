import { copyBytes } from '../../../base/bytes.js';
import type { BinMatrix } from './bin-matrix.js';
import type { Collective } from './collective.js';
import { CELL_BYTES } from './kernel.js';
import type { WorkerMemory } from './memory.js';
import type { NodeIndexer, RowRange } from './node-indexer.js';
import { mergeBatchSize } from './parallelism.js';
import type { IndexRange } from './shared-arrays.js';
import { type BinSplit, bestSplitOf, CANDIDATE_DOUBLES, FEATURE, type GradientSums } from './splits.js';

export interface SearchNode {
  range: RowRange;
  sums: GradientSums;
}

/** Two siblings, or the root alone. Only the smaller sibling's histogram need be built from rows. */
export interface SiblingPair {
  parent?: SearchNode;
  smaller: SearchNode;
  larger?: SearchNode;
}

/** A node's histogram. The first `activeFeatures` of its feature list could still split the node. */
type Histogram = WorkerMemory['slots'][number] & { activeFeatures: number };

export interface SearchContext {
  memory: WorkerMemory;
  matrix: BinMatrix;
  indexer: NodeIndexer;
  collective: Collective;
  /** The features that each worker searches. */
  featureRanges: IndexRange[];
  /** Whether each worker has only some of the rows, so that histograms must be merged. */
  isDataParallel: boolean;
}

/**
 * Finds the best splits of nodes, together with all other workers. Histograms are cached while there is room, so that
 * the larger child's can be found by subtracting the smaller child's from the parent's.
 */
export class SplitSearch {
  private readonly free: Histogram[];
  private readonly cached = new Map<SearchNode, Histogram>();
  private features: Int32Array = new Int32Array(0);

  constructor(private readonly context: SearchContext) {
    this.free = context.memory.slots.map((slot) => ({ ...slot, activeFeatures: 0 })).reverse();
  }

  /** Starts a tree that may split on these features, which must be in ascending order. */
  begin(features: Int32Array): void {
    const { featureRanges, collective, matrix } = this.context;
    const { from, to } = featureRanges[collective.rank];
    for (const node of this.cached.keys()) this.release(node);
    this.features = features
      .filter((feature) => feature >= from && feature < to)
      .map((feature) => feature - matrix.shape.held.from);
  }

  release(node: SearchNode): void {
    const histogram = this.cached.get(node);
    if (histogram) this.free.push(histogram);
    this.cached.delete(node);
  }

  /** `keepsHistograms` is false at the last level, whose histograms are not needed for subtraction. */
  find(pairs: SiblingPair[], keepsHistograms: boolean): Map<SearchNode, BinSplit | undefined> {
    const { memory, matrix, collective, isDataParallel } = this.context;
    const searched = pairs.flatMap(({ smaller, larger }) => (larger ? [smaller, larger] : [smaller]));
    let evaluated = 0;
    const maxBatchSize = isDataParallel && collective.size > 1 ? mergeBatchSize(matrix.shape.cells) : 2;
    for (let next = 0; next < pairs.length; ) {
      const batch = new Map<SearchNode, Histogram>();
      const fresh: Histogram[] = [];
      const first = next;
      do fresh.push(...this.build(pairs[next++], batch));
      while (next < pairs.length && fresh.length + 2 <= maxBatchSize && this.free.length >= 2);
      if (isDataParallel && collective.size > 1) this.merge(fresh);
      for (const pair of pairs.slice(first, next)) this.subtract(pair, batch, fresh);
      for (const [node, histogram] of batch) {
        this.findCandidate(node, histogram, evaluated++);
        this.cached.set(node, histogram);
        if (!keepsHistograms) this.release(node);
      }
    }
    const candidates = collective.allGatherDoubles(memory.candidates.subarray(0, CANDIDATE_DOUBLES * searched.length));
    return new Map(searched.map((node, at) => [node, bestSplitOf(candidates, at, matrix.shape.plan.isCategory)]));
  }

  /** Returns the histograms that were built from rows. The larger sibling reuses the parent's histogram, if that is cached. */
  private build({ parent, smaller, larger }: SiblingPair, batch: Map<SearchNode, Histogram>): Histogram[] {
    const inherited = parent && this.cached.get(parent);
    if (parent) this.cached.delete(parent);
    const features = inherited ? inherited.features.subarray(0, inherited.activeFeatures) : this.features;
    const fresh = (larger && !inherited ? [smaller, larger] : [smaller]).map((node) => {
      const histogram = this.fill(node, features);
      batch.set(node, histogram);
      return histogram;
    });
    if (larger && inherited) batch.set(larger, inherited);
    return fresh;
  }

  private fill({ range }: SearchNode, features: Int32Array): Histogram {
    const { memory, matrix, indexer, isDataParallel } = this.context;
    // Evicting a node's histogram means that both of its children will be built from rows.
    if (this.free.length === 0) this.release([...this.cached.keys()].pop() as SearchNode);
    const histogram = this.free.pop() as Histogram;
    const cells = histogram.cells.byteOffset;
    histogram.features.set(features);
    histogram.activeFeatures = features.length;
    if (isDataParallel) histogram.cells.fill(0);
    else
      memory.call.clearFeatures(
        cells,
        memory.cellStarts.byteOffset,
        histogram.features.byteOffset,
        histogram.activeFeatures,
      );
    matrix.addRows(cells, indexer.addressOf(range), range.unsampled - range.start, memory.gradients.byteOffset);
    return histogram;
  }

  /** A reduce-scatter: each worker receives and adds the other workers' cells for the features that it owns. */
  private merge(histograms: Histogram[]): void {
    const { memory, collective, featureRanges } = this.context;
    const { cellStarts, received, call } = memory;
    const partsFor = (worker: number): Uint8Array[] => {
      const { from, to } = featureRanges[worker];
      return histograms.map(({ cells }) => cells.subarray(CELL_BYTES * cellStarts[from], CELL_BYTES * cellStarts[to]));
    };
    const own = partsFor(collective.rank);
    for (const [worker, message] of collective.allToAll(partsFor).entries()) {
      if (worker === collective.rank) continue;
      for (const [at, { byteOffset, length }] of own.entries()) {
        copyBytes(message.subarray(at * length, (at + 1) * length), received, 0);
        call.addCells(byteOffset, received.byteOffset, length);
      }
    }
  }

  private subtract({ smaller, larger }: SiblingPair, batch: Map<SearchNode, Histogram>, fresh: Histogram[]): void {
    const { call, cellStarts } = this.context.memory;
    const child = batch.get(smaller) as Histogram;
    const parent = larger && batch.get(larger);
    if (!parent || fresh.includes(parent)) return;
    const { cells, features, activeFeatures } = parent;
    call.subtractFeatures(
      cells.byteOffset,
      child.cells.byteOffset,
      cellStarts.byteOffset,
      features.byteOffset,
      activeFeatures,
    );
  }

  private findCandidate({ sums }: SearchNode, histogram: Histogram, position: number): void {
    const { call, candidates, cellStarts, isCategory } = this.context.memory;
    histogram.activeFeatures = call.findSplit(
      candidates.byteOffset + 8 * CANDIDATE_DOUBLES * position,
      histogram.cells.byteOffset,
      cellStarts.byteOffset,
      isCategory.byteOffset,
      histogram.features.byteOffset,
      histogram.activeFeatures,
      sums.gradient,
      sums.hessian,
      sums.rows,
    );
    candidates[CANDIDATE_DOUBLES * position + FEATURE] += this.context.matrix.shape.held.from;
  }
}
