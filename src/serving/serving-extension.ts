import type { FastifyInstance } from 'fastify';
import type { Component } from '../base/components.js';
import type { Health } from '../base/health.js';
import type { MonitoredTrainer } from './health-monitor.js';
import type { RequestWatch } from './request-watches.js';
import type { TransportContext } from './transport.js';

/** What an extension may use of a process that answers predictions. */
export interface ServingContext {
  readonly name: string;
  readonly serving: TransportContext;
  /** Absent in a process that only serves. */
  readonly trainer: MonitoredTrainer | undefined;
  health(): Health;
}

/** The hooks of an extension that a server calls. */
export interface ServingExtension extends Component {
  readonly kind: 'extension';
  /** Runs before the listeners open. */
  watchRequests?(server: ServingContext): Promise<RequestWatch>;
  /** Adds routes to the address that has the metrics and the probes. */
  addAdminRoutes?(app: FastifyInstance, server: ServingContext): Promise<void>;
}
