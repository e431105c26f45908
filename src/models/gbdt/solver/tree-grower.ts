import { copyBytes } from '../../../base/bytes.js';
import { type RowRange, sideBytesOf } from './node-indexer.js';
import type { TreeSettings } from './settings.js';
import { type SearchContext, type SearchNode, type SiblingPair, SplitSearch } from './split-search.js';
import { type BinSplit, subtractSums, writeSides } from './splits.js';

/** Once a node is split, `left` is the index of its left child. The right child is the next node. */
export interface GrownNode extends SearchNode {
  depth: number;
  split?: BinSplit;
  left?: number;
}

/** A leaf whose best split is known, but has not been applied. */
type OpenNode = GrownNode & { split: BinSplit };

/** Grows one tree at a time. Every worker runs the same steps on the same sums, so all of them build the same tree. */
export class TreeGrower {
  private readonly search: SplitSearch;

  constructor(
    private readonly context: SearchContext,
    private readonly settings: TreeSettings,
  ) {
    this.search = new SplitSearch(context);
  }

  grow(root: SearchNode, features: Int32Array): GrownNode[] {
    const { growth, maxLeaves, depth, minLeafRows } = this.settings;
    const nodes: GrownNode[] = [{ ...root, depth: 0 }];
    let open: OpenNode[] = [];
    let pairs: SiblingPair[] = [{ smaller: nodes[0] }];
    this.search.begin(features);
    for (let splitsLeft = maxLeaves - 1; splitsLeft > 0; ) {
      open = [...open, ...this.withSplits(pairs)].sort((a, b) => b.split.gain - a.split.gain);
      // Level-wise growth splits every open leaf. If that would exceed `maxLeaves`, the highest gains go first.
      const chosen = open.splice(0, growth === 'leaf' ? 1 : splitsLeft);
      if (chosen.length === 0) break;
      splitsLeft -= chosen.length;
      pairs = this.partitionRows(chosen).flatMap((ranges, index) => {
        const parent = chosen[index];
        const sums = [parent.split.left, subtractSums(parent.sums, parent.split.left)];
        const children = ranges.map((range, side) => ({ range, sums: sums[side], depth: parent.depth + 1 }));
        parent.left = nodes.push(...children) - 2;
        const [smaller, larger] = children.toSorted((a, b) => a.sums.rows - b.sums.rows);
        if (larger.depth < depth && larger.sums.rows >= 2 * minLeafRows) return [{ parent, smaller, larger }];
        this.search.release(parent);
        return [];
      });
    }
    return nodes;
  }

  private withSplits(pairs: SiblingPair[]): OpenNode[] {
    if (pairs.length === 0) return [];
    const keepsHistograms = (pairs[0].smaller as GrownNode).depth + 1 < this.settings.depth;
    return [...this.search.find(pairs, keepsHistograms)].flatMap(([node, split]) => {
      if (!split) {
        this.search.release(node);
        return [];
      }
      const open = node as OpenNode;
      open.split = split;
      return [open];
    });
  }

  /**
   * Partitions each node's rows between its children. In feature-parallel mode only the owner of the split's feature
   * knows each row's side, so that worker sends the sides to the others, at one bit a row.
   */
  private partitionRows(nodes: OpenNode[]): [RowRange, RowRange][] {
    const { memory, matrix, indexer, collective, featureRanges, isDataParallel } = this.context;
    const { sides, sideOfBin, call } = memory;
    const ownerOf = ({ split }: OpenNode): number =>
      isDataParallel ? collective.rank : featureRanges.findIndex(({ to }) => split.feature < to);
    let used = 0;
    const bitmaps = nodes.map(({ range }) => {
      const start = used;
      used += sideBytesOf(range);
      return sides.subarray(start, used);
    });
    const own = bitmaps.filter((bitmap, index) => {
      const { range, split } = nodes[index];
      if (ownerOf(nodes[index]) !== collective.rank) return false;
      writeSides(split, sideOfBin);
      matrix.withColumn(split.feature - matrix.shape.held.from, (column) =>
        call.markSides(
          bitmap.byteOffset,
          indexer.addressOf(range),
          range.end - range.start,
          column,
          sideOfBin.byteOffset,
        ),
      );
      return true;
    });
    const unread = isDataParallel ? [] : collective.allGather(own);
    return nodes.map((node, index) => {
      const owner = ownerOf(node);
      const bitmap = bitmaps[index];
      if (owner !== collective.rank) {
        copyBytes(unread[owner].subarray(0, bitmap.length), bitmap, 0);
        unread[owner] = unread[owner].subarray(bitmap.length);
      }
      return indexer.split(node.range, bitmap.byteOffset);
    });
  }
}
