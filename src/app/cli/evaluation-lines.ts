import { printable } from '../../base/printable.js';
import type { BaselineFigures } from '../../learning/evaluation/baseline.js';
import type { BreakdownFigures } from '../../learning/evaluation/breakdown.js';
import type { TopFigures } from '../../learning/evaluation/ranking.js';
import { commonestFirst } from '../../learning/evaluation/segment-names.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { doubtAbout, verdictOnAuc, verdictOnLoss } from '../../learning/evaluation/verdict.js';
import { formatCount, formatFigures } from '../../training/monitoring/progress.js';
import { figureColumns, formatDifference } from '../../training/monitoring/standings.js';
import { type TextColumn, textTable } from '../../training/monitoring/text-table.js';
import type { TestFigures } from '../../training/scoring/test-figures.js';
import { indented } from './output.js';

type NamedFigures = [name: string, figures: Figures];

const percent = (share: number): string => `${Number((100 * share).toPrecision(6))}%`;

function topColumns({ top = [] }: Figures): TextColumn<NamedFigures>[] {
  return top.flatMap(({ share }, index): TextColumn<NamedFigures>[] => [
    [`precision at ${percent(share)}`, ([, figures]) => figures.top?.[index].precision.toFixed(4)],
    [`recall at ${percent(share)}`, ([, figures]) => figures.top?.[index].recall.toFixed(4)],
  ]);
}

function figuresTable(heading: string, rows: NamedFigures[]): string[] {
  const columns: TextColumn<NamedFigures>[] = [
    [printable(heading), ([name]) => printable(name)],
    ['examples', ([, { examples }]) => formatCount(examples)],
    ...figureColumns<NamedFigures>('', ([, figures]) => figures),
    ['average precision', ([, { averagePrecision }]) => averagePrecision?.toFixed(4)],
    ['calibration', ([, { calibration }]) => calibration?.toFixed(3)],
    ...topColumns(rows[0][1]),
  ];
  return indented(textTable(columns, rows));
}

function topLine({ share, precision, recall, threshold }: TopFigures): string {
  const figures = `precision ${precision.toFixed(4)}, recall ${recall.toFixed(4)}`;
  return `Top ${percent(share)}: ${figures}, from a prediction of ${Number(threshold.toPrecision(6))}`;
}

function baselineLines(baseline: BaselineFigures): string[] {
  const { examples, missing, model, difference, aucDifference } = baseline;
  const column = printable(baseline.column);
  if (examples === 0) return [`Baseline ${column}: none of the ${formatCount(missing)} examples has a usable score`];
  const leftOut = missing > 0 ? `, leaving out ${formatCount(missing)} without a usable score` : '';
  const loss = model.rmse !== undefined && (model.logloss ?? model.deviance) === undefined ? 'Squared error' : 'Loss';
  const lines = [
    difference
      ? `${loss} minus the baseline's: ${formatDifference(difference)}, ${verdictOnLoss(difference)}`
      : 'Only the ranking is compared, since the loss needs probabilities on both sides',
  ];
  if (aucDifference)
    lines.push(`AUC minus the baseline's: ${formatDifference(aucDifference)}, ${verdictOnAuc(aucDifference)}`);
  const doubt = doubtAbout(baseline);
  if (doubt) lines.push(doubt);
  const sides: NamedFigures[] = [
    ['this model', model],
    [column, baseline],
  ];
  return [`Baseline ${column}, on the same examples${leftOut}:`, ...figuresTable('', sides), ...indented(lines)];
}

/** Returns the lines that follow a model's overall figures in a summary. */
export function evaluationLines(
  { averagePrecision, top }: Figures,
  { baseline, segments = {} }: BreakdownFigures,
): string[] {
  return indented([
    ...(top ? [`Average precision ${averagePrecision?.toFixed(4)}`, ...top.map(topLine)] : []),
    ...(baseline ? baselineLines(baseline) : []),
    ...Object.entries(segments).flatMap(([column, values]) => [
      `By ${printable(column)}:`,
      ...figuresTable('value', commonestFirst(values)),
    ]),
  ]);
}

export function testLines(test: TestFigures): string[] {
  return [`Test: ${formatFigures(test)} on ${formatCount(test.examples)} examples`, ...evaluationLines(test, test)];
}
