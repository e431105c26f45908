import { failure } from '../../base/errors.js';
import type { Lane } from './lane.js';
import type { OutcomeReader } from './outcome-reader.js';

/** A partition that this trainer has of both topics. */
export interface Pair {
  lane: Lane;
  reader: OutcomeReader;
}

const bytesOf = (pairs: Pair[]): number => pairs.reduce((sum, { lane }) => sum + lane.matcher.bytes, 0);
const isStarved = ({ lane, reader }: Pair): boolean => lane.starvedAt(reader.moment(Date.now())) !== undefined;

/** Keeps the outcomes of all lanes within a bound, but for the fetch that passes it. */
export class OutcomeMemory {
  constructor(
    private readonly pairs: Pair[],
    private readonly maxBytes: number,
  ) {}

  /** Outcomes are read ahead into half of it. The rest is for the lanes that cannot go on without more. */
  hasRoomFor(pair: Pair): boolean {
    return pair.lane.matcher.bytes < this.maxBytes / this.pairs.length / 2 || isStarved(pair);
  }

  /** Gives up the outcomes that were kept for late examples, and fails if that is not enough. */
  enforce(): void {
    if (bytesOf(this.pairs) <= this.maxBytes) return;
    const starved = this.pairs.filter(isStarved);
    for (const { lane, reader } of starved) lane.dropOutcomes(reader.moment(Date.now()).clock);
    if (bytesOf(starved) <= this.maxBytes) return;
    throw failure(
      'The outcomes that the waiting examples need do not fit in memory. Raise outcomes.maxOutcomeBytes, add trainers, or shorten outcomes.wait or outcomes.maxFuture.',
    );
  }
}
