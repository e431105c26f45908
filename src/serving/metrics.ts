import { Counter, exponentialBuckets, Histogram, type Registry } from 'prom-client';
import { createRegistry, defineMetric } from '../base/metrics.js';
import { lossSettingsOf } from '../learning/losses.js';
import type { ListMethod } from './recommender.js';
import { REFUSAL_CODES, Refusal } from './refusal.js';
import type { PredictionService, Scored, ScoringMethod } from './service.js';

export type Transport = 'http' | 'grpc' | 'kafka';
const OUTCOMES = ['ok', 'degraded', ...REFUSAL_CODES, 'unauthorized', 'error'] as const;
export type RequestOutcome = (typeof OUTCOMES)[number];

type CountedAnswer = Pick<Scored<unknown>, 'results' | 'missingShards'> & Partial<Scored<unknown>>;

export const outcomeOf = (error: unknown): RequestOutcome => (error instanceof Refusal ? error.code : 'error');

/** The metrics of requests, and of the model that answers them. */
export class ServingMetrics {
  /** Records scored for callers, over all transports. */
  scored = 0;
  private readonly registry: Registry;
  private readonly requests: Counter;
  private readonly predictions: Counter;
  private readonly unknownFields: Counter;
  private readonly durations: Histogram;

  /** `includesProcessMetrics` adds Node's own metrics, for a process that has no trainer to report them. */
  constructor(pipeline: string, service: PredictionService, includesProcessMetrics: boolean) {
    this.registry = createRegistry(pipeline, includesProcessMetrics);
    const registers = [this.registry];
    this.requests = new Counter({
      name: 'freshet_serving_requests_total',
      help: 'Prediction requests, or batches of Kafka records, by outcome',
      labelNames: ['transport', 'method', 'outcome'],
      registers,
    });
    this.predictions = new Counter({
      name: 'freshet_serving_predictions_total',
      help: 'Records that were scored for callers',
      labelNames: ['transport'],
      registers,
    });
    // Callers choose the field names, so a label for them would have no bound. Answers and the log name the fields.
    this.unknownFields = new Counter({
      name: 'freshet_serving_unknown_fields_total',
      help: 'Fields of answered records that the model does not know',
      labelNames: ['transport'],
      registers,
    });
    this.durations = new Histogram({
      name: 'freshet_serving_duration_seconds',
      help: 'Time from the arrival of a request to its answer',
      labelNames: ['transport', 'method'],
      buckets: exponentialBuckets(0.00025, 2, 15),
      registers,
    });
    const state = () => service.models.state();
    const age = (): number | undefined => describeModel(service).ageSeconds;
    const historyAge = (): number | undefined => describeModel(service).historyAgeSeconds;
    this.watch('serving_ready', 'Whether there is a model to answer from', () => Number(service.isReady));
    this.watch('serving_requests_in_flight', 'Requests admitted and not yet answered', () => service.inFlight);
    this.watch(
      'serving_model_examples',
      'Examples that the served model has learned',
      () => service.current()?.examples,
    );
    this.watch('serving_model_age_seconds', 'Time since the served model file was written', age);
    this.watch('serving_history_age_seconds', 'Time since the served snapshot of the history was taken', historyAge);
    this.watch('serving_model_loads_total', 'Model files that were loaded', () => state().loads);
    this.watch('serving_model_load_failures_total', 'Model files that could not be loaded', () => state().failedLoads);
    this.watch('serving_missing_shards', 'Shards that predictions cannot use', () => state().missingShards?.length);
    defineMetric(this.registry, 'serving_shard_up', 'Whether predictions can use the shard', ['shard'], () =>
      (service.models.statuses?.() ?? []).map((_, shard) => [
        { shard },
        Number(!state().missingShards?.includes(shard)),
      ]),
    );
    service.chooser?.defineMetrics((...metric) => defineMetric(this.registry, ...metric));
  }

  /** Starts a transport's series at zero, so that the first failure shows in a rate. */
  open(transport: Transport): void {
    for (const outcome of OUTCOMES) this.requests.inc({ transport, method: 'predict', outcome }, 0);
    this.predictions.inc({ transport }, 0);
    this.unknownFields.inc({ transport }, 0);
  }

  answered(
    transport: Transport,
    method: ScoringMethod | ListMethod,
    startedAt: number,
    { results, missingShards, unknownFields }: CountedAnswer,
  ): void {
    this.requests.inc({ transport, method, outcome: missingShards.length > 0 ? 'degraded' : 'ok' });
    const scored = results.filter((result) => !(result instanceof Refusal)).length;
    this.predictions.inc({ transport }, scored);
    this.scored += scored;
    if (unknownFields?.size) {
      const count = [...unknownFields.values()].reduce((sum, names) => sum + names.length, 0);
      this.unknownFields.inc({ transport }, count);
    }
    this.durations.observe({ transport, method }, (performance.now() - startedAt) / 1000);
  }

  refused(transport: Transport, method: ScoringMethod | ListMethod, outcome: RequestOutcome): void {
    this.requests.inc({ transport, method, outcome });
  }

  watch(name: string, help: string, read: () => number | undefined): void {
    defineMetric(this.registry, name, help, [], read);
  }

  render(): Promise<string> {
    return this.registry.metrics();
  }
}

function secondsSince(time: number | undefined): number | undefined {
  return time && Math.max(0, Math.round(Date.now() - time)) / 1000;
}

type ModelDescription = Record<string, unknown> & { ageSeconds?: number; historyAgeSeconds?: number };

/** Returns the body of `/v1/model`. */
export function describeModel(service: PredictionService): ModelDescription {
  const { writtenAt, ...state } = service.models.state();
  const predictor = service.current();
  return {
    ready: predictor !== undefined,
    model: predictor?.name,
    version: predictor?.version,
    examples: predictor?.examples,
    type: predictor?.spec.type,
    ...(predictor && lossSettingsOf(predictor.spec.loss)),
    format: (predictor?.spec.feed ?? predictor?.spec.layout)?.format,
    ...state,
    ageSeconds: secondsSince(writtenAt),
    historyAgeSeconds: secondsSince(predictor?.supplier?.takenAt),
  };
}
