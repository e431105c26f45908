import type { StrongFeature } from '../../../learning/model.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Loss } from '../../../records/spec.js';
import { bar, type Content, code, fill, find, showCard, type TableColumn, table } from './dom.js';
import { percent, signed } from './format.js';

function scoreName(loss: Loss): string {
  const { link, predicts } = traitsOf(loss);
  if (link !== 'identity') return link === 'logit' ? 'the log odds' : 'the log of the predicted value';
  if (predicts === 'classes') return 'the score of the class that it moves most';
  return predicts === 'margin' ? 'the score' : 'the predicted value';
}

interface Effect {
  name: string;
  effect: number;
  class?: string;
}

/** Lists what each feature adds to the score. With several classes, each row names the class whose score it is. */
export function effectsTable(heading: string, effects: Effect[]): Content {
  const largest = Math.max(Number.MIN_VALUE, ...effects.map(({ effect }) => Math.abs(effect)));
  const columns: TableColumn<Effect>[] = [['Feature', '', ({ name }) => code(name)]];
  if (effects.some((one) => one.class !== undefined)) columns.push(['Class', '', (one) => code(one.class ?? '')]);
  columns.push(
    ['', 'graphic', ({ effect }) => bar(effect / largest, true)],
    [heading, 'number', ({ effect }) => signed(effect)],
  );
  return table(columns, effects);
}

const gainsTable = (features: Effect[]): Content =>
  table(
    [
      ['Feature', '', ({ name }) => code(name)],
      ['', 'graphic', ({ effect }) => bar(effect / features[0].effect, false)],
      ['Gain', 'number', ({ effect }) => percent(effect)],
    ],
    features,
  );

export const featuresMeaning = (loss: Loss, isRankedByGain: boolean): string =>
  isRankedByGain ? 'Each one’s share of the gain of all splits' : `What each adds to ${scoreName(loss)}`;

/** Draws the card of the strongest features, or hides it if there is no note. */
export function drawFeatures(features: StrongFeature[], isRankedByGain: boolean, note: string | false): void {
  const effects = features.map((feature): Effect => ({ ...feature, name: feature.name ?? `(key ${feature.key})` }));
  showCard('strongest', note);
  fill(find('#strongest .rows'), isRankedByGain ? gainsTable(effects) : effectsTable('Effect', effects));
}
