import { lossName } from '../../../training/monitoring/panel.js';
import type { Report } from '../report.js';
import { type Content, code, element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { count, percent, precise, signed } from './format.js';

type Standing = NonNullable<Report['contest']>['models'][number];

function verdictOf({ champion, difference }: Standing): HTMLElement {
  const { low = -Infinity, high = Infinity } = difference ?? {};
  if (champion) return element('span', 'pill lead', 'champion');
  if (high < 0) return element('span', 'pill good', 'better');
  return low > 0 ? element('span', 'pill bad', 'worse') : element('span', 'pill', 'undecided');
}

/** On an axis from -reach to reach, with the champion in the middle. */
function intervalOf({ difference }: Standing, reach: number): Content {
  const { mean, low, high } = difference ?? {};
  if (mean === undefined || low === undefined || high === undefined) return element('div', 'track axis');
  const place = (value: number): number => 50 + 50 * Math.max(-1, Math.min(1, value / reach));
  const span = element('div', `span ${high < 0 ? 'good' : low > 0 ? 'bad' : ''}`);
  span.style.left = `${place(low)}%`;
  span.style.width = `${place(high) - place(low)}%`;
  const dot = element('div', 'dot');
  dot.style.left = `${place(mean)}%`;
  return element('div', 'track axis', span, dot);
}

function comparedOf({ difference }: Standing): string {
  if (!difference) return '';
  return `${count(difference.examples)}${difference.unpaired > 0 ? ` (${count(difference.unpaired)} unpaired)` : ''}`;
}

/** The champion and its challengers. */
export function drawModels({ contest, loss }: Report): void {
  const { models = [], confidence } = contest ?? {};
  const ends = models.flatMap(({ difference }) => [difference?.low ?? 0, difference?.high ?? 0]);
  const reach = Math.max(Number.MIN_VALUE, ...ends.map(Math.abs));
  const name = lossName(loss);
  const headline = models.some(({ rolling }) => rolling?.auc !== undefined) ? 'auc' : 'accuracy';
  const headlineColumn: TableColumn<Standing> = [
    headline === 'auc' ? 'Rolling AUC' : 'Rolling accuracy',
    'number',
    ({ rolling }) => precise(rolling?.[headline]),
  ];
  const rows = table<Standing>(
    [
      ['Model', 'name', (model) => code(model.name)],
      ['', 'brief', verdictOf],
      ['Type', 'brief', ({ type }) => type],
      ['Learned', 'number', ({ examples }) => count(examples)],
      ['Keys', 'number', ({ keys }) => count(keys)],
      ...(loss === 'squared' ? [] : [headlineColumn]),
      [
        `Rolling ${loss === 'squared' ? 'RMSE' : name}`,
        'number',
        ({ rolling }) => precise(rolling?.logloss ?? rolling?.hinge ?? rolling?.rmse),
      ],
      ['Compared', 'number', comparedOf],
      ['Difference', 'number', ({ difference }) => (difference ? signed(difference.mean) : '')],
      [
        'Interval',
        'number',
        ({ difference }) =>
          difference?.low === undefined ? '' : `${signed(difference.low)} to ${signed(difference.high)}`,
      ],
      ['', 'interval', (model) => intervalOf(model, reach)],
    ],
    models,
  );
  const sure = confidence === undefined ? '' : ` with ${percent(confidence)} confidence`;
  showCard(
    'models',
    contest &&
      `Each challenger’s ${name} less the champion’s, on the same examples; below 0 is better. The intervals hold${sure}, however often you look`,
  );
  fill(find('#models .rows'), rows);
}
