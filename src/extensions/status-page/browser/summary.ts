import { printable } from '../../../base/printable.js';
import type { Report } from '../report.js';
import { HEADLINES } from './charts.js';
import { element, fill, find } from './dom.js';
import { age, compact, count, counted, duration, moment, percent, precise } from './format.js';
import { panelTiles } from './panels.js';

interface Tile {
  label: string;
  figure: string;
  note: string;
  /** Set for a figure of the latest examples, which is greyed once none come. */
  isRolling?: boolean;
}

export const rejectedInAll = ({ trainer }: Report): number =>
  Object.values(trainer?.rejected ?? {}).reduce((sum, records) => sum + records, 0);

/** Records at which learning stops are not used up, and so are in no count but that of the notice. */
export const isRejectingNow = ({ health }: Report): boolean =>
  health.problems.some(({ code }) => code === 'records_rejected');

/** What a rolling figure is of: `usual`, unless it is old or is not of the model that callers get. */
function scopeOf({ rolling, health, shards, isStale, now }: Report, usual: string): string {
  if (!rolling) return 'no examples yet';
  const hasStandIn = shards.length > 0 && (health.serving === 'snapshot' || health.serving === 'file');
  const notes = [hasStandIn && 'live model, not served'];
  if (isStale && health.lastExampleAt) notes.push(`as of ${moment(Date.parse(health.lastExampleAt), now.time)}`);
  else if (isStale) notes.push('from before this start');
  return notes.filter(Boolean).join('; ') || usual;
}

/** There are none until the loss is known, since it decides which figures there are. */
function qualityTiles(report: Report): Tile[] {
  const { loss, rolling, now } = report;
  if (!loss) return [];
  const tiles = HEADLINES[loss].map(({ figure, name }): Tile => {
    const heldOut = now.heldOut?.[figure];
    const scope = scopeOf(report, heldOut === undefined ? `last ${counted(rolling?.examples, 'example')}` : '');
    const note = [scope, heldOut !== undefined && `${precise(heldOut)} held out`].filter(Boolean).join('; ');
    return { label: `Rolling ${name}`, figure: precise(rolling?.[figure]), note, isRolling: true };
  });
  if (loss !== 'logistic') return tiles;
  const note = scopeOf(report, 'predicted ÷ observed');
  return [...tiles, { label: 'Calibration', figure: precise(rolling?.calibration), note, isRolling: true }];
}

function lagTile({ trainer, now: { lagRecords, lagSeconds } }: Report): Tile {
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

/** The count starts anew with the process, while the rolling figures beside it do not. */
function rejectedTile(report: Report): Tile {
  const rejected = rejectedInAll(report);
  const share = rejected > 0 ? percent(rejected / (rejected + (report.trainer?.examples ?? 0))) : 'none';
  if (isRejectingNow(report)) return { label: 'Rejected', figure: 'Nearly all', note: 'of the latest records' };
  return { label: 'Rejected', figure: count(rejected), note: `${share} since this start` };
}

function trainerTiles(report: Report, trainer: NonNullable<Report['trainer']>): Tile[] {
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

/** A model that cannot answer just now has still learned what its shards last said. */
function examplesTile({ model, shards }: Report): Tile {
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

function serverTiles(report: Report): Tile[] {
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

function tilesOf(report: Report): Tile[] {
  const { trainer, shards } = report;
  const quality = trainer || shards.length > 0 ? qualityTiles(report) : [];
  return [...quality, ...(trainer ? trainerTiles(report, trainer) : serverTiles(report))];
}

/** The header and the row of figures. */
export function drawSummary(report: Report): void {
  const { pipeline, model, trainer, file, now, startedAt } = report;
  document.title = `${printable(pipeline)} · Freshet`;
  fill(find('#pipeline'), pipeline);
  const facts = [
    report.contest && `champion ${report.contest.models.find(({ champion }) => champion)?.name}`,
    model && `${model.type} model, ${model.loss} loss`,
    trainer ? file?.path && `serves ${file.path}` : `serves ${file?.path ?? 'from live shards'}, and does not learn`,
    `up ${age(startedAt, now.time)}`,
  ];
  fill(find('#about'), facts.filter(Boolean).join(' · '));
  const draw = ({ label, figure, note, isRolling }: Tile): HTMLElement =>
    element(
      'div',
      isRolling ? 'tile rolling' : 'tile',
      element('dt', 'note', label),
      element('dd', 'figure', figure),
      element('dd', 'note', note),
    );
  fill(find('#tiles'), ...tilesOf(report).map(draw));
}
