import type { Batch } from '../../records/stream/batch.js';
import type { Schedule } from '../settings/schedule.js';
import type { ProfileRequest } from './data-profile.js';

/** Tells a worker to accumulate batches in one pending push, which it sends when the dispatcher says so. */
export interface Accumulation {
  /** Identifies the trainer at the barrier. */
  trainerId: string;
  schedule: Schedule;
}

/** A batch with the dispatcher's instructions for the worker. */
export interface DispatchedBatch extends Batch {
  /** The index of the worker that must take the batch. By default the least busy worker takes it. */
  worker?: number;
  /** Identifies the batch in a worker's questions about its columns. */
  serial?: number;
  accumulation?: Accumulation;
  profile?: ProfileRequest;
}
