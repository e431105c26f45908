import { lossFigureOf } from '../../../learning/evaluation/loss-figure.js';
import { hasNumericLabels } from '../../../records/loss-table.js';
import { lossName } from '../../../training/monitoring/panel.js';
import type { PageReport } from '../report.js';
import { type Content, code, element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { count, percent, precise, signed } from './format.js';

type ModelRow = NonNullable<PageReport['comparison']>['models'][number];

const VERDICTS = { lead: 'champion', good: 'better', bad: 'worse', '': 'undecided' };

function toneOf({ champion, difference }: ModelRow): keyof typeof VERDICTS {
  const { low = -Infinity, high = Infinity } = difference ?? {};
  if (champion) return 'lead';
  if (high < 0) return 'good';
  return low > 0 ? 'bad' : '';
}

/** Draws a confidence interval on an axis from -limit to limit, with the champion in the middle. */
function intervalOf(model: ModelRow, limit: number): Content {
  const { mean, low, high } = model.difference ?? {};
  if (mean === undefined || low === undefined || high === undefined) return element('div', 'track axis');
  const place = (value: number): number => 50 + 50 * Math.max(-1, Math.min(1, value / limit));
  const span = element('div', `span ${toneOf(model)}`);
  span.style.left = `${place(low)}%`;
  span.style.width = `${place(high) - place(low)}%`;
  const dot = element('div', 'dot');
  dot.style.left = `${place(mean)}%`;
  return element('div', 'track axis', span, dot);
}

function comparedOf({ difference }: ModelRow): string {
  if (!difference) return '';
  const { examples, unpaired } = difference;
  return unpaired > 0 ? `${count(examples)} (${count(unpaired)} unpaired)` : count(examples);
}

/** Draws the table that compares the models of a model set. */
export function drawModels({ comparison, loss }: PageReport): void {
  const { models = [], confidence } = comparison ?? {};
  const ends = models.flatMap(({ difference }) => [difference?.low ?? 0, difference?.high ?? 0]);
  const limit = Math.max(Number.MIN_VALUE, ...ends.map(Math.abs));
  const name = lossName(loss);
  const headline = models.some(({ rolling }) => rolling?.auc !== undefined) ? 'auc' : 'accuracy';
  const headlineColumn: TableColumn<ModelRow> = [
    headline === 'auc' ? 'Rolling AUC' : 'Rolling accuracy',
    'number',
    ({ rolling }) => precise(rolling?.[headline]),
  ];
  const rows = table<ModelRow>(
    [
      ['Model', 'name', (model) => code(model.name)],
      ['', 'brief', (model) => element('span', `pill ${toneOf(model)}`, VERDICTS[toneOf(model)])],
      ['Type', 'brief', ({ type }) => type],
      ['Learned', 'number', ({ examples }) => count(examples)],
      ['Keys', 'number', ({ keys }) => count(keys)],
      ...(loss && hasNumericLabels(loss) ? [] : [headlineColumn]),
      [`Rolling ${loss === 'squared' ? 'RMSE' : name}`, 'number', ({ rolling }) => precise(lossFigureOf(rolling))],
      ['Compared', 'number', comparedOf],
      ['Difference', 'number', ({ difference }) => (difference ? signed(difference.mean) : '')],
      [
        'Interval',
        'number',
        ({ difference }) =>
          difference?.low === undefined ? '' : `${signed(difference.low)} to ${signed(difference.high)}`,
      ],
      ['', 'interval', (model) => intervalOf(model, limit)],
    ],
    models,
  );
  const level = confidence === undefined ? '' : ` with ${percent(confidence)} confidence`;
  showCard(
    'models',
    comparison &&
      `Each challenger’s ${name} minus the champion’s, on the same examples; below 0 is better. The intervals hold${level}, however often you look`,
  );
  fill(find('#models .rows'), rows);
}
