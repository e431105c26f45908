import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log } from '../base/log.js';
import { answerList } from './list-requests.js';
import type { ServingMetrics } from './metrics.js';
import type { ListMethod } from './recommending.js';
import { lateRefusal } from './refusal.js';
import type { Answer, Caller, Method, PredictionService } from './service.js';
import { unknownFieldsOf } from './unknown-fields.js';

/** What each transport works with. */
export interface Serving {
  service: PredictionService;
  metrics: ServingMetrics;
  /** The most milliseconds that a request may take. */
  timeout: number;
  log: Log;
}

export const degradedBy = (missingShards: number[]): object | undefined =>
  missingShards.length > 0 ? { missingShards } : undefined;

/** An answer under the names that HTTP and gRPC share. */
export function replyOf(method: Method, answer: Answer<unknown>): object {
  const { results, ranking, model, version, missingShards } = answer;
  const unknownFields = answer.unknownFields.size > 0 ? unknownFieldsOf(answer) : undefined;
  const name = method === 'predict' ? 'predictions' : 'explanations';
  return { [name]: results, ranking, model, version, degraded: degradedBy(missingShards), unknownFields };
}

/** A user's top items, or an item's most similar ones, for a request in JSON. */
export async function listFor(
  service: PredictionService,
  method: ListMethod,
  body: Buffer,
  caller: Caller,
): Promise<object> {
  // Requests that wait behind others for the thread may be late by now.
  await nextTurn();
  if (performance.now() >= caller.deadline || caller.hasLeft?.()) throw lateRefusal();
  return answerList(service.models.current(), method, body, service.limits.maxInstances);
}
