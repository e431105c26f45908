import type { PipelineView } from '../../../training/monitoring/view.js';

/** A backlog that is smaller than either of these is the ordinary lag of a trainer that keeps up. */
const ORDINARY_LAG = { records: 1000, seconds: 2 };

/** Whether the trainer has many records left to read that already exist. */
export function hasBacklog(view: Pick<PipelineView, 'source' | 'totals' | 'problems'>): boolean {
  const { source, totals } = view;
  if (view.problems().some(({ code }) => code === 'backfilling')) return true;
  // Records that wait for their labels count as lag, but a trainer that has only those left is up to date.
  if (!source?.partitionsWithBacklog?.().length) return false;
  const ordinary = Math.max(ORDINARY_LAG.records, ORDINARY_LAG.seconds * totals.examplesPerSecond());
  return (source.backlog?.() ?? 0) > ordinary;
}
