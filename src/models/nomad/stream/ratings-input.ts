import { failure, messageOf } from '../../../base/errors.js';
import { Notifier, unlessAborted } from '../../../base/waiting.js';
import type { Decoders } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Batch } from '../../../records/stream/batch.js';
import { PositionStore, type StoredPositions, type StreamContext } from '../../../training/solvers/position-store.js';
import { RatingReader } from '../input/rating-reader.js';
import type { RatingStore } from '../solver/rating-store.js';
import { sliceSizeOf } from './stream-learner.js';

/** Reads a stream's ratings into the store, and stays at most about two slices ahead of the workers. */
export class RatingsInput {
  readonly positions: PositionStore;
  readonly change = new Notifier();
  hasEnded = false;
  /** Resolves once the dead letters of every batch read so far are durable. */
  settling: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: StreamContext & { decoders: Decoders },
    private readonly store: RatingStore,
    places: StoredPositions,
  ) {
    this.positions = new PositionStore(context, places);
  }

  async follow(spec: ModelSpec, signal: AbortSignal): Promise<void> {
    const { store, positions, change } = this;
    const { input, decoders } = this.context;
    const reader = new RatingReader(spec, 'learn', decoders);
    const take = async (batch: Batch): Promise<void> => {
      await decoders.prepare?.(batch);
      // These two steps have no await between them, so a checkpoint has both the ratings and their positions, or
      // neither.
      const reading = store.read(reader, batch);
      positions.movePast(batch);
      this.settling = input.settle(batch, reading).catch((error) => Promise.reject(failure(messageOf(error), error)));
      await this.settling;
      change.notify();
      while (store.log.waiting > 2 * sliceSizeOf(store) && !signal.aborted)
        await unlessAborted(change.changed(), signal);
    };
    await positions.follow(spec, signal, take).finally(() => {
      this.hasEnded = true;
      change.notify();
    });
  }

  /** Resolves when more ratings have been read, or after a timeout. */
  async waitForRatings(milliseconds: number): Promise<void> {
    const timer = setTimeout(() => this.change.notify(), milliseconds);
    await this.change.changed();
    clearTimeout(timer);
  }
}
