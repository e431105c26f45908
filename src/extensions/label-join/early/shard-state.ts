import { bytesOf, floatsOf } from '../../../base/vectors.js';
import type { SectionData } from '../../../parameter-server/plugin.js';
import { assertRequest } from '../../../parameter-server/refusal.js';
import type { RowPositions } from '../../../training/interfaces/early-scores.js';
import { EarlyFrame, type EarlyReply, type EarlyRequest, type Evidence, type Positions } from '../generated/early.js';
import { MarginStore } from './margin-store.js';

/** The copy aligns the floats. */
const doublesOf = (bytes: Uint8Array): Float64Array => new Float64Array(new Uint8Array(bytes).buffer);

const isIndex = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

function checkedPositions({ partition, offsets, rows }: Positions, known: ReadonlyMap<string, unknown>): RowPositions {
  assertRequest(known.has(partition), 'margins must belong to a known partition');
  assertRequest(offsets.length % 8 === 0 && offsets.length === rows.length, 'offsets and rows differ in number');
  const positions = { partition, offsets: doublesOf(offsets), rows: doublesOf(rows) };
  assertRequest(positions.offsets.every(isIndex) && positions.rows.every(isIndex), 'a position is not a whole number');
  return positions;
}

/** What shard 0 keeps for early learning. It is a part of checkpoints, and of no model. */
export class EarlyState implements SectionData {
  readonly margins = new MarginStore();
  private evidence: Evidence | undefined;

  constructor(private readonly shardIndex: number) {}

  get bytes(): number {
    return this.margins.bytes;
  }

  get isEmpty(): boolean {
    return this.evidence === undefined && this.bytes === 0;
  }

  answer(request: EarlyRequest, partitions: ReadonlyMap<string, unknown>): EarlyReply {
    const { modelIds, margins, scoredAt, evidence } = request;
    const positions = request.positions.map((one) => checkedPositions(one, partitions));
    if (evidence) return { margins: [], scoredAt: 0, positives: this.addEvidence(evidence) };
    if (margins.length === 0) {
      const recalled = this.margins.recall(positions, modelIds);
      return { margins: recalled.margins.map(bytesOf), scoredAt: recalled.scoredAt, positives: 0 };
    }
    const count = positions.reduce((sum, { offsets }) => sum + offsets.length, 0);
    assertRequest(
      margins.length === modelIds.length && margins.every(({ length }) => length === 4 * count),
      'each model needs a margin for each row',
    );
    for (const [index, id] of modelIds.entries()) this.margins.hold(positions, id, floatsOf(margins[index]), scoredAt);
    return { margins: [], scoredAt, positives: 0 };
  }

  *checkpointFrames(): Iterable<Uint8Array> {
    yield EarlyFrame.encode({ evidence: this.evidence }).finish();
    for (const page of this.margins.save()) yield EarlyFrame.encode({ page }).finish();
  }

  restore(frame: Uint8Array): void {
    if (this.shardIndex > 0) return;
    const { page, evidence } = EarlyFrame.decode(frame);
    if (page) this.margins.restore(page);
    else this.evidence = evidence;
  }

  modelFrame(): undefined {
    return undefined;
  }

  seed(): void {}

  /** Other delays have a new model of the early share, so their count starts again. */
  private addEvidence({ seed, positives }: Evidence): number {
    const before = this.evidence?.seed === seed ? this.evidence.positives : 0;
    this.evidence = { seed, positives: Math.min(2 ** 31, before + positives) };
    return this.evidence.positives;
  }
}
