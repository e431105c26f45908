import type { Problem } from '../../base/health.js';
import type { BackfillContext } from './context.js';
import type { BackfillFigures } from './figures.js';

const PHASE_LINES = {
  files: 'Backfill: learning the files’ earlier events',
  waiting: 'Backfill: waiting for another trainer to learn the files',
  topic: 'Backfill: the files are learned, and the topic supplies the later events',
};

export function enterPhase({ figures, log }: BackfillContext, phase: NonNullable<BackfillFigures['phase']>): void {
  if (phase === figures.phase) return;
  figures.phase = phase;
  figures.progress = { files: 0, waiting: undefined, topic: 1 }[phase];
  log.info(PHASE_LINES[phase], { until: figures.until });
}

/** A backfill may take hours, so it is only a warning. An error would fail a rollout that waits for readiness. */
export function phaseProblems({ phase, until }: BackfillFigures): Problem[] {
  if (phase === undefined || phase === 'topic') return [];
  const learner = phase === 'files' ? 'This trainer' : 'Another trainer';
  const cause = `${learner} is learning the files’ events from before ${until}, so the model has not seen the topic yet.`;
  const remedy = 'No action is needed. The topic is read once the files are learned.';
  return [{ code: 'backfilling', severity: 'warning', cause, remedy }];
}
