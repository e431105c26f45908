import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log } from '../base/log.js';
import type { Query } from './instances.js';
import { answerList } from './list-requests.js';
import type { ServingMetrics, Transport } from './metrics.js';
import type { ListMethod } from './recommender.js';
import { lateRefusal } from './refusal.js';
import type { Caller, PredictionService, ScoringMethod } from './service.js';
import { unknownFieldsOf } from './unknown-fields.js';

export const API_METHODS = ['predict', 'explain', 'recommend', 'similar'] as const;

/** What HTTP, gRPC and Kafka share to answer requests. */
export interface TransportContext {
  service: PredictionService;
  metrics: ServingMetrics;
  /** The most milliseconds that a request may take. */
  timeout: number;
  log: Log;
}

/** An HTTP or gRPC request. Only the reader that its method needs is called. */
export interface IncomingRequest extends Caller {
  transport: Transport;
  method: ScoringMethod | ListMethod;
  arrivedAt: number;
  readQuery(): Query;
  readJson(): Buffer;
}

export const degradedBy = (missingShards: number[]): object | undefined =>
  missingShards.length > 0 ? { missingShards } : undefined;

/** Answers a request and counts it. The reply has the field names that HTTP and gRPC share. */
export async function answerRequest({ service, metrics }: TransportContext, request: IncomingRequest): Promise<object> {
  const { transport, method, arrivedAt } = request;
  if (method === 'recommend' || method === 'similar') {
    const body = request.readJson();
    // A request that waits behind others for the thread may miss its deadline before it starts.
    await nextTurn();
    if (performance.now() >= request.deadline || request.hasLeft?.()) throw lateRefusal();
    const list = answerList(service.models.current(), method, body, service.limits.maxInstances);
    metrics.answered(transport, method, arrivedAt, { results: [list], missingShards: [] });
    return list;
  }
  const answer = await service.answer(method, request.readQuery(), request);
  metrics.answered(transport, method, arrivedAt, answer);
  const { results, id, ranking, probability, model, version, missingShards } = answer;
  const unknownFields = answer.unknownFields.size > 0 ? unknownFieldsOf(answer) : undefined;
  const name = method === 'predict' ? 'predictions' : 'explanations';
  const degraded = degradedBy(missingShards);
  return { [name]: results, ranking, probability, id, model, version, degraded, unknownFields };
}
