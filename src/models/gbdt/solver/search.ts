import { copyBytes } from '../../../base/bytes.js';
import { waveOf } from './division.js';
import type { NodeIndexer, Range } from './indexer.js';
import { CELL_BYTES } from './kernel.js';
import type { Matrix } from './matrix.js';
import type { Memory } from './memory.js';
import type { Span } from './shared-arrays.js';
import { type BinSplit, bestOf, FEATURE, PROPOSAL_DOUBLES, type Sums } from './splits.js';
import type { Collective } from './team.js';

export interface Node {
  range: Range;
  sums: Sums;
}

/** The root alone, or two children of which `built` has fewer rows. */
export interface Family {
  parent?: Node;
  built: Node;
  sibling?: Node;
}

/** A node's cells, and how many features on its list could still split it. */
type Histogram = Memory['slots'][number] & { live: number };

export interface SearchParts {
  memory: Memory;
  matrix: Matrix;
  indexer: NodeIndexer;
  team: Collective;
  /** The features that each worker searches. */
  owners: Span[];
  /** Whether each worker has only some of the rows, so that histograms must be merged. */
  sharesRows: boolean;
}

/** Finds the best splits of nodes, with all of the team. Histograms are kept for subtraction while there is room. */
export class SplitSearch {
  private readonly free: Histogram[];
  private readonly kept = new Map<Node, Histogram>();
  private features: Int32Array = new Int32Array(0);

  constructor(private readonly parts: SearchParts) {
    this.free = parts.memory.slots.map((slot) => ({ ...slot, live: 0 })).reverse();
  }

  /** Starts a tree that may split on these features, which are in rising order. */
  begin(features: Int32Array): void {
    const { owners, team, matrix } = this.parts;
    const { from, to } = owners[team.rank];
    for (const node of this.kept.keys()) this.release(node);
    this.features = features.filter((one) => one >= from && one < to).map((one) => one - matrix.shape.held.from);
  }

  release(node: Node): void {
    const histogram = this.kept.get(node);
    if (histogram) this.free.push(histogram);
    this.kept.delete(node);
  }

  /** `keeps` says whether the children of these nodes could be searched in turn. */
  find(families: Family[], keeps: boolean): Map<Node, BinSplit | undefined> {
    const { memory, matrix, team, sharesRows } = this.parts;
    const searched = families.flatMap(({ built, sibling }) => (sibling ? [built, sibling] : [built]));
    let proposed = 0;
    const longestWave = sharesRows && team.size > 1 ? waveOf(matrix.shape.cells) : 2;
    for (let next = 0; next < families.length; ) {
      const wave = new Map<Node, Histogram>();
      const built: Histogram[] = [];
      const first = next;
      do built.push(...this.build(families[next++], wave));
      while (next < families.length && built.length + 2 <= longestWave && this.free.length >= 2);
      if (sharesRows && team.size > 1) this.merge(built);
      for (const family of families.slice(first, next)) this.subtract(family, wave, built);
      for (const [node, histogram] of wave) {
        this.propose(node, histogram, proposed++);
        this.kept.set(node, histogram);
        if (!keeps) this.release(node);
      }
    }
    const proposals = team.shareDoubles(memory.proposals.subarray(0, PROPOSAL_DOUBLES * searched.length));
    return new Map(searched.map((node, at) => [node, bestOf(proposals, at, matrix.shape.plan.isCategory)]));
  }

  /** Gives the histograms that it has added rows to. A sibling takes over its parent's, if that was kept. */
  private build({ parent, built, sibling }: Family, wave: Map<Node, Histogram>): Histogram[] {
    const inherited = parent && this.kept.get(parent);
    if (parent) this.kept.delete(parent);
    const features = inherited ? inherited.features.subarray(0, inherited.live) : this.features;
    const fresh = (sibling && !inherited ? [built, sibling] : [built]).map((node) => {
      const histogram = this.fill(node, features);
      wave.set(node, histogram);
      return histogram;
    });
    if (sibling && inherited) wave.set(sibling, inherited);
    return fresh;
  }

  private fill({ range }: Node, features: Int32Array): Histogram {
    const { memory, matrix, indexer, sharesRows } = this.parts;
    // The node that loses its histogram has both of its children built from rows.
    if (this.free.length === 0) this.release([...this.kept.keys()].pop() as Node);
    const histogram = this.free.pop() as Histogram;
    const cells = histogram.cells.byteOffset;
    histogram.features.set(features);
    histogram.live = features.length;
    if (sharesRows) histogram.cells.fill(0);
    else memory.call.clearFeatures(cells, memory.cellStarts.byteOffset, histogram.features.byteOffset, histogram.live);
    matrix.addRows(cells, indexer.addressOf(range), range.unsampled - range.start, memory.gradients.byteOffset);
    return histogram;
  }

  /** Each worker gets the others' cells of the features that it owns. */
  private merge(histograms: Histogram[]): void {
    const { memory, team, owners } = this.parts;
    const { cellStarts, received, call } = memory;
    const partsFor = (worker: number): Uint8Array[] => {
      const { from, to } = owners[worker];
      return histograms.map(({ cells }) => cells.subarray(CELL_BYTES * cellStarts[from], CELL_BYTES * cellStarts[to]));
    };
    const own = partsFor(team.rank);
    for (const [worker, message] of team.deal(partsFor).entries()) {
      if (worker === team.rank) continue;
      for (const [at, { byteOffset, length }] of own.entries()) {
        copyBytes(message.subarray(at * length, (at + 1) * length), received, 0);
        call.addCells(byteOffset, received.byteOffset, length);
      }
    }
  }

  private subtract({ built, sibling }: Family, wave: Map<Node, Histogram>, fresh: Histogram[]): void {
    const { call, cellStarts } = this.parts.memory;
    const child = wave.get(built) as Histogram;
    const parent = sibling && wave.get(sibling);
    if (!parent || fresh.includes(parent)) return;
    const { cells, features, live } = parent;
    call.subtractFeatures(cells.byteOffset, child.cells.byteOffset, cellStarts.byteOffset, features.byteOffset, live);
  }

  private propose({ sums }: Node, histogram: Histogram, place: number): void {
    const { call, proposals, cellStarts, isCategory } = this.parts.memory;
    histogram.live = call.findSplit(
      proposals.byteOffset + 8 * PROPOSAL_DOUBLES * place,
      histogram.cells.byteOffset,
      cellStarts.byteOffset,
      isCategory.byteOffset,
      histogram.features.byteOffset,
      histogram.live,
      sums.gradient,
      sums.hessian,
      sums.rows,
    );
    proposals[PROPOSAL_DOUBLES * place + FEATURE] += this.parts.matrix.shape.held.from;
  }
}
