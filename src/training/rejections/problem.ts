import type { Problem } from '../../base/health.js';

/** Fewer bad records than this never stop learning. */
export const FLOOD_RECORDS = 200;

export interface RejectedCount {
  rejected: number;
  /** The latest records, of which those are a part. */
  records: number;
  /** Why one of them is rejected. */
  reason: string;
}

/**
 * - `held`: learning has stopped before them.
 * - `unread`: they are the first records, and no model could be made from them.
 * - `skipped`: they are used up.
 */
export type RejectedFate = 'held' | 'unread' | 'skipped';

const CHECK = '"freshet check" shows how records are read';

const CONSEQUENCES: Record<RejectedFate, { effect: string; remedy: string }> = {
  held: {
    effect: 'Learning has stopped before them, and none is lost.',
    remedy:
      `Make the input settings fit them and restart; ${CHECK}. ` +
      'If they are junk, run "freshet skip". Good records that follow them also let learning go on.',
  },
  unread: {
    effect: 'Learning waits for usable records, and none is lost.',
    remedy: `Make the input settings, such as input.label, fit them and restart; ${CHECK}.`,
  },
  skipped: {
    effect: 'They are skipped.',
    remedy: `Mend their producer, or the input settings; ${CHECK}.`,
  },
};

export function recordsRejected({ rejected, records, reason }: RejectedCount, fate: RejectedFate): Problem {
  const { effect, remedy } = CONSEQUENCES[fate];
  const share = rejected === records ? `All of the last ${records}` : `${rejected} of the last ${records}`;
  const isStopped = fate === 'held' || (fate === 'unread' && rejected >= FLOOD_RECORDS);
  return {
    code: 'records_rejected',
    severity: isStopped ? 'error' : 'warning',
    cause: `${share} records are rejected. ${effect} The reason: ${reason.replace(/\.?$/, '.')}`,
    remedy,
  };
}
