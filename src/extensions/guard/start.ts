import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import type { ShardGroup } from '../../training/shards/shard-group.js';
import { Guard, type GuardEvent } from './guard.js';
import { defineGuardMetrics } from './metrics.js';
import { guardPanel } from './panel.js';
import type { GuardConfig } from './settings.js';

export async function startGuard(run: RunContext): Promise<RunningExtension> {
  const { config, log } = run;
  // The settings allow a guard only for an online model, which has shards.
  const shards = run.shards as ShardGroup;
  const onEvent = (notice: GuardEvent): void => {
    if (notice.type !== 'drift') run.emit({ type: 'servedModelChanged' });
    run.emit({ type: 'notice', notice });
  };
  const guard = await Guard.open({ config, settings: config.guard as GuardConfig, shards, log, onEvent });
  run.onClose(() => guard.close());
  shards.hold = guard;
  run.results$.subscribe((result) => guard.observe(result));
  run.events$.subscribe((event) => {
    if (event.type === 'learningStarted') guard.begin(event.loss, event.decoders);
  });
  return {
    problems: () => guard.problems(),
    watchBatch: (batch) => guard.watch(batch),
    status: () => ({ guard: guard.status() }),
    panel: (loss) => guardPanel(guard.status(), loss),
    defineMetrics: (define) => defineGuardMetrics(() => guard.status(), define),
  };
}
