import { readDecisionEntry } from '../../../records/envelopes/decision-entry.js';
import { Rejection } from '../../../records/rejection.js';
import { hashOfId, RecentIds } from './recent-ids.js';

/** Returns undefined for any other record, and for a damaged entry, which a worker will reject. */
function idIn(record: Buffer): string | undefined {
  try {
    return readDecisionEntry(record)?.id;
  } catch (error) {
    if (error instanceof Rejection) return undefined;
    throw error;
  }
}

/**
 * Finds the entries whose id also stands in one of the `window` places before them. That depends only on the log, and
 * not on where reading began, so a replay finds the same ones.
 */
export class RepeatFinder {
  private readonly places: RecentIds<number>;

  constructor(private readonly window: number) {
    this.places = new RecentIds(window);
  }

  /** Give it the records in order. */
  isRepeat(record: Buffer, place: number): boolean {
    const id = idIn(record);
    if (id === undefined) return false;
    const hash = hashOfId(id);
    const earlier = this.places.get(hash);
    this.places.set(hash, place);
    return earlier !== undefined && place - earlier <= this.window;
  }
}
