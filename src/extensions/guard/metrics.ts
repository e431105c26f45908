import type { DefineMetric } from '../../base/metrics.js';

/**
 * Under hinge loss the mean prediction is a score, not a probability. With several classes both means are meaningless.
 */
export interface ShadowFigures {
  loss: number;
  meanPrediction: number;
  meanLabel: number;
}

/** The guard's part of `/v1/status`. Times are in ISO 8601. */
export interface GuardStatus {
  /** `watching` means that no bound is set, and `unarmed` that there is no snapshot yet. */
  state: 'watching' | 'unarmed' | 'armed' | 'holding';
  /** The mean loss over the guard's window. */
  loss?: number;
  usualLoss?: number;
  usualMeanLabel?: number;
  /** The bound that is broken now. */
  breach?: string;
  /** `awaiting` says what must happen for the hold to end. */
  hold?: { since: string; reason: string; awaiting: string };
  /**
   * During a hold, compares the served snapshot with the live model on the same examples. The last arrived at `time`.
   */
  comparison?: { examples: number; time: string; served: ShadowFigures; live: ShadowFigures };
  snapshot?: { time: string; examples: number };
  lastDrift?: { time: string; rise: number };
  /** These three are counted since the process started. */
  drifts: number;
  holds: number;
  failures: number;
}

export function defineGuardMetrics(currentStatus: () => GuardStatus, define: DefineMetric): void {
  const metrics: [string, string, (status: GuardStatus) => number | undefined][] = [
    ['drifts_total', 'Lasting rises in loss found by the drift detector', ({ drifts }) => drifts],
    ['guard_loss', 'The mean loss in the guard’s window', ({ loss }) => loss],
    ['guard_usual_loss', 'The baseline loss that guard.maxLossRise is measured from', ({ usualLoss }) => usualLoss],
    ['guard_breached', 'Whether one of the guard’s bounds is broken', ({ breach }) => Number(breach !== undefined)],
    [
      'guard_holding',
      'Whether the guard’s snapshot is served in place of the live model',
      ({ hold }) => Number(hold !== undefined),
    ],
    ['guard_holds_total', 'Holds that the guard has started', ({ holds }) => holds],
    [
      'guard_failures_total',
      'Times that the guard could not write, read or score its snapshot or state',
      ({ failures }) => failures,
    ],
    [
      'guard_snapshot_timestamp_seconds',
      'When the last good snapshot was taken',
      ({ snapshot }) => snapshot && Date.parse(snapshot.time) / 1000,
    ],
  ];
  for (const [name, help, read] of metrics) define(name, help, [], () => read(currentStatus()));
}
