import type { DefineMetric, MetricSeries } from '../../base/metrics.js';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import type { Panel, PanelText } from '../../training/monitoring/panel.js';
import { type BackfillFigures, backfillOf, PHASES } from './figures.js';
import { overlapCheck } from './overlap.js';

const bySource = (counts: Record<string, number>): MetricSeries =>
  Object.entries(counts).map(([source, count]) => [{ source }, count]);

function defineMetrics(currentFigures: () => BackfillFigures | undefined, defineMetric: DefineMetric): void {
  const define = (
    name: string,
    help: string,
    labelNames: string[],
    read: (figures: BackfillFigures) => MetricSeries | number | undefined,
  ): void =>
    defineMetric(`backfill_${name}`, help, labelNames, () => {
      const figures = currentFigures();
      return figures && read(figures);
    });
  define('phase', '1 for the phase of the backfill that this trainer is in', ['phase'], (figures) =>
    PHASES.map((phase) => [{ phase }, Number(phase === figures.phase)]),
  );
  define('progress_ratio', 'Share of the bytes of the files that has been read', [], ({ progress }) => progress);
  define('left_out_records_total', 'Records that are dated on the other side of until', ['source'], ({ leftOut }) =>
    bySource(leftOut),
  );
  define('undated_records_total', 'Records without a clear time', ['source'], ({ undated }) => bySource(undated));
  define('gaps', 'Known or suspected gaps between the files and the topic', [], ({ gaps }) => gaps.length);
}

function panelOf(figures: BackfillFigures | undefined): Panel | undefined {
  if (!figures?.phase) return undefined;
  const { phase, progress, until, gaps } = figures;
  const time: PanelText = { format: 'time', value: Date.parse(until) };
  const tiles: Record<typeof phase, { figure: PanelText; note: PanelText }> = {
    files: { figure: { format: 'percent', value: progress }, note: ['of the files, until ', time] },
    waiting: { figure: 'Waiting', note: 'another trainer learns the files' },
    topic: {
      figure: 'Done',
      note: gaps.length > 0 ? 'with a possible gap; see the log' : ['the topic follows from ', time],
    },
  };
  return { tiles: [{ about: 'source', label: 'Backfill', ...tiles[phase] }] };
}

export function startBackfill(run: RunContext): RunningExtension {
  const beforeLearning = overlapCheck(run);
  if (!run.config.source.backfill) return { beforeLearning };
  // The source opens later.
  const figures = (): BackfillFigures | undefined => backfillOf(run.view.source)?.figures;
  return {
    beforeLearning,
    defineMetrics: (define) => defineMetrics(figures, define),
    status: () => ({ backfill: figures() }),
    panel: () => panelOf(figures()),
  };
}
