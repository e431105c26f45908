import type { Report } from '../report.js';
import { HEADLINES } from './charts.js';
import { element, fill, find } from './dom.js';
import { compact, count, duration, percent, precise } from './format.js';
import { guardNotice, guardTiles } from './guard.js';

type Tone = 'good' | 'warn' | 'bad';
export type Tile = [label: string, figure: string, note: string];

export const rejectedInAll = ({ trainer }: Report): number =>
  Object.values(trainer?.rejected ?? {}).reduce((sum, records) => sum + records, 0);

export function showState(state: string, tone: Tone, notice = ''): void {
  find('#state').className = `pill ${tone}`;
  fill(find('#state'), state);
  find('#notice').hidden = notice === '';
  fill(find('#notice'), notice);
}

function stateOf({ shards, file, trainer, model, health, now }: Report): Parameters<typeof showState> {
  const missing = shards.filter(({ isMissing }) => isMissing).map(({ index }) => index);
  if (missing.length > 0)
    return ['Shard missing', 'bad', `Shard ${missing.join(', ')} cannot be used. The log says why.`];
  const held = guardNotice(trainer?.guard);
  if (held) return [trainer?.isPaused ? 'Held and paused' : 'Held', 'bad', held];
  if (trainer?.isPaused)
    return ['Paused', 'warn', 'Learning is paused, and serving goes on. "freshet resume" ends that.'];
  if (trainer && !health.ready)
    return ['Waiting', 'warn', 'Learning waits for a shard or the broker. The log says which.'];
  if (file?.problem) return [model ? 'Serving an older copy' : 'No model yet', 'warn', file.problem];
  if (!model && !trainer) return ['No model yet', 'warn', 'Predictions start once a trainer has learned something.'];
  if (!model && !trainer?.examples)
    return [
      'Waiting for data',
      'warn',
      'No example has been learned yet. Figures and charts appear here once some are.',
    ];
  if (!trainer) return ['Serving', 'good'];
  return now.examplesPerSecond || (trainer.solver && !model) ? ['Learning', 'good'] : ['Idle', 'warn'];
}

function qualityTiles({ loss, rolling, now }: Report): Tile[] {
  const tiles = HEADLINES[loss ?? 'logistic'].map(({ figure, name }): Tile => {
    const heldOut = now.heldOut?.[figure];
    const note =
      heldOut !== undefined
        ? `${precise(heldOut)} held out`
        : rolling
          ? `last ${count(rolling.examples)} examples`
          : 'no examples yet';
    return [`Rolling ${name}`, precise(rolling?.[figure]), note];
  });
  if (loss && loss !== 'logistic') return tiles;
  const rate = rolling === undefined ? 'no examples yet' : 'predicted ÷ observed';
  return [...tiles, ['Calibration', precise(rolling?.calibration), rate]];
}

function lagTile({ now: { lagRecords, lagSeconds } }: Report): Tile {
  if (lagRecords !== undefined)
    return [
      'Lag',
      compact(lagRecords),
      lagSeconds === undefined ? 'records' : `records; events ${duration(lagSeconds)} old`,
    ];
  return ['Lag', duration(lagSeconds), lagSeconds === undefined ? 'none reported' : 'the age of events'];
}

function waitingTiles({ trainer }: Report): Tile[] {
  if (!trainer?.waiting) return [];
  const { examples, silentSeconds } = trainer.waiting;
  const note = silentSeconds < 10 ? 'for their outcomes' : `for outcomes, silent for ${duration(silentSeconds)}`;
  return [['Waiting', compact(examples), note]];
}

function tilesOf(report: Report): Tile[] {
  const { trainer, file, model, now, shards } = report;
  const tiles = trainer || shards.length > 0 ? qualityTiles(report) : [];
  if (trainer) {
    const rejected = rejectedInAll(report);
    const share = rejected > 0 ? `${percent(rejected / (rejected + trainer.examples))} of records` : 'no bad records';
    return [
      ...tiles,
      ['Examples a second', count(now.examplesPerSecond), `${count(trainer.examples)} since the start`],
      lagTile(report),
      ...waitingTiles(report),
      ['Rejected', count(rejected), share],
      ...guardTiles(trainer.guard, now.time),
      ...(trainer.solver ?? []).map(
        ([name, text]): Tile => [name[0].toUpperCase() + name.slice(1), text, 'of the latest fit'],
      ),
    ];
  }
  tiles.push(['Predictions a second', count(now.predictionsPerSecond), `${count(report.predictions)} since the start`]);
  tiles.push(['Examples in the model', compact(model?.examples), model ? `version ${model.version}` : 'none yet']);
  if (file)
    tiles.push([
      'Age of the model',
      duration(file.writtenAt && (now.time - file.writtenAt) / 1000),
      'since its file was written',
    ]);
  return tiles;
}

/** The header and the row of figures. */
export function drawSummary(report: Report): void {
  const { pipeline, model, trainer, file, now, startedAt } = report;
  document.title = `${pipeline} · Freshet`;
  fill(find('#pipeline'), pipeline);
  const facts = [
    report.contest && `champion ${report.contest.models.find(({ champion }) => champion)?.name}`,
    model && `${model.type} model, ${model.loss} loss`,
    !trainer && `serves from ${file ? 'a file' : 'live shards'}, and does not learn`,
    `up ${duration(Math.max(1, Math.round((now.time - startedAt) / 1000)))}`,
  ];
  fill(find('#about'), facts.filter(Boolean).join(' · '));
  showState(...stateOf(report));
  const tile = ([label, figure, note]: Tile): HTMLElement =>
    element('div', 'tile', element('dt', 'note', label), element('dd', 'figure', figure), element('dd', 'note', note));
  fill(find('#tiles'), ...tilesOf(report).map(tile));
}
