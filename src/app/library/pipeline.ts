import { Subject } from 'rxjs';
import { usageError } from '../../base/errors.js';
import { plainLog, SILENT_LOG } from '../../base/log.js';
import { checkOutput } from '../../base/storage/outputs.js';
import { loadUserCode } from '../../learning/model-type.js';
import { describeLocation } from '../../records/stream/source.js';
import { openChooser } from '../../serving/chooser.js';
import type { ModelSource } from '../../serving/predictor.js';
import { Refusal } from '../../serving/refusal.js';
import { PredictionService } from '../../serving/service.js';
import { createRun } from '../../training/create-run.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { Run } from '../../training/run-contract.js';
import { followShards } from '../../training/serving/model-sources.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { placeholderSource } from '../components.js';
import { loadConfig } from '../settings/load.js';
import { type Override, parsePipeline, resolvePaths } from '../settings/parse.js';
import { EventStream, markAsReported } from './event-stream.js';
import { LIBRARY_LIMITS, predictingWith } from './predicting.js';
import { checkSource, UserSource } from './source.js';
import type { Pipeline, PipelineEvent, PipelineOptions } from './types.js';

function configOf(
  settings: string | Record<string, unknown>,
  hasOwnSource: boolean,
): Promise<PipelineConfig> | PipelineConfig {
  const overrides: Override[] = hasOwnSource ? [['source', placeholderSource()]] : [];
  if (typeof settings === 'string') return loadConfig(settings, {}, overrides);
  return parsePipeline(resolvePaths({ ...settings, ...Object.fromEntries(overrides) }, '.'), 'the settings');
}

export async function buildPipeline(
  settings: string | Record<string, unknown>,
  { source, log: logger = SILENT_LOG }: PipelineOptions,
): Promise<Pipeline<unknown>> {
  const log = plainLog(logger);
  if (source !== undefined) checkSource(source);
  const config = await configOf(settings, source !== undefined);
  await loadUserCode(config.model.module);
  const events = new Subject<PipelineEvent>();
  const stopping = new AbortController();
  let hasRun = false;
  /** Whether a batch has been learned since the latest call. */
  let hasLearnedSince = false;
  let live: { shards?: ModelSource; service: PredictionService } | undefined;

  async function service(): Promise<PredictionService> {
    if (!live)
      throw new Refusal('unavailable', 'The pipeline is not running. To predict after a run, load its model file.');
    const { shards, service: current } = live;
    // How much a chooser explores depends on the count of examples, which a fast source soon makes stale.
    const asksAll = hasLearnedSince && current.chooser !== undefined;
    hasLearnedSince = false;
    await shards?.refresh?.(asksAll);
    return current;
  }

  const run: Pipeline['run'] = async ({ out, test } = {}) => {
    await checkOutput('out', out, [...(sourceTraits(config).paths ?? []), ...(test ?? [])]);
    if (hasRun) throw usageError('This pipeline has been run. Create another to run again.');
    hasRun = true;
    const running: Run = await createRun(config, {
      out,
      test,
      log,
      isService: false,
      wantsBar: false,
      stop: stopping.signal,
      source: source && ((format) => new UserSource(source, config.input, format)),
      observer: {
        async started(model, urls) {
          // The library returns plain numbers, which cannot be marked as degraded.
          const strict = { ...config, serving: { ...config.serving, onMissingShard: 'fail' as const } };
          const chooser = await openChooser(config, log);
          if ('cluster' in model) {
            const shards = await followShards(model, strict, log);
            live = { shards, service: new PredictionService(shards, LIBRARY_LIMITS, log, config.input, chooser) };
          } else live = { service: new PredictionService(model, LIBRARY_LIMITS, log, config.input, chooser) };
          if (urls) events.next({ type: 'listening', ...urls });
        },
        learned() {
          const { totals } = running;
          hasLearnedSince = true;
          if (events.observed)
            events.next({ type: 'learned', examples: totals.examples, rolling: totals.quality()?.rolling });
        },
        rejected: ({ at, reason, message, bytes }) =>
          events.next({ type: 'rejected', place: describeLocation(at), reason, message, record: bytes }),
        health: (isHealthy) => events.next({ type: 'health', isHealthy }),
        notice: (event) => events.next(event as PipelineEvent),
        async ending() {
          const ended = live;
          live = undefined;
          await Promise.all([ended?.shards?.close(), ended?.service.chooser?.close()]);
        },
      },
    });
    try {
      const summary = await running.run();
      events.complete();
      return summary;
    } catch (error) {
      markAsReported(error);
      events.error(error);
      throw error;
    }
  };

  return { ...predictingWith(service), events: new EventStream(events), run, stop: () => stopping.abort() };
}
