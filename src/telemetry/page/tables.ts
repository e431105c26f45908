import type { Report } from '../report.js';
import { bar, type Content, code, element, fill, find, showCard, table } from './dom.js';
import { clock, count, duration, percent, precise, signed, size } from './format.js';
import { rejectedInAll } from './summary.js';

const FEATURES_SHOWN = 12;
const COLUMNS_SHOWN = 8;

function show(id: string, note: string | false | undefined, rows: Content, title?: string): void {
  showCard(id, note, title);
  fill(find(`#${id} .rows`), rows);
}

/** Features and what each adds to a score, the largest first. */
export function effectsTable(heading: string, effects: [name: string, effect: number][]): Content {
  const largest = Math.max(Number.MIN_VALUE, ...effects.map(([, effect]) => Math.abs(effect)));
  return table(
    [
      ['Feature', '', ([name]) => code(name)],
      ['', 'graphic', ([, effect]) => bar(effect / largest, true)],
      [heading, 'number', ([, effect]) => signed(effect)],
    ],
    effects,
  );
}

const gainsTable = (features: Report['strongest']): Content =>
  table(
    [
      ['Feature', '', ({ name, key }) => code(name ?? `(key ${key})`)],
      ['', 'graphic', ({ effect }) => bar(effect / features[0].effect, false)],
      ['Gain', 'number', ({ effect }) => percent(effect)],
    ],
    features,
  );

function drawStrongest({ strongest, model }: Report): void {
  const shown = strongest.slice(0, FEATURES_SHOWN);
  if (model?.type === 'gbdt') {
    show('strongest', shown.length > 0 && 'Each one’s share of the gain of all splits', gainsTable(shown));
    return;
  }
  const note =
    shown.length > 0
      ? `What each adds to the ${model?.loss === 'squared' ? 'predicted value' : model?.loss === 'logistic' ? 'log odds' : 'score'}`
      : 'No feature has a name yet. With model.names at 0, none is kept.';
  const effects = shown.map(({ name, key, effect }): [string, number] => [name ?? `(key ${key})`, effect]);
  show('strongest', (model || shown.length > 0) && note, effectsTable('Effect', effects));
}

function drawShards({ shards, now }: Report): void {
  const keys = shards.reduce((sum, shard) => sum + (shard.keys ?? 0), 0);
  const rows = table(
    [
      ['Shard', 'brief', ({ index }) => String(index)],
      [
        'State',
        'brief',
        ({ isMissing }) => (isMissing ? element('span', 'pill bad', 'missing') : element('span', 'pill good', 'up')),
      ],
      ['Keys', 'number', (shard) => count(shard.keys)],
      ['Memory', 'number', ({ bytes }) => size(bytes)],
      ['Examples', 'number', ({ examples }) => count(examples)],
      [
        'Checkpoint',
        'number',
        ({ checkpointTime }) => (checkpointTime ? `${duration((now.time - checkpointTime) / 1000)} ago` : 'none'),
      ],
    ],
    shards,
  );
  show('shards', shards.length > 0 && `${count(keys)} keys in all`, rows);
}

function drawMissing({ trainer }: Report): void {
  const { missing = [] } = trainer ?? {};
  const gaps = missing.filter(({ share }) => share > 0).sort((a, b) => b.share - a.share);
  const rows = table(
    [
      ['Column', '', ({ column }) => code(column)],
      ['', 'graphic', ({ share }) => bar(share, false)],
      ['Rows', 'number', ({ share }) => percent(share)],
    ],
    gaps.slice(0, COLUMNS_SHOWN),
  );
  show(
    'missing',
    missing.length > 0 &&
      `${gaps.length || 'None'} of ${missing.length} columns had gaps in a sample of the latest rows`,
    rows,
  );
}

function drawSlices({ trainer, loss }: Report): void {
  const { slices = [], sliceColumn } = trainer ?? {};
  const rows = table(
    [
      ['Value', '', ({ value }) => code(value)],
      ['Examples', 'number', ({ examples }) => count(examples)],
      loss === 'squared'
        ? ['RMSE', 'number', ({ rmse }) => precise(rmse)]
        : [
            loss === 'hinge' || loss === 'squaredHinge' ? 'Hinge loss' : 'Log loss',
            'number',
            ({ logloss, hinge }) => precise(logloss ?? hinge),
          ],
      ['Predicted ÷ observed', 'number', ({ calibration }) => precise(calibration)],
    ],
    slices,
  );
  show(
    'slices',
    slices.length > 0 && 'Its commonest values among this trainer’s latest examples',
    rows,
    `By ${sliceColumn}`,
  );
}

function drawRejected(report: Report): void {
  const { trainer } = report;
  const reasons = Object.entries(trainer?.rejected ?? {}).filter(([, records]) => records > 0);
  const rows = table(
    [
      ['Time', 'brief', ({ time }) => clock(time)],
      ['Reason', 'brief', ({ reason }) => element('span', 'pill warn', reason)],
      ['Record', 'prose', ({ place, message, excerpt }) => element('div', '', `${place}: ${message}`, code(excerpt))],
    ],
    trainer?.latestRejected.toReversed() ?? [],
  );
  const note =
    rejectedInAll(report) > 0 ? reasons.map(([reason, records]) => `${count(records)} ${reason}`).join(', ') : 'None';
  show('rejected', trainer && `${note} since the start`, rows);
}

export function drawTables(report: Report): void {
  for (const draw of [drawStrongest, drawShards, drawMissing, drawSlices, drawRejected]) draw(report);
}
