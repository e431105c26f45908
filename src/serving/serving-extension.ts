import type { FastifyInstance } from 'fastify';
import type { Component } from '../base/components.js';
import type { Health, Problem } from '../base/health.js';
import type { DefineMetric } from '../base/metrics.js';
import type { Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { MonitoredTrainer } from './health-monitor.js';
import type { TransportContext } from './transport.js';

/** What an extension may use of a process that answers predictions. */
export interface ServingContext {
  readonly name: string;
  readonly serving: TransportContext;
  /** Absent in a process that only serves. */
  readonly trainer: MonitoredTrainer | undefined;
  health(): Health;
}

/** The records of one request for predictions from the default model. They are valid only during the call. */
export interface ScoredRequest {
  spec: ModelSpec;
  /** With their supplied columns. Those of other requests may be among them. */
  records: Records;
  /** The indices of the request's records that got a prediction. */
  scored: number[];
  /** Whether the records are candidates. */
  isRanking: boolean;
  /** The fields that the model does not know, by record. */
  unknownFields: ReadonlyMap<number, string[]>;
}

/** Sees the requests of every transport. Without `showsValues`, what it reports has nothing that came from a record. */
export interface RequestWatch {
  /** Whether `observe` should get the next request. Callers wait for both. */
  wantsRequest(): boolean;
  observe(request: ScoredRequest): void;
  problems(): Problem[];
  defineMetrics(define: DefineMetric, showsValues: boolean): void;
  /** Returns its part of `/v1/status`. */
  status(showsValues: boolean): object;
  close(): void;
}

/** The hooks of an extension that a server calls. */
export interface ServingExtension extends Component {
  readonly kind: 'extension';
  /** Runs before the listeners open. */
  watchRequests?(server: ServingContext): Promise<RequestWatch>;
  /** Adds routes to the address that has the metrics and the probes. */
  addAdminRoutes?(app: FastifyInstance, server: ServingContext): Promise<void>;
}
