import type { PanelCard, PanelText, PanelTile } from '../../../training/monitoring/panel.js';
import type { PageReport } from '../report.js';
import { element, fill, find, showCard, type TableColumn, table } from './dom.js';
import { age, compact, count, counted, dateTime, duration, percent, precise } from './format.js';

/* Draws the tiles and cards that extensions supply. */

const FORMATS = { count, compact, precise, percent, duration };

function formatText(text: PanelText, now: number): string {
  if (typeof text === 'string') return text;
  if (Array.isArray(text)) return text.map((part) => formatText(part, now)).join('');
  const { format, value, noun } = text;
  if (format === 'age') return value === undefined ? count(value) : age(value, now);
  if (format === 'time') return value === undefined ? count(value) : dateTime(value, now);
  return noun ? counted(value, noun) : FORMATS[format](value);
}

export function panelTiles(
  { trainer, now }: PageReport,
  about: PanelTile['about'],
): Record<'label' | 'figure' | 'note', string>[] {
  return (trainer?.panels ?? [])
    .flatMap(({ tiles }) => tiles.filter((tile) => tile.about === about))
    .map(({ label, figure, note }) => ({
      label,
      figure: formatText(figure, now.time),
      note: formatText(note, now.time),
    }));
}

function drawCard({ id, title, note, headings, rows, conclusion }: PanelCard, place: string, now: number): void {
  if (!document.getElementById(id)) {
    const card = element('section', 'card', element('h2', ''), element('p', 'note'), element('div', 'rows'));
    card.id = id;
    find(place).append(card);
  }
  const columns = headings.map(
    (heading, index): TableColumn<PanelText[]> => [
      heading,
      index === 0 ? 'name' : 'number',
      (row) => formatText(row[index], now),
    ],
  );
  showCard(id, formatText(note, now), title);
  fill(find(`#${id} .rows`), table(columns, rows), element('p', 'verdict', formatText(conclusion, now)));
}

function drawCards(cards: PanelCard[], place: string, now: number): void {
  for (const shown of document.querySelectorAll(`${place} .card`)) {
    if (!cards.some(({ id }) => id === shown.id)) shown.remove();
  }
  for (const card of cards) drawCard(card, place, now);
}

export function drawPanelCards({ trainer, details, now }: PageReport): void {
  drawCards(trainer?.panels.flatMap(({ card }) => card ?? []) ?? [], '#cards', now.time);
  drawCards(details, '#details', now.time);
}
