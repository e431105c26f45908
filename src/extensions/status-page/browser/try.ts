import type { Explanation, Prediction } from '../../../serving/predictor.js';
import type { ModelReport, PageReport } from '../report.js';
import { call } from './api.js';
import { bar, type Content, code, element, fill, find, table } from './dom.js';
import { counted, percent, plain, signed, timeOfDay } from './format.js';
import { effectsTable } from './strongest.js';
import { suggestion } from './suggestion.js';

const CONTRIBUTIONS_SHOWN = 6;

interface Answer {
  explanations: Explanation[];
  unknownFields?: string[];
  degraded?: object;
}

const record = find<HTMLTextAreaElement>('#record');
let model: ModelReport | undefined;
let isTouched = false;

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`This is not valid JSON: ${(error as Error).message}`);
  }
}

/** A record may itself have a column named `instances` or `candidates`, and then it is not a request body. */
function isRequestBody(object: Record<string, unknown>): boolean {
  const isColumn = (key: string): boolean => Boolean(model?.columns.some(({ name }) => name.split('.')[0] === key));
  return ['instances', 'candidates'].some((key) => Array.isArray(object[key]) && !isColumn(key));
}

/** JSON is sent as it was typed, since parsing it would round ids beyond 2^53. */
function bodyOf(text: string): string {
  if (/^\s*\[\s*[{"]/.test(text) && parse(text)) return `{"instances": ${text}}`;
  if (!text.trimStart().startsWith('{')) return JSON.stringify({ instances: [text] });
  return isRequestBody(parse(text) as Record<string, unknown>) ? text : `{"instances": [${text}]}`;
}

function figureOf({ prediction, class: likeliest = '' }: Explanation): string {
  if (typeof prediction === 'object') return `${likeliest}: ${percent(prediction[likeliest])}`;
  return model?.loss === 'logistic' ? percent(prediction) : plain(prediction);
}

function classesTable(prediction: Prediction): Content {
  if (typeof prediction !== 'object') return '';
  return table(
    [
      ['Class', '', ([name]) => code(name)],
      ['', 'graphic', ([, probability]) => bar(probability, false)],
      ['Probability', 'number', ([, probability]) => percent(probability)],
    ],
    Object.entries(prediction).sort(([, a], [, b]) => b - a),
  );
}

function recordsTable(explanations: Explanation[]): Content {
  if (explanations.length < 2) return '';
  return table(
    [
      ['Record', '', ([index]) => String(index)],
      ['Prediction', 'outcome', ([, explanation]) => figureOf(explanation)],
    ],
    [...explanations.entries()],
  );
}

function historyTable({ history }: Explanation): Content {
  if (!history) return '';
  return table(
    [
      ['History', '', ([name]) => code(name)],
      ['Value', 'number', ([, value]) => (typeof value === 'number' ? plain(value) : (value ?? 'missing'))],
    ],
    Object.entries(history),
  );
}

function warningsOf({ unknownFields = [], degraded }: Answer): Content[] {
  const warnings: Content[] = [];
  if (unknownFields.length > 0) {
    const names = unknownFields.map((name) => JSON.stringify(name)).join(', ');
    const verb = unknownFields.length === 1 ? 'adds' : 'add';
    warnings.push(
      element('span', 'caveat warn', `The model does not know ${names}, which ${verb} nothing to the score.`),
    );
  }
  if (degraded) warnings.push(element('span', 'caveat bad', 'A shard is missing, and its weights were taken as zero.'));
  return warnings;
}

function showAnswer(answer: Answer): void {
  const { explanations } = answer;
  const [first] = explanations;
  const { prediction, baseline, contributions, class: likeliest } = first;
  const which = explanations.length > 1 ? `for the first of ${explanations.length} records, ` : '';
  const start = baseline ? ` on a baseline of ${signed(baseline)}` : '';
  fill(
    find('#answer'),
    element('span', 'figure', figureOf(first)),
    element(
      'span',
      'note',
      `${which}at ${timeOfDay(Date.now())}, from ${counted(contributions.length, 'feature')}${start}`,
    ),
    ...warningsOf(answer),
  );
  const effects = contributions
    .slice(0, CONTRIBUTIONS_SHOWN)
    .map(({ feature, contribution }) => ({ name: feature, effect: contribution, class: likeliest }));
  fill(
    find('#try .rows'),
    recordsTable(explanations),
    classesTable(prediction),
    effectsTable('Contribution', effects),
    historyTable(first),
  );
}

async function predict(): Promise<void> {
  try {
    // An explanation includes its prediction, so both come from the same weights even during learning.
    const answer = await call<Answer>('v1/explain', bodyOf(record.value));
    if (answer.explanations.length === 0) throw new Error('The request has no record in it.');
    showAnswer(answer);
  } catch (error) {
    fill(find('#answer'), element('span', 'bad', (error as Error).message));
    fill(find('#try .rows'));
  }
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
    if (button.ariaDisabled) return;
    isTouched = true;
    // The `disabled` attribute would take the focus away from the button.
    button.ariaDisabled = 'true';
    await predict();
    button.ariaDisabled = null;
  });
}

export function drawForm(report: PageReport): void {
  model = report.model ?? model;
  find('#try').hidden = !model;
  if (!model || isTouched) return;
  const strongest = (report.strongest ?? []).flatMap(({ name }) => name?.split(' × ') ?? []);
  record.value = suggestion(model, [...strongest, ...model.sampleFeatures]);
}
