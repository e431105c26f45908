import { championIn, standingsIn } from '../../parameter-server/model-set.js';
import { settlingReportOf } from '../../parameter-server/settling/report.js';
import { clusterBreakdown, clusterQuality, isPaused, type PipelineView } from './view.js';

/** A trainer's part of `/v1/status`. */
export function trainerStatus(view: PipelineView, showsValues: boolean): object {
  const { name, totals, source } = view;
  const { rolling, cumulative } = clusterBreakdown(view) ?? {};
  return {
    pipeline: name,
    paused: isPaused(view),
    examples: totals.examples,
    examplesPerSecond: Math.round(totals.examplesPerSecond()),
    replayed: totals.replayed,
    rejected: totals.rejected,
    // The keys of a JSON map are values too.
    newColumns: showsValues ? [...totals.newColumns] : undefined,
    withheldColumns: showsValues ? view.withheldColumns() : undefined,
    process: totals.quality(),
    cluster: clusterQuality(view),
    baseline: cumulative?.baseline && { rolling: rolling?.baseline, cumulative: cumulative.baseline },
    segments: showsValues ? rolling?.segments : undefined,
    settling: settlingReportOf(view.shardStatuses()),
    champion: championIn(view.shardStatuses()),
    models: view.shardStatuses()[0]?.modelSet && standingsIn(view.shardStatuses()),
    ...Object.assign({}, ...view.extensions.map((extension) => extension.status?.())),
    solver: view.solver,
    refit: view.refit && {
      fits: view.refit.fits,
      failures: view.refit.failures,
      windowExamples: view.refit.windowExamples,
    },
    lag: source?.lag?.(),
    shards: view.shardStatuses().map(({ index, keys, bytes, examples, checkpointTime }) => ({
      index,
      keys,
      bytes,
      examples,
      checkpointTime: checkpointTime ? new Date(1000 * checkpointTime).toISOString() : undefined,
    })),
  };
}
