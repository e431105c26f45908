import { traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { lossName, type Panel, type PanelCard, type PanelText } from '../../training/monitoring/panel.js';
import type { GuardStatus, ShadowFigures } from './metrics.js';

const CAUTION =
  'A model that has learned corrupt data fits it well, so a low loss does not show that a release is safe. ' +
  'While the snapshot does far worse than usual, the data is not what it was.';

const ageOf = (time: string): PanelText => ({ format: 'age', value: Date.parse(time) });
const counted = (value: number | undefined, noun: string): PanelText => ({ format: 'count', value, noun });

function describeState({ hold, snapshot, breach }: GuardStatus): PanelText {
  if (hold) return ['for ', ageOf(hold.since), '; '];
  if (snapshot) return ['snapshot ', ageOf(snapshot.time), ' old; '];
  return breach ? 'a bound is broken; ' : '';
}

function describeScope({ comparison }: GuardStatus): PanelText {
  if (!comparison) return 'They are compared on the next examples that are learned';
  const time: PanelText = { format: 'time', value: Date.parse(comparison.time) };
  return ['Both on the same ', counted(comparison.examples, 'recent example'), ', up to ', time];
}

/** Compares the served snapshot with the live model, so that an operator can decide whether to release the hold. */
function holdCard(status: GuardStatus, loss: Loss | undefined): PanelCard {
  const { snapshot, comparison, usualLoss, usualMeanLabel, breach } = status;
  const hasMeans = loss !== undefined && traitsOf(loss).predicts === 'mean';
  const format = loss === 'logistic' ? 'percent' : 'precise';
  const row = (name: PanelText, figures: Partial<ShadowFigures> = {}): PanelText[] => {
    const means = hasMeans ? [figures.meanPrediction, figures.meanLabel] : [];
    return [name, { format: 'precise', value: figures.loss }, ...means.map((value): PanelText => ({ format, value }))];
  };
  const rows = [
    row(['Served: the snapshot of ', counted(snapshot?.examples, 'example')], comparison?.served),
    row('Live: what a release would serve', comparison?.live),
  ];
  if (usualLoss !== undefined) rows.push(row('Usual, before the hold', { loss: usualLoss, meanLabel: usualMeanLabel }));
  const latest = breach ? `In the latest examples, ${breach}.` : 'The live model’s latest figures break no bound.';
  return {
    id: 'hold',
    title: 'Served and live model',
    note: describeScope(status),
    headings: ['Model', `Mean ${lossName(loss)}`, ...(hasMeans ? ['Mean prediction', 'Mean label'] : [])],
    rows,
    conclusion: `${latest} ${CAUTION}`,
  };
}

export function guardPanel(status: GuardStatus, loss: Loss | undefined): Panel {
  const figure = status.state[0].toUpperCase() + status.state.slice(1);
  const note = [describeState(status), counted(status.drifts, 'drift')];
  return { tiles: [{ about: 'model', label: 'Guard', figure, note }], card: status.hold && holdCard(status, loss) };
}
