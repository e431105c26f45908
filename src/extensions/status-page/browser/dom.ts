import { printable } from '../../../base/printable.js';

/* Users' text reaches the page only through these functions, as text nodes with control characters escaped. */

export type Content = Node | string;

export const find = <Found extends HTMLElement = HTMLElement>(selector: string): Found =>
  document.querySelector(selector) as Found;

const shown = (content: Content): Content => (typeof content === 'string' ? printable(content) : content);

export function element(tag: string, className: string, ...children: Content[]): HTMLElement {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map(shown));
  return made;
}

export const code = (text: string): HTMLElement => element('code', '', text);

/** Replaces an element's content only if it has changed, so that a text selection survives a refresh. */
export function fill(parent: HTMLElement, ...children: Content[]): void {
  const next = parent.cloneNode() as HTMLElement;
  next.append(...children.map(shown));
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

export type TableColumn<Row> = [heading: string, className: string, cell: (row: Row) => Content];

export function table<Row>(columns: TableColumn<Row>[], rows: Row[]): Content {
  if (rows.length === 0) return '';
  const cellOf = ([heading, className, content]: TableColumn<Row>, row: Row): HTMLElement => {
    const cell = element('td', className, content(row));
    // Where a table is too wide for its card, each cell shows its own heading.
    if (heading) cell.dataset.heading = heading;
    return cell;
  };
  const line = (row: Row): HTMLElement => element('tr', '', ...columns.map((column) => cellOf(column, row)));
  const headings = element('tr', '', ...columns.map(([heading, className]) => element('th', className, heading)));
  return element('table', '', element('thead', '', headings), element('tbody', '', ...rows.map(line)));
}

/** Stacks each table that would otherwise have columns out of sight. */
export function fitTables(): void {
  for (const rows of document.querySelectorAll('.rows')) {
    rows.classList.remove('stacked');
    rows.classList.toggle('stacked', rows.scrollWidth > rows.clientWidth);
  }
}

/** Returns a bar for a share from 0 to 1, or a bar from the middle for a signed share from -1 to 1. */
export function bar(share: number, isSigned: boolean): HTMLElement {
  const made = element('div', share < 0 ? 'bar down' : 'bar');
  made.style.width = `${Math.abs(share) * (isSigned ? 50 : 100)}%`;
  made.style.left = isSigned ? `${50 + 50 * Math.min(0, share)}%` : '0';
  return element('div', 'track', made);
}

/** Shows a card with this note, or hides it if there is none. */
export function showCard(id: string, note: string | false | undefined, title?: string): void {
  find(`#${id}`).hidden = typeof note !== 'string';
  fill(find(`#${id} .note`), note || '');
  if (title) fill(find(`#${id} h2`), title);
}
