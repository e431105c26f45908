import type { ShardClient } from '../../../parameter-server/client/shard-client.js';
import { Stage } from '../../../records/early-labels.js';
import { ExternalLabel } from '../../../records/external-labels.js';
import type { Piece } from '../../../records/stream/source.js';
import { ask } from './requests.js';

/** With this many, an early share of a half is known to within a tenth of itself, as the rate of outcomes is. */
export const POSITIVES_TO_START = 100;

/**
 * Tells whether enough is known of the delays to learn from early labels. It counts the positives whose complete labels
 * have been released: on shard 0 for all trainers, or in this process for a solver.
 */
export class DelayEvidence {
  positives = 0;
  private unsent = 0;

  constructor(private readonly seed: number) {}

  get isEnough(): boolean {
    return this.positives >= POSITIVES_TO_START;
  }

  note({ labels = new Uint8Array(0), early }: Pick<Piece, 'labels' | 'early'>): void {
    if (this.isEnough || !early) return;
    for (const [record, label] of labels.entries()) {
      const stage = early.stages[record];
      if (label === ExternalLabel.positive && (stage === Stage.complete || stage === Stage.followUp)) this.unsent++;
    }
  }

  /** The shards may have been replaced since the last reading, and then know nothing of the delays. */
  forget(): void {
    this.positives = 0;
    this.unsent = 0;
  }

  async update(shards: Pick<ShardClient, 'call'>[] | undefined): Promise<void> {
    if (this.isEnough) return;
    const evidence = { seed: this.seed, positives: this.unsent };
    this.unsent = 0;
    this.positives = shards ? (await ask(shards[0], { evidence })).positives : this.positives + evidence.positives;
  }
}
