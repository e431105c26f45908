import type { Explanation } from '../../serving/predictor.js';
import type { ModelReport, Report } from '../report.js';
import { call } from './api.js';
import { element, fill, find } from './dom.js';
import { percent, plain, signed } from './format.js';
import { effectsTable } from './tables.js';

const CONTRIBUTIONS_SHOWN = 6;
const COLUMNS_SUGGESTED = 50;

const record = find<HTMLTextAreaElement>('#record');
let model: ModelReport | undefined;
let isTouched = false;

/** A record to start from: for each column, its strongest value where the names tell one. */
function suggestion({ format, columns }: ModelReport, names: string[]): string {
  const strongestIn = (column: string): string | undefined =>
    column
      ? names.find((name) => name.startsWith(`${column}=`))?.slice(column.length + 1)
      : names.find((name) => !name.includes('='));
  const chosen = columns.slice(0, COLUMNS_SUGGESTED).map((column) => ({ ...column, value: strongestIn(column.name) }));
  const known = chosen.filter(({ value }) => value !== undefined);
  if (format === 'vw') return known.map(({ name, value }) => `|${name} ${value}`).join(' ');
  if (format === 'libffm') return known.map(({ name, value }) => `${name}:${value}:1`).join(' ');
  if (format === 'libsvm')
    return names
      .filter((name) => /^\d+$/.test(name))
      .slice(0, 5)
      .map((name) => `${name}:1`)
      .join(' ');
  const members = chosen.map(({ name, role, center, value }) => {
    const usual =
      role === 'number' ? Number(center.toPrecision(3)) : role === 'time' ? new Date().toISOString() : value;
    return `${JSON.stringify(name)}: ${JSON.stringify(usual ?? null)}`;
  });
  return `{${members.join(', ')}}`;
}

/** An object is sent as it was typed, since parsing it would round ids beyond 2^53. */
function bodyOf(text: string): string {
  if (!text.trimStart().startsWith('{')) return JSON.stringify({ instances: [text] });
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`This is not valid JSON: ${(error as Error).message}`);
  }
  return `{"instances": [${text}]}`;
}

async function predict(): Promise<void> {
  // An explanation holds its prediction, and the two come from the same weights even while those are learned.
  const { explanations, degraded } = await call<{ explanations: Explanation[]; degraded?: object }>(
    'v1/explain',
    bodyOf(record.value),
  );
  const [{ prediction, baseline, contributions, class: likeliest = '' }] = explanations;
  const isRate = model?.loss === 'logistic';
  const figure =
    typeof prediction === 'object'
      ? `${likeliest}: ${percent(prediction[likeliest])}`
      : (isRate ? percent : plain)(prediction);
  fill(
    find('#answer'),
    element('span', 'figure', figure),
    element(
      'span',
      'note',
      `${contributions.length} features${baseline ? ` on a baseline of ${signed(baseline)}` : ''}; the largest:`,
    ),
    degraded ? element('span', 'bad', ' A shard is missing, and its weights were taken as zero.') : '',
  );
  const effects = contributions
    .slice(0, CONTRIBUTIONS_SHOWN)
    .map(({ feature, contribution }): [string, number] => [feature, contribution]);
  fill(find('#try .rows'), effectsTable('Contribution', effects));
}

export function startForm(): void {
  const button = find<HTMLButtonElement>('#try button');
  const form = find<HTMLFormElement>('#try form');
  record.addEventListener('focus', () => {
    isTouched = true;
  });
  record.addEventListener('keydown', ({ key, ctrlKey, metaKey }) => {
    if (key === 'Enter' && (ctrlKey || metaKey)) form.requestSubmit();
  });
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    isTouched = button.disabled = true;
    await predict().catch((error: Error) => {
      fill(find('#answer'), element('span', 'bad', error.message));
      fill(find('#try .rows'));
    });
    button.disabled = false;
  });
}

export function drawForm(report: Report): void {
  model = report.model ?? model;
  find('#try').hidden = !model;
  if (model && !isTouched)
    record.value = suggestion(
      model,
      report.strongest.flatMap(({ name }) => name?.split(' × ') ?? []),
    );
}
