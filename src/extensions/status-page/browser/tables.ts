import { lossFigureOf } from '../../../learning/evaluation/loss-figure.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Loss } from '../../../records/spec.js';
import { lossName } from '../../../training/monitoring/panel.js';
import type { PageReport, TrainerReport } from '../report.js';
import { bar, type Content, code, element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { age, count, counted, dateTime, percent, precise, signed, size } from './format.js';
import { isRejectingNow, rejectedInAll } from './summary.js';

const FEATURES_SHOWN = 12;
const SHARD_TONES = { up: 'good', rebuilding: 'warn', missing: 'bad' };

function scoreName(loss: Loss): string {
  const { link, predicts } = traitsOf(loss);
  if (link !== 'identity') return link === 'logit' ? 'the log odds' : 'the log of the predicted value';
  if (predicts === 'classes') return 'the score of the class that it moves most';
  return predicts === 'margin' ? 'the score' : 'the predicted value';
}

function show(id: string, note: string | false | undefined, rows: Content, title?: string): void {
  showCard(id, note, title);
  fill(find(`#${id} .rows`), rows);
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

function strongestNote({ strongest, rankedAt, model, loss, health, now }: PageReport): string {
  if (!strongest) return 'The features are being ranked';
  if (strongest.length === 0)
    return model?.isRankedByGain
      ? 'The trees have no split'
      : 'No feature has a name yet. With model.names at 0, none is kept.';
  const meaning = model?.isRankedByGain
    ? 'Each one’s share of the gain of all splits'
    : `What each adds to ${scoreName(model?.loss ?? loss ?? 'logistic')}`;
  const whose = health.serving === 'snapshot' ? ', in the served snapshot' : '';
  const when = rankedAt ? `, as of ${age(rankedAt, now.time)} ago` : '';
  return meaning + whose + when;
}

function drawStrongest(report: PageReport): void {
  const { strongest = [], model } = report;
  const effects = strongest
    .slice(0, FEATURES_SHOWN)
    .map((feature): Effect => ({ ...feature, name: feature.name ?? `(key ${feature.key})` }));
  const rows = model?.isRankedByGain ? gainsTable(effects) : effectsTable('Effect', effects);
  show('strongest', (model !== undefined || effects.length > 0) && strongestNote(report), rows);
}

function drawShards({ shards, now }: PageReport): void {
  const keys = shards.reduce((sum, shard) => sum + (shard.keys ?? 0), 0);
  const rows = table(
    [
      ['Shard', 'brief', ({ index }) => String(index)],
      ['State', 'brief', ({ state }) => element('span', `pill ${SHARD_TONES[state]}`, state)],
      ['Keys', 'number', (shard) => count(shard.keys)],
      ['Memory', 'number', ({ bytes }) => size(bytes)],
      ['Examples', 'number', ({ examples }) => count(examples)],
      [
        'Checkpoint',
        'number',
        ({ checkpointTime }) => (checkpointTime ? `${age(checkpointTime, now.time)} ago` : 'none'),
      ],
    ],
    shards,
  );
  const caveat = shards.some(({ state }) => state === 'missing')
    ? '. A missing shard has the figures that it last gave'
    : '';
  show('shards', shards.length > 0 && `${counted(keys, 'key')} in all${caveat}`, rows);
}

function drawSlices({ trainer, loss }: PageReport): void {
  const { slices = [], sliceColumn } = trainer ?? {};
  const columns: TableColumn<TrainerReport['slices'][number]>[] = [
    ['Value', 'name', ({ value }) => code(value)],
    ['Examples', 'number', ({ examples }) => count(examples)],
  ];
  if (loss === 'squared') columns.push(['RMSE', 'number', ({ rmse }) => precise(rmse)]);
  else columns.push([`Mean ${lossName(loss)}`, 'number', (figures) => precise(lossFigureOf(figures))]);
  const { predicts } = traitsOf(loss ?? 'logistic');
  if (predicts === 'mean') columns.push(['Predicted ÷ observed', 'number', ({ calibration }) => precise(calibration)]);
  else if (predicts === 'quantile') columns.push(['Coverage', 'number', ({ coverage }) => precise(coverage)]);
  else columns.push(['Accuracy', 'number', ({ accuracy }) => precise(accuracy)]);
  const rows = table(columns, slices);
  show(
    'slices',
    slices.length > 0 && 'The column’s commonest values among this trainer’s latest examples',
    rows,
    `By ${sliceColumn}`,
  );
}

function drawRejected(report: PageReport): void {
  const { trainer } = report;
  const reasons = Object.entries(trainer?.rejected ?? {}).filter(([, records]) => records > 0);
  const rows = table(
    [
      ['Time', 'brief', ({ time }) => dateTime(time, report.now.time)],
      ['Reason', 'brief', ({ reason }) => element('span', 'pill warn', reason)],
      ['Record', 'prose', ({ place, message, excerpt }) => element('div', '', `${place}: ${message}`, code(excerpt))],
    ],
    trainer?.latestRejected.toReversed() ?? [],
  );
  const note =
    rejectedInAll(report) > 0 ? reasons.map(([reason, records]) => `${count(records)} ${reason}`).join(', ') : 'None';
  const waiting = isRejectingNow(report)
    ? '. The notice above describes the latest records, which may still be waiting'
    : '';
  show('rejected', trainer && `${note} skipped since this start${waiting}`, rows);
}

export function drawTables(report: PageReport): void {
  for (const draw of [drawStrongest, drawShards, drawSlices, drawRejected]) draw(report);
}
