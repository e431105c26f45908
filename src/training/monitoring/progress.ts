import type { Log } from '../../base/log.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { PipelineView } from './view.js';

export const formatCount = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');

export function formatFigures(figures: Figures): string {
  const custom = Object.entries(figures.custom ?? {}).map(([name, value]) => `${name} ${significant(value)}`);
  return [formatStandardFigures(figures), ...custom].join(', ');
}

const significant = (value: number): number => Number(value.toPrecision(5));

function formatStandardFigures(figures: Figures): string {
  const { auc, logloss, rmse, hinge, accuracy, deviance, calibration, pinball, coverage } = figures;
  if (pinball !== undefined) return `pinball loss ${significant(pinball)}, coverage ${coverage?.toFixed(4)}`;
  if (deviance !== undefined)
    return `deviance ${significant(deviance)}${calibration === undefined ? '' : `, calibration ${significant(calibration)}`}`;
  const loss = logloss ?? hinge;
  if (loss === undefined) return rmse === undefined ? 'no figures yet' : `RMSE ${significant(rmse)}`;
  const lossName = logloss === undefined ? 'hinge' : 'log';
  const parts = [
    auc !== undefined && `AUC ${auc.toFixed(4)}`,
    rmse === undefined && `accuracy ${accuracy?.toFixed(4)}`,
    `${lossName} loss ${loss.toFixed(4)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

function statusLine({ totals, source }: PipelineView): string {
  const rolling = totals.quality()?.rolling;
  const lag = source?.lag?.().reduce((sum, { records }) => sum + records, 0);
  const parts = [
    `${formatCount(totals.examples)} examples`,
    `${formatCount(totals.examplesPerSecond())}/s`,
    rolling?.examples && `rolling ${formatFigures(rolling)}`,
    totals.rejectedInAll && `${formatCount(totals.rejectedInAll)} rejected`,
    lag && `lag ${formatCount(lag)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

/**
 * Shows a progress bar on a terminal, or else log lines that are frequent at first. Returns the function that ends it.
 */
export async function showProgress(view: PipelineView, log: Log, wantsBar: boolean): Promise<() => void> {
  if (wantsBar && process.stderr.isTTY) {
    const { default: bars } = await import('cli-progress');
    const format = view.source?.progress?.() === undefined ? '{status}' : '{bar} {percentage}% {status}';
    const bar = new bars.SingleBar(
      { format, barsize: 16, clearOnComplete: true, linewrap: true, forceRedraw: true },
      bars.Presets.shades_classic,
    );
    bar.start(1000, 0, { status: '' });
    const timer = setInterval(
      () => bar.update(Math.min(999, 1000 * (view.source?.progress?.() ?? 0)), { status: statusLine(view) }),
      200,
    );
    return () => {
      clearInterval(timer);
      bar.stop();
    };
  }
  let seconds = 0;
  let shown = 0;
  const timer = setInterval(() => {
    seconds++;
    const isDue = seconds <= 10 || seconds % (seconds <= 60 ? 5 : 30) === 0;
    if (!isDue || view.totals.examples === shown) return;
    shown = view.totals.examples;
    log.info(statusLine(view));
  }, 1000);
  return () => clearInterval(timer);
}
