import { traitsOf } from '../../../records/loss-table.js';
import type { Loss } from '../../../records/spec.js';
import type { ChartPoint, PageReport } from '../report.js';
import { drawCurves } from './curves.js';
import { showCard } from './dom.js';
import { compact, duration, plain } from './format.js';
import { type Axis, plot, type Series } from './plot.js';

const SHORTEST_SPAN_MS = 10_000;

const AUC = { figure: 'auc', name: 'AUC', hint: 'Higher is better; 0.5 is chance' } as const;
const LOG_LOSS = { figure: 'logloss', name: 'log loss', hint: 'Lower is better' } as const;
const ACCURACY = { figure: 'accuracy', name: 'accuracy', hint: 'Higher is better' } as const;
const CALIBRATION = {
  figure: 'calibration',
  name: 'calibration',
  hint: 'Mean prediction over mean label; 1 is best',
} as const;

const HEADLINES = {
  logloss: [AUC, LOG_LOSS],
  classes: [ACCURACY, LOG_LOSS],
  hinge: [AUC, ACCURACY],
  rmse: [{ figure: 'rmse', name: 'RMSE', hint: 'Lower is better' }, CALIBRATION],
  deviance: [{ figure: 'deviance', name: 'deviance', hint: 'Lower is better' }, CALIBRATION],
  pinball: [
    { figure: 'pinball', name: 'pinball loss', hint: 'Lower is better' },
    { figure: 'coverage', name: 'coverage', hint: 'Share of labels up to the prediction; model.quantile is best' },
  ],
} as const;

/** Returns the two figures that say most about a model with this loss. */
export function headlinesOf(loss: Loss): (typeof HEADLINES)[keyof typeof HEADLINES] {
  const { labels, figure } = traitsOf(loss);
  return HEADLINES[labels === 'classes' ? labels : figure];
}

export function drawCharts(report: PageReport, history: ChartPoint[]): void {
  const { now, loss, trainer } = report;
  const points = [...history, now];
  const span = { min: Math.min(points[0].time, now.time - SHORTEST_SPAN_MS), max: now.time };
  /** Returns one series, or none if the figure has never been known. */
  const over = (label: string, read: (point: ChartPoint) => number | undefined, more?: Partial<Series>): Series[] =>
    points.some((point) => read(point) !== undefined)
      ? [{ label, points: points.map((point) => ({ x: point.time, y: read(point) ?? Number.NaN })), ...more }]
      : [];
  const draw = (id: string, series: Series[], y: Axis, note: string, title?: string): void => {
    showCard(id, series.length > 0 && note, title);
    if (series.length > 0) plot(id, series, span, y);
  };

  for (const [index, { figure, name, hint }] of headlinesOf(loss ?? 'logistic').entries()) {
    const series = [
      ...over('Stream', (point) => point[figure], { appearance: 'area' }),
      ...over('Baseline', (point) => point.baseline?.[figure]),
      ...over('Held out', (point) => point.heldOut?.[figure]),
    ];
    const whose = report.health.serving === 'snapshot' ? ', by the live model' : '';
    const note = `${hint}. Each example is scored before it is learned${whose}`;
    draw(index === 0 ? 'first' : 'second', series, { format: plain }, note, `Rolling ${name}`);
  }
  const names = report.comparison?.models.map(({ name }) => name) ?? [];
  const gaps = names.flatMap((name) => over(name, (point) => point.gaps?.find(([model]) => model === name)?.[1]));
  draw('gaps', gaps, { format: plain }, `Each model’s loss minus that of ${names[0]}; lower is better`);
  drawCurves(trainer?.curves, trainer?.comparedCurves, 'This trainer’s latest examples');

  const showsPredictions = !trainer || points.some(({ predictionsPerSecond = 0 }) => predictionsPerSecond >= 1);
  const rates = [
    ...over('Learned', (point) => point.examplesPerSecond, { appearance: 'area' }),
    ...over(
      'Predicted',
      (point) => (showsPredictions ? point.predictionsPerSecond : undefined),
      trainer ? { format: compact } : { appearance: 'area' },
    ),
  ];
  draw(
    'throughput',
    rates,
    { format: compact, min: 0, suggestedMax: 5 },
    `${trainer ? 'Examples' : 'Predictions'} a second, in this process`,
  );

  const records = over('Records', (point) => point.lagRecords, { appearance: 'area' });
  const hasRecords = records.length > 0;
  const ages = over(
    'Event age',
    (point) => point.lagSeconds,
    hasRecords ? { format: duration } : { appearance: 'area' },
  );
  const y = hasRecords ? { format: compact, min: 0, suggestedMax: 5 } : { format: duration, min: 0 };
  draw(
    'lag',
    [...records, ...ages],
    y,
    hasRecords ? 'Records in Kafka not yet learned' : 'The age of events when they were learned',
  );
}
