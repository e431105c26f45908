import type { Problem } from '../../../base/health.js';

/** Fewer bad records than this never stop learning. */
export const FLOOD_RECORDS = 200;

export interface RejectedCount {
  rejected: number;
  /** The number of latest records, which include the rejected ones. */
  records: number;
  /** Why one of the records was rejected. */
  reason: string;
}

/**
 * - `held`: learning has stopped before the records.
 * - `unread`: they are the first records, and no spec could be inferred from them.
 * - `skipped`: learning has moved past the records.
 */
export type RejectedStatus = 'held' | 'unread' | 'skipped';

const CHECK = '"freshet check" shows how records are read';

const CONSEQUENCES: Record<RejectedStatus, { effect: string; remedy: string }> = {
  held: {
    effect: 'Learning has stopped before them, and none is lost.',
    remedy:
      `Make the input settings fit them and restart; ${CHECK}. ` +
      'If they are junk, run "freshet skip". Good records that follow them also let learning continue.',
  },
  unread: {
    effect: 'Learning waits for usable records, and none is lost.',
    remedy: `Make the input settings, such as input.label, fit them and restart; ${CHECK}.`,
  },
  skipped: {
    effect: 'They are skipped.',
    remedy: `Fix their producer, or the input settings; ${CHECK}.`,
  },
};

export function recordsRejected({ rejected, records, reason }: RejectedCount, status: RejectedStatus): Problem {
  const { effect, remedy } = CONSEQUENCES[status];
  const share = rejected === records ? `All of the last ${records}` : `${rejected} of the last ${records}`;
  const isStopped = status === 'held' || (status === 'unread' && rejected >= FLOOD_RECORDS);
  return {
    code: 'records_rejected',
    severity: isStopped ? 'error' : 'warning',
    cause: `${share} records are rejected. ${effect} The reason: ${reason.replace(/\.?$/, '.')}`,
    remedy,
  };
}
