import type { PageReport } from '../report.js';
import { type Content, code, element, fill, find, showCard, table } from './dom.js';
import { drawBaseline, drawSegments, drawTop } from './evaluation.js';
import { age, count, counted, dateTime, size } from './format.js';
import { drawFeatures, featuresMeaning } from './strongest.js';
import { isRejectingNow, rejectedInAll } from './summary.js';

const FEATURES_SHOWN = 12;
const SHARD_TONES = { up: 'good', rebuilding: 'warn', missing: 'bad' };

function show(id: string, note: string | false | undefined, rows: Content): void {
  showCard(id, note);
  fill(find(`#${id} .rows`), rows);
}

function strongestNote({ strongest, rankedAt, model, loss, health, now }: PageReport): string {
  if (!strongest) return 'The features are being ranked';
  if (strongest.length === 0)
    return model?.isRankedByGain
      ? 'The trees have no split'
      : 'No feature has a name yet. With model.names at 0, none is kept.';
  const meaning = featuresMeaning(model?.loss ?? loss ?? 'logistic', model?.isRankedByGain ?? false);
  const whose = health.serving === 'snapshot' ? ', in the served snapshot' : '';
  const when = rankedAt ? `, as of ${age(rankedAt, now.time)} ago` : '';
  return meaning + whose + when;
}

function drawStrongest(report: PageReport): void {
  const { strongest = [], model } = report;
  const note = (model !== undefined || strongest.length > 0) && strongestNote(report);
  drawFeatures(strongest.slice(0, FEATURES_SHOWN), model?.isRankedByGain ?? false, note);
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

function drawEvaluation({ rolling, breakdown, heldOutBaseline, loss = 'logistic' }: PageReport): void {
  const latest = breakdown?.rolling;
  const all = breakdown?.cumulative.baseline;
  const isWindowAll = latest?.baseline?.examples === all?.examples;
  drawBaseline(
    [
      ['Latest examples', isWindowAll ? undefined : latest?.baseline],
      ['All examples', all],
      ['Held-out files', heldOutBaseline],
    ],
    loss,
  );
  drawTop(rolling, latest?.baseline, 'The latest examples');
  drawSegments(latest?.segments, loss, 'The latest examples');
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
  for (const draw of [drawStrongest, drawShards, drawEvaluation, drawRejected]) draw(report);
}
