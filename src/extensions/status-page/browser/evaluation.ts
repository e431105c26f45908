import type { BaselineFigures } from '../../../learning/evaluation/baseline.js';
import type { BreakdownFigures } from '../../../learning/evaluation/breakdown.js';
import { lossFigureOf } from '../../../learning/evaluation/loss-figure.js';
import type { TopFigures } from '../../../learning/evaluation/ranking.js';
import { commonestFirst } from '../../../learning/evaluation/segment-names.js';
import type { Figures } from '../../../learning/evaluation/tally.js';
import { doubtAbout, type Verdict, verdictOnAuc, verdictOnLoss } from '../../../learning/evaluation/verdict.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Loss } from '../../../records/spec.js';
import { lossName } from '../../../training/monitoring/panel.js';
import { type Content, code, element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { count, counted, percent, plain, precise, signed } from './format.js';

/* The cards that the status page and the report share: the baseline, the top shares and the segments. */

type Measure = [heading: string, read: (figures: Figures) => number | undefined];

const TONES: Record<Verdict, string> = { better: 'good', worse: 'bad', undecided: '' };

/** Returns the figures that say how good a model with this loss is. */
function measuresOf(loss: Loss): Measure[] {
  const { labels, predicts } = traitsOf(loss);
  const measures: Measure[] = [];
  if (labels === 'binary')
    measures.push(['AUC', ({ auc }) => auc], ['Average precision', ({ averagePrecision }) => averagePrecision]);
  measures.push([loss === 'squared' ? 'RMSE' : `Mean ${lossName(loss)}`, lossFigureOf]);
  if (predicts === 'mean') measures.push(['Predicted ÷ observed', ({ calibration }) => calibration]);
  else if (predicts === 'quantile') measures.push(['Coverage', ({ coverage }) => coverage]);
  else measures.push(['Accuracy', ({ accuracy }) => accuracy]);
  return measures;
}

/** Returns a table with a row for each named set of figures. */
function figuresTable(heading: string, rows: [name: Content, figures: Figures][], loss: Loss): Content {
  type Row = (typeof rows)[number];
  const measures = measuresOf(loss).map(
    ([title, read]): TableColumn<Row> => [title, 'number', ([, figures]) => precise(read(figures))],
  );
  return table<Row>(
    [[heading, 'name', ([name]) => name], ['Examples', 'number', ([, { examples }]) => count(examples)], ...measures],
    rows,
  );
}

function verdictLine(name: string, difference: BaselineFigures['difference'], verdict: Verdict): Content {
  if (!difference) return '';
  const { mean, low, high } = difference;
  const interval = low === undefined ? '' : `, with a 95% interval of ${signed(low)} to ${signed(high)}`;
  const pill = element('span', `pill ${TONES[verdict]}`, verdict);
  return element('p', 'verdict', pill, ` The model’s ${name} minus the baseline’s is ${signed(mean)}${interval}.`);
}

function comparisonOf(title: string, baseline: BaselineFigures, loss: Loss): HTMLElement {
  const { examples, missing, model, difference, aucDifference } = baseline;
  if (examples === 0)
    return element('div', 'comparison', element('p', 'verdict warn', `${title}: no example has a usable score.`));
  const sides: [Content, Figures][] = [
    ['Model', model],
    ['Baseline', baseline],
  ];
  const notes = [
    doubtAbout(baseline),
    !difference && 'Only the ranking is compared, since the loss needs probabilities on both sides.',
    missing > 0 && `Both sides leave out ${counted(missing, 'example')} without a usable score.`,
  ];
  return element(
    'div',
    'comparison',
    element('h3', '', title),
    figuresTable('Scores of', sides, loss),
    verdictLine(lossName(loss), difference, verdictOnLoss(difference)),
    verdictLine('AUC', aucDifference, verdictOnAuc(aucDifference)),
    ...notes.flatMap((note) => (note ? element('p', 'verdict note', note) : [])),
  );
}

/** Compares the model with the baseline on each set of examples, under that set's title. */
export function drawBaseline(sets: [title: string, baseline: BaselineFigures | undefined][], loss: Loss): void {
  const column = sets.find(([, baseline]) => baseline)?.[1]?.column;
  showCard('baseline', column !== undefined && 'Both sides are measured on the same examples', `Against ${column}`);
  const comparisons = sets.flatMap(([title, baseline]) => (baseline ? comparisonOf(title, baseline, loss) : []));
  fill(find('#baseline .rows'), ...comparisons);
}

/** With a baseline, both sides are drawn from the examples that both scored. */
export function drawTop(figures: Figures | undefined, baseline: BaselineFigures | undefined, scope: string): void {
  type Row = TopFigures & { side: string };
  const rowsOf = (side: string, { top = [] }: Partial<Figures> = {}): Row[] => top.map((one) => ({ ...one, side }));
  const rows = baseline?.top
    ? [...rowsOf('Model', baseline.model), ...rowsOf('Baseline', baseline)]
    : rowsOf('Model', figures);
  const side: TableColumn<Row> = ['Scores of', 'brief', (row) => row.side];
  const columns: TableColumn<Row>[] = [
    ['Top share', 'name', ({ share }) => percent(share)],
    ...(baseline?.top ? [side] : []),
    ['Precision', 'number', ({ precision }) => percent(precision)],
    ['Recall', 'number', ({ recall }) => percent(recall)],
    ['Threshold', 'number', ({ threshold }) => plain(threshold)],
  ];
  showCard('top', rows.length > 0 && (baseline?.top ? `${scope} that have a baseline score` : scope));
  fill(
    find('#top .rows'),
    table(
      columns,
      rows.sort((a, b) => a.share - b.share),
    ),
  );
}

/** Draws a card for each column of `evaluation.by`. */
export function drawSegments(segments: BreakdownFigures['segments'], loss: Loss, scope: string): void {
  const cards = Object.entries(segments ?? {}).map(([column, values]) => {
    const rows = commonestFirst(values).map(([value, figures]): [Content, Figures] => [code(value), figures]);
    return element(
      'section',
      'rolling card',
      element('h2', '', `By ${column}`),
      element('p', 'note', `${scope}, for the column’s commonest values`),
      element('div', 'rows', figuresTable('Value', rows, loss)),
    );
  });
  fill(find('#slices'), ...cards);
}
