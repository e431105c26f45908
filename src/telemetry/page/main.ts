import type { Moment, Report } from '../report.js';
import { call } from './api.js';
import { drawCharts } from './charts.js';
import { find } from './dom.js';
import { clock } from './format.js';
import { drawModels } from './models.js';
import { drawSummary, showState } from './summary.js';
import { drawTables } from './tables.js';
import { drawForm, startForm } from './try.js';

const REFRESH_MS = 1000;
const SPAN_MS: Record<string, number> = { second: 900_000, minute: 86_400_000 };

const range = find<HTMLSelectElement>('#step');
let shown: { report: Report; history: Moment[]; step: string } | undefined;

async function refresh(): Promise<void> {
  const step = range.value;
  const kept = shown?.step === step ? shown.history : [];
  const report = await call<Report>(`page/report?step=${step}&after=${kept.at(-1)?.time ?? 0}`);
  const since = Math.max(report.startedAt, report.now.time - SPAN_MS[step]);
  const history = [...kept, ...report.history].filter(({ time }) => time >= since);
  shown = { report, history, step };
  document.body.classList.remove('stale');
  drawSummary(report);
  drawModels(report);
  drawTables(report);
  drawForm(report);
  drawCharts(report, history);
}

function showFailure({ message }: Error): void {
  document.body.classList.add('stale');
  const age = shown ? ` These figures are from ${clock(shown.report.now.time)}.` : '';
  showState('Disconnected', 'bad', `${message}${age} The page keeps trying.`);
}

startForm();
for (;;) {
  if (!document.hidden) await refresh().catch(showFailure);
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
