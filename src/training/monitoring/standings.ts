import type { LossDifference } from '../../learning/evaluation/comparison.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { verdictOnLoss } from '../../learning/evaluation/verdict.js';
import type { ModelStanding } from '../../parameter-server/model-set.js';
import { formatCount } from './progress.js';
import { type TextColumn, textTable } from './text-table.js';

/** One model's line in the summary of a run. */
export interface ModelSummary extends Omit<ModelStanding, 'rolling' | 'cumulative'> {
  progressive?: Figures;
  test?: Figures;
}

export const summarizeModels = (standings: ModelStanding[]): ModelSummary[] =>
  standings.map(({ rolling: _, cumulative, ...rest }) => ({ ...rest, progressive: cumulative }));

const signed = (value: number): string => (value > 0 ? '+' : '') + Number(value.toPrecision(3));

export function formatDifference({ mean, low, high }: Partial<LossDifference> = {}): string {
  if (mean === undefined) return '';
  return low === undefined || high === undefined ? signed(mean) : `${signed(mean)} (${signed(low)} to ${signed(high)})`;
}

function verdictOf({ difference }: ModelSummary): string {
  if (!difference?.examples) return '';
  const { unpaired } = difference;
  const verdict = verdictOnLoss(difference);
  return unpaired > 0 ? `${verdict}; ${formatCount(unpaired)} examples unpaired` : verdict;
}

const FIGURES = { 'log loss': 'logloss', 'hinge loss': 'hinge', AUC: 'auc', coverage: 'coverage' } as const;
/** These figures depend on the label's units, so they are shown to significant digits. */
const SCALED_FIGURES = { deviance: 'deviance', 'pinball loss': 'pinball' } as const;

export function figureColumns<Row>(prefix: string, figuresOf: (row: Row) => Figures | undefined): TextColumn<Row>[] {
  const rmse = ({ rmse: value, logloss }: Partial<Figures> = {}): string | undefined =>
    logloss === undefined ? value?.toPrecision(5) : undefined;
  return [
    ...Object.entries(SCALED_FIGURES).map(
      ([heading, figure]): TextColumn<Row> => [prefix + heading, (model) => figuresOf(model)?.[figure]?.toPrecision(5)],
    ),
    ...Object.entries(FIGURES).map(
      ([heading, figure]): TextColumn<Row> => [prefix + heading, (model) => figuresOf(model)?.[figure]?.toFixed(4)],
    ),
    [`${prefix}RMSE`, (model) => rmse(figuresOf(model))],
  ];
}

/** Returns the lines of a table that compares the models. Columns in which no model has a figure are left out. */
export function standingsTable(models: ModelSummary[]): string[] {
  const all: TextColumn<ModelSummary>[] = [
    ['model', ({ name }) => name],
    ['type', ({ type }) => type],
    ['examples', ({ examples }) => formatCount(examples)],
    ['keys', ({ keys }) => formatCount(keys)],
    ...figureColumns<ModelSummary>('', ({ progressive }) => progressive),
    ...figureColumns<ModelSummary>('test ', ({ test }) => test),
    ['difference (interval)', ({ difference }) => formatDifference(difference)],
    ['verdict', (model) => [verdictOf(model), model.champion && 'champion'].filter(Boolean).join(', and now ')],
  ];
  return textTable(all, models);
}
