import type { Rule } from '../../base/settings/rules.js';
import { tuningIn } from '../../learning/model-rules.js';
import { optimizerSettings } from '../../learning/optimizers/create.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { hasLanes, optimizerTypeNames, plainOptimizerName } from '../../learning/optimizers/optimizer-type.js';
import { supports } from '../../records/model-input.js';
import type { ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from './pipeline.js';
import { scheduleOf, usesLocalPass } from './schedule.js';

type Choices = Pick<PipelineConfig, 'model' | 'training'>;

/** Whether the synchronisation mode computes its steps from summed gradients, which lanes do not push. */
export function needsGradients({ model, training }: Choices): boolean {
  const { batchesPerPush = 1, averages = false } = scheduleOf(training) ?? {};
  return !usesLocalPass(training, model.type) || batchesPerPush > 1 || averages;
}

/**
 * Returns a model's optimiser: the one that the settings name, or else the `stored` one, or else the default. Where the
 * model or its settings rule lanes out, the first optimiser without lanes takes their place.
 */
export function optimizerFor(config: Choices, spec: ModelSpec, stored?: { type: string }): OptimizerSettings {
  const { optimizer } = config.model;
  const wanted = optimizer.type ?? stored?.type ?? optimizerTypeNames()[0];
  const allowsLanes = supports(spec.type, 'lanes') && !tuningIn(optimizer) && !needsGradients(config);
  const type = hasLanes({ type: wanted }) && !allowsLanes ? plainOptimizerName() : wanted;
  return optimizerSettings({ ...optimizer, type }, spec);
}

/** Refuses settings that contradict a self-tuning optimiser which is asked for by name. */
export function optimizerRules(config: Choices): Rule[] {
  const { type, optimizer } = config.model;
  if (!optimizer.type || !hasLanes({ type: optimizer.type }) || !supports(type, 'lanes')) return [];
  const tuning = tuningIn(optimizer);
  const alternative = `set model.optimizer.type to ${plainOptimizerName()}`;
  return [
    [tuning, `model.optimizer.${tuning}: ${optimizer.type} tunes itself; drop this, or ${alternative}`],
    [
      needsGradients(config),
      `model.optimizer.type: ${optimizer.type} needs training.localPass: true, training.push: batch and no training.average; change those, or ${alternative}`,
    ],
  ];
}
