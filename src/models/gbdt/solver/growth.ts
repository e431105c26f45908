import { copyBytes } from '../../../base/bytes.js';
import { type Range, sideBytesOf } from './indexer.js';
import { type Family, type Node, type SearchParts, SplitSearch } from './search.js';
import type { TreeSettings } from './settings.js';
import { type BinSplit, without, writeSides } from './splits.js';

/** A node that was split has the index of its left child, which the right one follows. */
export interface GrownNode extends Node {
  depth: number;
  split?: BinSplit;
  left?: number;
}

type OpenNode = GrownNode & { split: BinSplit };

/** Grows one tree at a time. Every worker runs the same steps on the same sums, and so holds the same tree. */
export class Grower {
  private readonly search: SplitSearch;

  constructor(
    private readonly parts: SearchParts,
    private readonly settings: TreeSettings,
  ) {
    this.search = new SplitSearch(parts);
  }

  grow(root: Node, features: Int32Array): GrownNode[] {
    const { growth, maxLeaves, depth, minLeafRows } = this.settings;
    const nodes: GrownNode[] = [{ ...root, depth: 0 }];
    let open: OpenNode[] = [];
    let families: Family[] = [{ built: nodes[0] }];
    this.search.begin(features);
    for (let room = maxLeaves - 1; room > 0; ) {
      open = [...open, ...this.withSplits(families)].sort((a, b) => b.split.gain - a.split.gain);
      // A level is split whole, unless the leaves run out. Then the best gains come first.
      const chosen = open.splice(0, growth === 'leaf' ? 1 : room);
      if (chosen.length === 0) break;
      room -= chosen.length;
      families = this.divide(chosen).flatMap((ranges, at) => {
        const parent = chosen[at];
        const sums = [parent.split.left, without(parent.sums, parent.split.left)];
        const children = ranges.map((range, side) => ({ range, sums: sums[side], depth: parent.depth + 1 }));
        parent.left = nodes.push(...children) - 2;
        const [built, sibling] = children.toSorted((a, b) => a.sums.rows - b.sums.rows);
        if (sibling.depth < depth && sibling.sums.rows >= 2 * minLeafRows) return [{ parent, built, sibling }];
        this.search.release(parent);
        return [];
      });
    }
    return nodes;
  }

  private withSplits(families: Family[]): OpenNode[] {
    if (families.length === 0) return [];
    const keeps = (families[0].built as GrownNode).depth + 1 < this.settings.depth;
    return [...this.search.find(families, keeps)].flatMap(([node, split]) => {
      if (!split) this.search.release(node);
      return split ? [Object.assign(node as GrownNode, { split })] : [];
    });
  }

  /** A split's sides come from whoever holds its feature: the worker itself, or the one that won, at one bit a row. */
  private divide(nodes: OpenNode[]): [Range, Range][] {
    const { memory, matrix, indexer, team, owners, sharesRows } = this.parts;
    const { sides, sideOfBin, call } = memory;
    const holderOf = ({ split }: OpenNode): number =>
      sharesRows ? team.rank : owners.findIndex(({ to }) => split.feature < to);
    let used = 0;
    const places = nodes.map(({ range }) => {
      const start = used;
      used += sideBytesOf(range);
      return sides.subarray(start, used);
    });
    const own = places.filter((place, at) => {
      const { range, split } = nodes[at];
      if (holderOf(nodes[at]) !== team.rank) return false;
      writeSides(split, sideOfBin);
      matrix.withColumn(split.feature - matrix.shape.held.from, (column) =>
        call.markSides(
          place.byteOffset,
          indexer.addressOf(range),
          range.end - range.start,
          column,
          sideOfBin.byteOffset,
        ),
      );
      return true;
    });
    const unread = sharesRows ? [] : team.share(own);
    return nodes.map((node, at) => {
      const holder = holderOf(node);
      const place = places[at];
      if (holder !== team.rank) {
        copyBytes(unread[holder].subarray(0, place.length), place, 0);
        unread[holder] = unread[holder].subarray(place.length);
      }
      return indexer.split(node.range, place.byteOffset);
    });
  }
}
