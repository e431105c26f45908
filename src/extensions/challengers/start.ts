import { first } from 'rxjs';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import type { ShardGroup } from '../../training/shards/shard-group.js';
import { defineComparisonMetrics } from './metrics.js';
import { PromotionController } from './promotion-controller.js';

export function startPromotions(run: RunContext): RunningExtension {
  const { config, view, log } = run;
  const { cluster, hold } = run.shards as ShardGroup;
  const controller = new PromotionController(cluster, config.promotion, log, () => run.switchServedModel());
  run.onClose(() => controller.close());

  const distrustIfAlarmed = (): void => {
    if (hold?.isAlarmed) controller.distrust();
  };
  distrustIfAlarmed();
  run.results$.subscribe(distrustIfAlarmed);

  const isLearningNormally = (): boolean =>
    view.problems().every(({ severity }) => severity !== 'error') && !hold?.isAlarmed;
  run.events$.pipe(first(({ type }) => type === 'learningStarted')).subscribe(() => {
    // Files are compared once, at their end, so that the comparison covers all of them.
    if (!view.source?.isFinite || view.source.isLive) controller.watch(isLearningNormally);
  });

  return {
    commands: controller.commands(() => hold?.isHolding ?? false),
    defineMetrics: (define) => defineComparisonMetrics(view, define),
    async conclude({ hasSourceEnded }) {
      await controller.close();
      return controller.conclude(hasSourceEnded);
    },
  };
}
