import { boundedExp, LOSS_NAMES, type LossName, traitsOf } from '../records/loss-table.js';
import type { Loss, ModelSpec } from '../records/spec.js';

/** The keys of the `model` section that choose a loss. */
export interface LossSettings {
  loss?: LossName;
  tweediePower?: number;
  quantile?: number;
}

/** Returns the loss that the settings choose. What they leave out comes from `fallback`, or else from the defaults. */
export function chosenLoss(settings: LossSettings, fallback: Loss): Loss {
  const usual = traitsOf(fallback);
  const { name, setting, parameter } = settings.loss && settings.loss !== usual.name ? traitsOf(settings.loss) : usual;
  return (setting ? `${name}(${settings[setting.key] ?? parameter})` : name) as Loss;
}

/** Returns the settings that choose this loss. */
export function lossSettingsOf(loss: Loss): LossSettings {
  const { name, setting, parameter } = traitsOf(loss);
  return { loss: name, ...(setting && { [setting.key]: parameter }) };
}

export const isLoss = (text: string): text is Loss => LOSS_NAMES.some((name) => name === text.split('(')[0]);

/** Whether labels are positive or negative. */
export const isBinary = (loss: Loss | LossName): boolean => traitsOf(loss).labels === 'binary';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** Rounds to the precision of the weights, which are 32-bit floats. */
export const rounded = (value: number): number => Number(value.toPrecision(8));

/** Converts a margin to a prediction: a probability under logistic loss, and otherwise a number in the label's units. */
export function predictionOf({ loss }: ModelSpec, margin: number): number {
  const { link } = traitsOf(loss);
  if (link === 'logit') return rounded(sigmoid(margin));
  return rounded(link === 'log' ? boundedExp(margin) : margin);
}
