import type { GuardStatus } from '../guard-view.js';
import { count, duration } from './format.js';
import type { Tile } from './summary.js';

export function guardNotice(guard: GuardStatus | undefined): string | undefined {
  if (!guard?.hold) return undefined;
  const { reason, awaiting } = guard.hold;
  return `Predictions come from the snapshot of ${count(guard.snapshot?.examples)} examples, because ${reason}. The guard waits for ${awaiting}.`;
}

export function guardTiles(guard: GuardStatus | undefined, now: number): Tile[] {
  if (!guard) return [];
  const { state, snapshot, breach, drifts } = guard;
  const age = snapshot && duration(Math.max(1, Math.round((now - Date.parse(snapshot.time)) / 1000)));
  const notes = [
    age ? `snapshot ${age} old` : breach && 'a bound is broken',
    `${count(drifts)} ${drifts === 1 ? 'drift' : 'drifts'}`,
  ];
  return [['Guard', state[0].toUpperCase() + state.slice(1), notes.filter(Boolean).join('; ')]];
}
