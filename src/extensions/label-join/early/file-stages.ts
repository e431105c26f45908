import type { Log } from '../../../base/log.js';
import type { ShardClient } from '../../../parameter-server/client/shard-client.js';
import { createEarlyLabels, type EarlyLabels, Stage } from '../../../records/early-labels.js';
import type { Piece } from '../../../records/stream/source.js';
import { ALL_OUTCOMES, type Matcher } from '../matcher.js';
import type { Delays } from './delays.js';
import { DelayEvidence, POSITIVES_TO_START } from './evidence.js';

/** Collects the stages and early labels of one piece of a file. */
export class PieceStages {
  readonly early: EarlyLabels;

  constructor(
    private readonly delays: Delays,
    private readonly matcher: Matcher,
    count: number,
  ) {
    this.early = createEarlyLabels(delays.seed, count);
  }

  /** `end` is the time at which the outcomes end, or Infinity while more may follow. */
  set(row: number, high: number, low: number, time: number, end: number): void {
    const { matcher, delays, early } = this;
    const label = matcher.earlyLabel(high, low, time, delays.learnAfter, ALL_OUTCOMES);
    early.stages[row] = time + delays.wait > end ? Stage.open : Stage.complete;
    early.labels[row] = time + delays.learnAfter > end ? Number.NaN : label;
  }
}

/** Decides, during one reading of files, whether examples with open windows can be learned from their early labels. */
export class OpenWindows {
  private readonly evidence: DelayEvidence;
  private learnedEarly = 0;
  private takenAsComplete = 0;

  /** A solver has no shards, and no model of the early share when it is fitted to files. */
  constructor(
    { seed }: Delays,
    private readonly shards: Pick<ShardClient, 'call'>[] | undefined,
  ) {
    this.evidence = new DelayEvidence(seed);
  }

  /** Changes the piece's stages in place. */
  async decide(piece: Pick<Piece, 'labels' | 'early' | 'epoch'>): Promise<void> {
    const { evidence, shards } = this;
    const { stages } = piece.early as EarlyLabels;
    const isFirstEpoch = piece.epoch === 0;
    if (isFirstEpoch) evidence.note(piece);
    if (shards) await evidence.update(shards);
    for (const [row, stage] of stages.entries()) {
      if (stage !== Stage.open) continue;
      if (!evidence.isEnough) stages[row] = Stage.takenAsComplete;
      if (isFirstEpoch && evidence.isEnough) this.learnedEarly++;
      else if (isFirstEpoch) this.takenAsComplete++;
    }
  }

  report(log: Log): void {
    if (this.learnedEarly > 0)
      log.info('The outcomes end inside the last examples’ windows, so those are learned from their early labels', {
        examples: this.learnedEarly,
      });
    if (this.takenAsComplete === 0) return;
    const cause = this.shards
      ? `fewer than ${POSITIVES_TO_START} positives had closed windows to show the delays`
      : 'this model learns from early labels only on a topic';
    log.warn(
      `The outcomes end inside some examples’ windows, and ${cause}. Those labels are learned as they stand, so predictions are too low if outcomes are still to come`,
      { examples: this.takenAsComplete },
    );
  }
}
