import type { Batch } from '../../records/stream/batch.js';
import type { Schedule } from '../settings/schedule.js';
import type { SurveyOrder } from './data-profile.js';

/** Has a worker fold batches into one push, which it sends when it is told to. */
export interface Folding {
  /** The trainer's name at the barrier. */
  team: string;
  schedule: Schedule;
}

/** A batch with the dispatcher's instructions for the worker. */
export interface DispatchedBatch extends Batch {
  /** The worker that is to have it. Without one, it goes to the least busy. */
  lane?: number;
  folding?: Folding;
  survey?: SurveyOrder;
}
