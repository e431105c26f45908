import type { Rule } from '../base/settings/rules.js';
import { hasNumericLabels, LOSSES } from '../records/loss-table.js';
import { supports } from '../records/model-input.js';
import { isBinary } from './losses.js';
import { isSolverType } from './model-type.js';
import { DEFAULT_BETA, type LearningConfig, type ModelSettings } from './settings.js';

/** Refuses a setting that a solver cannot honour. */
export function onlineOnly({ type }: ModelSettings, setting: string, isSet: unknown): Rule {
  return [
    isSet && isSolverType(type),
    `${setting}: is for online models, and ${type} is fitted to all of its data at once`,
  ];
}

/** Returns the name of a setting that tunes the optimiser by hand, if there is one. */
export function tuningIn({ learningRate, l1, l2, halfLife, beta }: ModelSettings['optimizer']): string | undefined {
  const settings = { learningRate, l1, l2, halfLife, beta: beta !== DEFAULT_BETA };
  return Object.entries(settings).find(([, isSet]) => isSet)?.[0];
}

export function modelRules({ model, input }: LearningConfig): Rule[] {
  const { type, loss = 'logistic' } = model;
  const labelKind = hasNumericLabels(loss) ? 'numbers' : 'classes';
  return [
    [
      model.optimizer.factors && !supports(type, 'factors'),
      `model.optimizer.factors: a ${type} model has no factors that learn online; change model.type, or drop it`,
    ],
    [model.classes && loss !== 'softmax', `model.classes: ${loss} loss has none; use softmax, or drop them`],
    [
      model.keepNegatives && !isBinary(loss),
      `model.keepNegatives: ${loss} loss has no negative examples; drop one of them`,
    ],
    [input.positive && !isBinary(loss), `input.positive: ${loss} loss takes ${labelKind} as labels; drop one of them`],
    ...Object.entries(LOSSES).map(
      ([name, { setting }]): Rule => [
        setting && model[setting.key] !== undefined && loss !== name,
        `model.${setting?.key}: is for ${name} loss; set model.loss to ${name}, or drop it`,
      ],
    ),
    onlineOnly(model, 'model.leaves', model.leaves),
    onlineOnly(model, 'model.keepNegatives', model.keepNegatives),
  ];
}
