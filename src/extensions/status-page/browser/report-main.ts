import { printable } from '../../../base/printable.js';
import type { EvaluationReport, ReportedExamples } from '../../../training/scoring/report-contents.js';
import { headlinesOf } from './charts.js';
import { drawCurves } from './curves.js';
import { element, fill, find, fitTables } from './dom.js';
import { drawBaseline, drawSegments, drawTop } from './evaluation.js';
import { count, counted, percent, precise } from './format.js';
import { drawFeatures, featuresMeaning } from './strongest.js';
import { drawTiles, type Tile } from './summary.js';

/* Draws the page of `--report`, which holds its own data. */

const SETS = {
  test: { title: 'Test examples', meaning: 'They were scored with the finished model.' },
  progressive: { title: 'Training examples', meaning: 'Each was scored before it was learned.' },
};

const report: EvaluationReport = JSON.parse(find('#contents').textContent ?? '');
const choice = find<HTMLSelectElement>('#set');

function tilesOf({ evaluation: { figures } }: ReportedExamples): Tile[] {
  const { examples, positives, averagePrecision, calibration } = figures;
  const share = positives === undefined ? '' : `${count(positives)} positive, or ${percent(positives / examples)}`;
  const tiles: Tile[] = [{ label: 'Examples', figure: count(examples), note: share }];
  for (const { figure, name, hint } of headlinesOf(report.loss))
    tiles.push({ label: name[0].toUpperCase() + name.slice(1), figure: precise(figures[figure]), note: hint });
  if (averagePrecision !== undefined)
    tiles.push({ label: 'Average precision', figure: precise(averagePrecision), note: 'Higher is better' });
  if (report.loss === 'logistic')
    tiles.push({ label: 'Calibration', figure: precise(calibration), note: 'Predicted ÷ observed; 1 is best' });
  return tiles;
}

function drawSet(set: ReportedExamples): void {
  const { title, meaning } = SETS[set.kind];
  const { figures, breakdown, curves, comparedCurves } = set.evaluation;
  const origin = set.files.length > 0 ? ` from ${set.files.join(', ')}` : '';
  fill(find('#standing'), `${title}${origin}. ${meaning}`);
  drawTiles(tilesOf(set));
  drawBaseline([[title, breakdown.baseline]], report.loss);
  drawTop(figures, breakdown.baseline, title);
  drawSegments(breakdown.segments, report.loss, title);
  drawCurves(curves, comparedCurves, title);
}

function draw(): void {
  const { strongest, isRankedByGain, loss, sets } = report;
  drawFeatures(strongest, isRankedByGain, strongest.length > 0 && featuresMeaning(loss, isRankedByGain));
  if (sets.length > 0) drawSet(sets[choice.selectedIndex]);
  else fill(find('#standing'), 'No example was scored before it was learned. Add --test to measure this model.');
  fitTables();
}

const written = new Date(report.writtenAt).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'short' });
const facts = [`${report.type} model, ${report.loss} loss`, `learned ${counted(report.examples, 'example')}`, written];
document.title = `${printable(report.name)} · Freshet evaluation`;
fill(find('#pipeline'), `Evaluation of ${report.name}`);
fill(find('#about'), facts.join(' · '));
choice.append(...report.sets.map(({ kind }) => element('option', '', SETS[kind].title)));
choice.hidden = report.sets.length < 2;
choice.addEventListener('change', draw);
// A canvas keeps the colours that it was drawn with.
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);
addEventListener('resize', fitTables);
draw();
