import type { ChartPoint, PageReport } from '../report.js';
import { call } from './api.js';
import { drawCharts } from './charts.js';
import { find, fitTables } from './dom.js';
import { drawDisconnection, drawHealth } from './health.js';
import { drawModels } from './models.js';
import { drawPanelCards } from './panels.js';
import { drawSummary } from './summary.js';
import { drawTables } from './tables.js';
import { drawForm, startForm } from './try.js';

const REFRESH_MS = 1000;
const SPAN_MS: Record<string, number> = { second: 900_000, minute: 86_400_000 };

const range = find<HTMLSelectElement>('#step');
let shown: { report: PageReport; history: ChartPoint[]; step: string } | undefined;

async function refresh(): Promise<void> {
  const step = range.value;
  const kept = shown?.step === step ? shown.history : [];
  const report = await call<PageReport>(`page/report?step=${step}&after=${kept.at(-1)?.time ?? 0}`);
  const since = Math.max(report.startedAt, report.now.time - SPAN_MS[step]);
  const history = [...kept, ...report.history].filter(({ time }) => time >= since);
  shown = { report, history, step };
  drawHealth(report);
  drawSummary(report);
  drawPanelCards(report);
  drawModels(report);
  drawTables(report);
  drawForm(report);
  drawCharts(report, history);
  fitTables();
}

startForm();
addEventListener('resize', fitTables);
for (;;) {
  if (!document.hidden)
    await refresh().catch(({ message }: Error) => drawDisconnection(message, shown?.report.now.time));
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
