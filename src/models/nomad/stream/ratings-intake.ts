import { failure, messageOf } from '../../../base/errors.js';
import { Notifier, unlessAborted } from '../../../base/waiting.js';
import type { Decoders } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Batch } from '../../../records/stream/batch.js';
import { Bookmark, type BookmarkParts, type Places } from '../../../training/solvers/position-store.js';
import { RatingReader } from '../input/rating-reader.js';
import { sliceOf } from '../solver/follower.js';
import type { RatingStore } from '../solver/ledger.js';

/** Reads a stream's ratings into the ledger, a little ahead of the workers. */
export class RatingsIntake {
  readonly bookmark: Bookmark;
  readonly change = new Notifier();
  hasEnded = false;
  /** Resolves once the dead letters of all that has been read are durable. */
  settling: Promise<void> = Promise.resolve();

  constructor(
    private readonly parts: BookmarkParts & { decoders: Decoders },
    private readonly ledger: RatingStore,
    places: Places,
  ) {
    this.bookmark = new Bookmark(parts, places);
  }

  async follow(spec: ModelSpec, signal: AbortSignal): Promise<void> {
    const { ledger, bookmark, change } = this;
    const { intake, decoders } = this.parts;
    const reader = new RatingReader(spec, 'learn', decoders);
    const take = async (batch: Batch): Promise<void> => {
      await decoders.prepare?.(batch);
      // In one turn, so that a checkpoint has both the ratings and their positions, or neither.
      const reading = ledger.read(reader, batch);
      bookmark.movePast(batch);
      this.settling = intake.settle(batch, reading).catch((error) => Promise.reject(failure(messageOf(error), error)));
      await this.settling;
      change.notify();
      while (ledger.log.waiting > 2 * sliceOf(ledger) && !signal.aborted) await unlessAborted(change.changed(), signal);
    };
    await bookmark.follow(spec, signal, take).finally(() => {
      this.hasEnded = true;
      change.notify();
    });
  }

  /** Resolves when more has been read, or after a time. */
  async news(milliseconds: number): Promise<void> {
    const timer = setTimeout(() => this.change.notify(), milliseconds);
    await this.change.changed();
    clearTimeout(timer);
  }
}
