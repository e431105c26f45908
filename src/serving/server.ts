import type { FastifyInstance } from 'fastify';
import { Registry } from 'prom-client';
import { isLoopback, isOpenToAll } from '../base/access.js';
import { componentsOf } from '../base/components.js';
import { usageError } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { printable } from '../base/printable.js';
import { readSecurity, type Security } from '../base/secrets.js';
import { registryProblems } from '../records/schemas/lookup.js';
import { type Chooser, openChooser } from './chooser.js';
import { addCommandRoutes, COMMAND_ROUTE, type Commands } from './commands.js';
import { describeHealth, HealthMonitor, type MonitoredTrainer } from './health-monitor.js';
import { listenHttp } from './http-listener.js';
import { addPredictionRoutes } from './http-routes.js';
import { describeModel, ServingMetrics } from './metrics.js';
import type { ModelSource } from './predictor.js';
import { PredictionService } from './service.js';
import type { ServingContext, ServingExtension } from './serving-extension.js';
import type { ServerConfig } from './settings.js';
import { API_METHODS, type TransportContext } from './transport.js';

const PROBES = ['/healthz', '/readyz'];
/** Routes that reveal neither records nor weights. */
const MONITORING_ROUTES = [...PROBES, '/metrics', '/v1/status'];
const REMEDY =
  'Set serving.token, require client certificates with serving.tls.ca, or accept that with serving.insecure';

/** What a process that also learns adds to the routes for operators. */
export interface TrainerRoutes {
  view: MonitoredTrainer;
  commands: Commands;
  /** Without `showsValues`, the metrics and the status contain nothing that came from a record. */
  metrics(showsValues: boolean): Promise<string>;
  status(showsValues: boolean): object;
}

/** Runs all the listeners of one process: HTTP, the admin address, gRPC and the topic scorer. */
export class Server {
  readonly serving: TransportContext;
  /** Where predictions are served, and where the metrics and probes are. */
  urls: { http?: string; admin?: string; grpc?: string } = {};
  private readonly security: Security;
  private readonly listeners: { close(): unknown }[] = [];
  private readonly monitor: HealthMonitor;
  private isStopping = false;
  private readonly failing = new AbortController();
  /** Aborts, with the error as its reason, when a listener cannot continue. */
  readonly failed = this.failing.signal;

  private constructor(
    private readonly config: ServerConfig,
    models: ModelSource,
    private readonly log: Log,
    chooser: Chooser | undefined,
    private readonly trainer?: TrainerRoutes,
  ) {
    const { name, serving } = config;
    const service = new PredictionService(models, serving, log, config.input, chooser);
    this.serving = { service, metrics: new ServingMetrics(name, service, !trainer), timeout: serving.timeout, log };
    this.security = readSecurity(serving.tls, serving.token, 'serving');
    this.monitor = new HealthMonitor({
      name,
      models,
      trainer: trainer?.view,
      scoringProblems: () => registryProblems([config.input]),
      choosingProblems: () => chooser?.problems() ?? [],
      isStopping: () => this.isStopping,
      canAnswer: () => service.isReady,
      requestProblems: () => service.watches.problems(),
    });
  }

  /** Takes ownership of `models`, and closes them if the start fails. */
  static async start(config: ServerConfig, models: ModelSource, log: Log, trainer?: TrainerRoutes): Promise<Server> {
    let server: Server | undefined;
    try {
      server = new Server(config, models, log, await openChooser(config, log), trainer);
      await server.listen();
      return server;
    } catch (error) {
      await (server ?? models).close();
      throw error;
    }
  }

  private async listen(): Promise<void> {
    const { http, admin, grpc, serving } = this.config;
    const { security, urls, log } = this;
    for (const extension of componentsOf<ServingExtension>('extension'))
      if (extension.watchRequests) this.serving.service.watches.all.push(await extension.watchRequests(this.context()));
    this.serving.metrics.open('http');
    urls.http = await this.listenHttp('http.listen', http.listen, security, !admin.listen);
    urls.admin = admin.listen
      ? await this.listenHttp('admin.listen', admin.listen, admin.tls ? security : { token: security.token }, true)
      : urls.http;
    if (grpc.listen) urls.grpc = await this.listenGrpc(grpc.listen);
    if (serving.kafka) {
      const { TopicScorer } = await import('./topic-scorer.js');
      const scorer = new TopicScorer(this.config, serving.kafka, this.serving);
      scorer.ended.catch((error: unknown) => this.failing.abort(error));
      this.serving.metrics.open('kafka');
      this.listeners.push(scorer);
    }
    log.info(`Predictions at ${urls.http}/v1/predict`);
    log.info(`Metrics at ${urls.admin}/metrics`);
    log.info(`Status page at ${urls.admin}/`);
  }

  /** Lets the requests under way finish. */
  async close(): Promise<void> {
    const { service, timeout } = this.serving;
    this.isStopping = true;
    service.watches.close();
    await service.drain(timeout);
    // The listeners close in parallel, since gRPC and Kafka may each wait for their peers.
    await Promise.allSettled(this.listeners.map(async (listener) => listener.close()));
    this.monitor.close();
    await service.chooser?.close();
    await service.models.close();
  }

  /** Returns an error message if anyone could query the model on this address, unless the user has accepted that. */
  private exposureError(setting: string, listen: string | undefined, security: Security): string | undefined {
    if (!listen || !isOpenToAll(listen, security)) return undefined;
    const risk = `On ${listen} (${setting}), anyone who can reach it could query the model`;
    if (!this.config.serving.insecure) return `${risk}. ${REMEDY}.`;
    this.log.warn(`${risk}. serving.token or serving.tls.ca would keep them out.`);
    return undefined;
  }

  private async listenHttp(
    setting: string,
    listen: string | undefined,
    security: Security,
    isAdmin: boolean,
  ): Promise<string> {
    const closedBecause = this.exposureError(setting, listen, security);
    // An address that Prometheus scrapes may be unprotected, and then serves only the monitoring routes.
    const isForMetrics = setting === 'admin.listen' || (isAdmin && this.trainer !== undefined);
    if (closedBecause && !isForMetrics) throw usageError(closedBecause);
    if (closedBecause) this.log.warn(`${closedBecause} Until then it serves only metrics, status and probes.`);
    const alwaysOpen = setting === 'admin.listen' ? [...PROBES, '/metrics'] : PROBES;
    const open = closedBecause ? MONITORING_ROUTES : alwaysOpen;
    const listener = await listenHttp(
      {
        listen,
        setting,
        security,
        closedBecause,
        openRoutes: [...open, COMMAND_ROUTE],
        maxConcurrent: this.config.serving.maxConcurrent,
        timeout: this.serving.timeout,
        onUnauthorized: (route) => {
          const method = API_METHODS.find((name) => route === `/v1/${name}`);
          if (method) this.serving.metrics.refused('http', method, 'unauthorized');
        },
      },
      (app) => {
        // The admin address has these routes too, since a page that is served there may call them.
        addPredictionRoutes(app, this.serving);
        if (isAdmin) this.addCommands(app, listen);
        return isAdmin && this.addAdminRoutes(app, !closedBecause);
      },
    );
    this.listeners.push(listener);
    return listener.url;
  }

  private async listenGrpc(listen: string): Promise<string> {
    const error = this.exposureError('grpc.listen', listen, this.security);
    if (error) throw usageError(error);
    const { listenGrpc } = await import('./grpc.js');
    const listener = await listenGrpc(listen, this.security, this.serving);
    this.listeners.push(listener);
    this.serving.metrics.open('grpc');
    this.log.info(`gRPC predictions on ${listener.address}`);
    return listener.address;
  }

  private addCommands(app: FastifyInstance, listen: string | undefined): void {
    const { config, log } = this;
    addCommandRoutes(app, this.trainer?.commands ?? {}, {
      pipeline: config.name,
      isLoopback: !listen || isLoopback(listen),
      log,
      token: readSecurity(undefined, config.admin.token, 'admin').token ?? this.security.token,
    });
  }

  private async addAdminRoutes(app: FastifyInstance, showsValues: boolean): Promise<void> {
    const { trainer, monitor, config } = this;
    const { service, metrics } = this.serving;
    // The probes need no token, so if a token is set they must reveal no more than an unprotected address does.
    const probeShowsCauses = showsValues && !this.security.token;
    app.get('/healthz', () => 'ok\n');
    app.get<{ Querystring: { only?: string } }>('/readyz', ({ query }, reply) => {
      const { ready, serving, problems } = monitor.health(probeShowsCauses);
      const isReady = query.only === 'serving' ? serving !== 'none' : ready;
      const printed = problems.map((problem) => ({ ...problem, cause: printable(problem.cause) }));
      return reply.code(isReady ? 200 : 503).send(describeHealth(isReady, printed));
    });
    const watched = service.watches.createMetrics(config.name, showsValues);
    app.get('/metrics', async (_, reply) => {
      const parts = await Promise.all([trainer?.metrics(showsValues) ?? '', metrics.render(), monitor.renderMetrics()]);
      return reply.type(Registry.PROMETHEUS_CONTENT_TYPE).send(parts.join('') + (await watched.metrics()));
    });
    app.get('/v1/status', () => {
      const health = monitor.health(showsValues);
      const details = trainer ? trainer.status(showsValues) : describeModel(service);
      return { pipeline: config.name, ...details, ...service.watches.status(showsValues), ready: health.ready, health };
    });
    const context = this.context();
    for (const extension of componentsOf<ServingExtension>('extension')) await extension.addAdminRoutes?.(app, context);
  }

  private context(): ServingContext {
    const { config, serving, trainer, monitor } = this;
    return { name: config.name, serving, trainer: trainer?.view, health: () => monitor.health() };
  }
}
