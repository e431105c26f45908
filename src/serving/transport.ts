import type { Log } from '../log.js';
import type { ServingMetrics } from './metrics.js';
import type { Answer, Method, PredictionService } from './service.js';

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
export function replyOf(method: Method, { results, ranking, model, version, missingShards }: Answer<unknown>): object {
  const name = method === 'predict' ? 'predictions' : 'explanations';
  return { [name]: results, ranking, model, version, degraded: degradedBy(missingShards) };
}
