import { bytesOf, floatsOf, wordsOf } from '../../../base/vectors.js';
import { KeyEntry } from '../../../learning/model-file.js';
import { assertRequest } from '../../../parameter-server/refusal.js';
import { fingerprintOf, NameList } from '../../../records/features/names.js';
import type { PassStart, PassSums, Seed, Solve, Solved } from '../generated/darlin.js';
import { FeatureBlock } from './feature-block.js';

const MAX_BLOCKS = 1 << 16;
/** A Map holds at most 2²⁴ entries. Further weights start at zero, which only slows convergence. */
const MAX_SEEDS = 2 ** 24 - 1;
const ENTRIES_PER_READ = 1 << 18;

const zeroSums = (): PassSums => ({ loss: 0, norm: 0, violations: 0, worstAtZero: 0, nonzero: 0, active: 0, keys: 0 });

const kindOf = ({ note, count, begin, step, end, names }: Solve): string =>
  [note !== undefined, count?.block, count?.threshold, JSON.stringify(begin), step?.block, !end, !names].join();

/** A shard's side of one DARLIN run. It holds the blocks, and answers the calls that all workers make together. */
export class DescentRun {
  private readonly blocks: FeatureBlock[] = [];
  private readonly seeds = new Map<number, number>();
  private seededPass = -1;
  private pass: PassStart | undefined;
  private sums = zeroSums();
  private names: Uint8Array = new Uint8Array(0);

  /** Stores initial weights. If several processes send some, those of the latest pass win. */
  seed({ pass, entries }: Seed): void {
    const { seeds } = this;
    if (pass < this.seededPass) return;
    if (pass > this.seededPass) seeds.clear();
    this.seededPass = pass;
    const words = wordsOf(entries);
    const numbers = floatsOf(words);
    for (let at = 0; at + KeyEntry.words <= words.length && seeds.size < MAX_SEEDS; at += KeyEntry.words) {
      const weight = numbers[at + KeyEntry.weight] / (numbers[at + KeyEntry.scale] || 1);
      if (weight !== 0 && Number.isFinite(weight)) seeds.set(fingerprintOf(words[at], words[at + 1]), weight);
    }
  }

  /** Takes one request from each worker, in their order, and returns a reply for each. */
  answer(requests: Solve[]): Partial<Solved>[] {
    const [first] = requests;
    assertRequest(
      requests.every((request) => kindOf(request) === kindOf(first)),
      'the workers are out of step; run one release, with the same model settings, in every process',
    );
    const all = <Part>(read: (request: Solve) => Part | undefined): Part[] => requests.map(read) as Part[];
    const toAll = (answer: Partial<Solved>): Partial<Solved>[] => requests.map(() => answer);
    if (first.note !== undefined) return toAll({ notes: all(({ note }) => note) });
    if (first.count) {
      const { seeds } = this;
      assertRequest(
        first.count.block < MAX_BLOCKS && first.count.threshold < 255,
        'a block’s number or threshold is too large',
      );
      const initialWeight = (high: number, low: number): number => seeds.get(fingerprintOf(high, low)) ?? 0;
      const { block, answers } = FeatureBlock.count(
        all(({ count }) => count),
        seeds.size > 0 ? initialWeight : undefined,
      );
      this.blocks[first.count.block] = block;
      return answers;
    }
    if (first.begin) {
      this.pass = first.begin;
      this.sums = zeroSums();
      this.seeds.clear();
      for (const block of this.blocks) block?.state.beginPass(first.begin);
      return toAll({});
    }
    if (first.step) {
      const block = this.blocks[first.step.block];
      assertRequest(block && this.pass, 'a step came before its block or its pass');
      return block.step(
        all(({ step }) => step),
        this.pass,
        this.sums,
      );
    }
    if (first.end) {
      const sums = { ...this.sums, loss: all(({ end }) => end?.loss).reduce((sum, loss) => sum + loss) };
      for (const block of this.blocks) block?.addTo(sums);
      return toAll({ sums });
    }
    assertRequest(first.names, 'unknown request; upgrade the shard');
    const list = new NameList(Buffer.concat(all(({ names }) => names)));
    const seen = new Set<number>();
    this.names = list.filter((index) => {
      const fingerprint = fingerprintOf(list.keys[2 * index], list.keys[2 * index + 1]);
      const isNew = !seen.has(fingerprint);
      seen.add(fingerprint);
      return isNew;
    });
    return toAll({});
  }

  /** Returns the non-zero weights from one block on, as a model file holds them. The last reply also has the names. */
  read(firstBlock: number): Partial<Solved> {
    const parts: Uint8Array[] = [];
    let next = firstBlock;
    let total = 0;
    for (; next < this.blocks.length && total < ENTRIES_PER_READ; next++) {
      if (!this.blocks[next]) continue;
      const { keys, counts, curvatures, state } = this.blocks[next];
      const { weights } = state;
      const entries = new Int32Array(KeyEntry.words * weights.length);
      const numbers = floatsOf(entries);
      let to = 0;
      for (let at = 0; at < weights.length; at++) {
        if (weights[at] === 0) continue;
        entries[to + KeyEntry.high] = keys[2 * at];
        entries[to + KeyEntry.low] = keys[2 * at + 1];
        entries[to + KeyEntry.count] = counts[at];
        numbers[to + KeyEntry.scale] = 1;
        numbers[to + KeyEntry.weight] = weights[at];
        // At the optimum, the curvature approximates the squared gradients that one online pass would have accumulated.
        numbers[to + KeyEntry.accumulator] = Math.min(curvatures[at], 1e30);
        to += KeyEntry.words;
      }
      parts.push(bytesOf(entries.subarray(0, to)));
      total += to / KeyEntry.words;
    }
    const isLast = next >= this.blocks.length;
    return {
      entries: Buffer.concat(parts),
      nextBlock: isLast ? undefined : next,
      names: isLast ? this.names : undefined,
    };
  }
}
