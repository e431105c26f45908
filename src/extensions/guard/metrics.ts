import type { MetricReader } from '../../base/metrics.js';

/** The means are of scores and not of probabilities under hinge loss, and mean nothing for several classes. */
export interface TrialFigures {
  loss: number;
  meanPrediction: number;
  meanLabel: number;
}

/** A guard, as `/v1/status` gives it. Times are in ISO 8601. */
export interface GuardStatus {
  /** `watching` has no bound, and `unarmed` no snapshot yet. */
  state: 'watching' | 'unarmed' | 'armed' | 'holding';
  /** Over its own window. */
  loss?: number;
  usualLoss?: number;
  usualMeanLabel?: number;
  /** The bound that is broken now. */
  breach?: string;
  /** `awaiting` says what keeps it from ending. */
  hold?: { since: string; reason: string; awaiting: string };
  /** During a hold: the served snapshot and the live model on the same recent examples, the last of which came at `time`. */
  comparison?: { examples: number; time: string; served: TrialFigures; live: TrialFigures };
  snapshot?: { time: string; examples: number };
  lastDrift?: { time: string; rise: number };
  /** Since the process started. */
  drifts: number;
  holds: number;
  failures: number;
}

export interface GuardView {
  status(): GuardStatus;
}

export function guardMetrics(guard: GuardView): [name: string, help: string, read: MetricReader][] {
  const metrics: [string, string, (status: GuardStatus) => number | undefined][] = [
    ['drifts_total', 'Lasting rises of the loss that the detector has found', ({ drifts }) => drifts],
    ['guard_loss', 'The mean loss in the guard’s window', ({ loss }) => loss],
    ['guard_usual_loss', 'The level that a rise is measured from', ({ usualLoss }) => usualLoss],
    ['guard_breached', 'Whether a bound is broken now', ({ breach }) => Number(breach !== undefined)],
    ['guard_holding', 'Whether serving holds on the snapshot', ({ hold }) => Number(hold !== undefined)],
    ['guard_holds_total', 'Holds that have begun', ({ holds }) => holds],
    ['guard_failures_total', 'Times that its files could not be written or read', ({ failures }) => failures],
    [
      'guard_snapshot_timestamp_seconds',
      'When the last good snapshot was taken',
      ({ snapshot }) => snapshot && Date.parse(snapshot.time) / 1000,
    ],
  ];
  return metrics.map(([name, help, read]) => [name, help, () => read(guard.status())]);
}
