import type { TrialFigures } from '../../guard/metrics.js';
import type { Report } from '../report.js';
import { element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { age, counted, lossName, moment, percent, precise } from './format.js';
import type { Tile } from './summary.js';

export function guardTiles({ trainer, now }: Report): Tile[] {
  if (!trainer?.guard) return [];
  const { state, snapshot, breach, drifts, hold } = trainer.guard;
  const standing = snapshot
    ? `snapshot ${age(Date.parse(snapshot.time), now.time)} old`
    : breach && 'a bound is broken';
  const notes = [hold ? `for ${age(Date.parse(hold.since), now.time)}` : standing, counted(drifts, 'drift')];
  return [{ label: 'Guard', figure: state[0].toUpperCase() + state.slice(1), note: notes.filter(Boolean).join('; ') }];
}

interface Row {
  name: string;
  figures: Partial<TrialFigures>;
}

/** During a hold: the model that callers get and the one that a release would give them, on the same examples. */
export function drawHold({ trainer, loss, now }: Report): void {
  const { hold, snapshot, comparison, usualLoss, usualMeanLabel, breach } = trainer?.guard ?? {};
  const scope = comparison
    ? `Both on the same ${counted(comparison.examples, 'recent example')}, up to ${moment(Date.parse(comparison.time), now.time)}`
    : 'They are compared on the next examples that are learned';
  showCard('hold', hold && scope);
  if (!hold) return;
  const rows: Row[] = [
    { name: `Served: the snapshot of ${counted(snapshot?.examples, 'example')}`, figures: comparison?.served ?? {} },
    { name: 'Live: what a release would serve', figures: comparison?.live ?? {} },
  ];
  if (usualLoss !== undefined)
    rows.push({ name: 'Usual, before the hold', figures: { loss: usualLoss, meanLabel: usualMeanLabel } });
  const columns: TableColumn<Row>[] = [
    ['Model', 'name', ({ name }) => name],
    [`Mean ${lossName(loss)}`, 'number', ({ figures }) => precise(figures.loss)],
  ];
  if (loss === 'logistic' || loss === 'squared') {
    const format = loss === 'logistic' ? percent : precise;
    columns.push(
      ['Mean prediction', 'number', ({ figures }) => format(figures.meanPrediction)],
      ['Mean label', 'number', ({ figures }) => format(figures.meanLabel)],
    );
  }
  const latest = breach ? `In the latest examples, ${breach}.` : 'The live model’s latest figures break no bound.';
  const caution =
    'A model that has learned a broken feed fits it well, so a low loss does not show that a release is safe. ' +
    'While the snapshot does far worse than usual, the data is not what it was.';
  fill(find('#hold .rows'), table(columns, rows), element('p', 'verdict', `${latest} ${caution}`));
}
