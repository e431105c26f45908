import { printable } from '../../../base/printable.js';
import type { PageReport } from '../report.js';
import { headlinesOf } from './charts.js';
import { element, fill, find } from './dom.js';
import { age, compact, count, counted, dateTime, duration, percent, precise } from './format.js';
import { panelTiles } from './panels.js';

export interface Tile {
  label: string;
  figure: string;
  note: string;
  /** Set for a figure over the latest examples, which turns grey when no more arrive. */
  isRolling?: boolean;
}

export const rejectedInAll = ({ trainer }: PageReport): number =>
  Object.values(trainer?.rejected ?? {}).reduce((sum, records) => sum + records, 0);

/** Records that stop learning are not consumed, so only the notice counts them. */
export const isRejectingNow = ({ health }: PageReport): boolean =>
  health.problems.some(({ code }) => code === 'records_rejected');

/** Describes a rolling figure. Returns `usual`, unless the figure is old or is not of the served model. */
function scopeOf({ rolling, health, shards, isStale, now }: PageReport, usual: string): string {
  if (!rolling) return 'no examples yet';
  const hasStandIn = shards.length > 0 && (health.serving === 'snapshot' || health.serving === 'file');
  const notes = [hasStandIn && 'live model, not served'];
  if (isStale && health.lastExampleAt) notes.push(`as of ${dateTime(Date.parse(health.lastExampleAt), now.time)}`);
  else if (isStale) notes.push('from before this start');
  return notes.filter(Boolean).join('; ') || usual;
}

/** The loss decides which figures exist, so there are no tiles until it is known. */
function qualityTiles(report: PageReport): Tile[] {
  const { loss, rolling, now } = report;
  if (!loss) return [];
  const tiles = headlinesOf(loss).map(({ figure, name }): Tile => {
    const heldOut = now.heldOut?.[figure];
    const scope = scopeOf(report, heldOut === undefined ? `last ${counted(rolling?.examples, 'example')}` : '');
    const note = [scope, heldOut !== undefined && `${precise(heldOut)} held out`].filter(Boolean).join('; ');
    return { label: `Rolling ${name}`, figure: precise(rolling?.[figure]), note, isRolling: true };
  });
  if (loss !== 'logistic') return tiles;
  const note = scopeOf(report, 'predicted ÷ observed');
  return [...tiles, { label: 'Calibration', figure: precise(rolling?.calibration), note, isRolling: true }];
}

function lagTile({ trainer, now: { lagRecords, lagSeconds } }: PageReport): Tile {
  const label = 'Lag';
  if (!trainer?.readsTopic)
    return {
      label,
      figure: duration(lagSeconds),
      note: lagSeconds === undefined ? 'none reported' : 'the age of events',
    };
  if (lagRecords === undefined) return { label, figure: compact(undefined), note: 'not known' };
  const events = lagSeconds === undefined ? '' : `; events ${duration(lagSeconds)} old`;
  return { label, figure: compact(lagRecords), note: `${lagRecords === 1 ? 'record' : 'records'}${events}` };
}

/** This count restarts with the process, unlike the rolling figures beside it. */
function rejectedTile(report: PageReport): Tile {
  const rejected = rejectedInAll(report);
  const share = rejected > 0 ? percent(rejected / (rejected + (report.trainer?.examples ?? 0))) : 'none';
  if (isRejectingNow(report)) return { label: 'Rejected', figure: 'Nearly all', note: 'of the latest records' };
  return { label: 'Rejected', figure: count(rejected), note: `${share} since this start` };
}

function trainerTiles(report: PageReport, trainer: NonNullable<PageReport['trainer']>): Tile[] {
  const solverTiles = (trainer.solver ?? []).map(
    ([name, figure]): Tile => ({ label: name[0].toUpperCase() + name.slice(1), figure, note: 'of the latest fit' }),
  );
  return [
    {
      label: 'Examples a second',
      figure: count(report.now.examplesPerSecond),
      note: `${count(trainer.examples)} since the start`,
    },
    lagTile(report),
    ...panelTiles(report, 'source'),
    rejectedTile(report),
    ...panelTiles(report, 'model'),
    ...solverTiles,
  ];
}

/** While the model cannot be served, the count comes from the shards' last statuses. */
function examplesTile({ model, shards }: PageReport): Tile {
  const label = 'Examples in the model';
  if (model) return { label, figure: compact(model.examples), note: `version ${model.version}` };
  const learned = Math.max(0, ...shards.map(({ examples = 0 }) => examples));
  if (learned > 0) return { label, figure: compact(learned), note: 'it cannot answer just now' };
  return {
    label,
    figure: compact(undefined),
    note: shards.some(({ state }) => state === 'missing') ? 'not known' : 'none yet',
  };
}

function serverTiles(report: PageReport): Tile[] {
  const { file, now, predictions } = report;
  const note = `${count(predictions)} since the start`;
  const tiles = [
    { label: 'Predictions a second', figure: count(now.predictionsPerSecond), note },
    examplesTile(report),
  ];
  if (file?.writtenAt)
    tiles.push({
      label: 'Age of the model',
      figure: age(file.writtenAt, now.time),
      note: 'since its file was written',
    });
  return tiles;
}

function tilesOf(report: PageReport): Tile[] {
  const { trainer, shards } = report;
  const quality = trainer || shards.length > 0 ? qualityTiles(report) : [];
  return [...quality, ...(trainer ? trainerTiles(report, trainer) : serverTiles(report))];
}

/** Draws the header and the row of tiles. */
export function drawSummary(report: PageReport): void {
  const { pipeline, model, trainer, file, now, startedAt } = report;
  document.title = `${printable(pipeline)} · Freshet`;
  fill(find('#pipeline'), pipeline);
  const champion = report.comparison?.models.find((one) => one.champion);
  const facts = [
    champion && `champion ${champion.name}`,
    model && `${model.type} model, ${model.loss} loss`,
    trainer ? file?.path && `serves ${file.path}` : `serves ${file?.path ?? 'from live shards'}, and does not learn`,
    `up ${age(startedAt, now.time)}`,
  ];
  fill(find('#about'), facts.filter(Boolean).join(' · '));
  drawTiles(tilesOf(report));
}

export function drawTiles(tiles: Tile[]): void {
  const draw = ({ label, figure, note, isRolling }: Tile): HTMLElement =>
    element(
      'div',
      isRolling ? 'tile rolling' : 'tile',
      element('dt', 'note', label),
      element('dd', 'figure', figure),
      element('dd', 'note', note),
    );
  fill(find('#tiles'), ...tiles.map(draw));
}
