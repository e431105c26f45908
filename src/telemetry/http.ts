import Fastify from 'fastify';
import { splitAddress } from '../config/values.js';
import { failure, messageOf } from '../errors.js';
import type { Metrics } from './metrics.js';
import { clusterQuality, isReady, type PipelineView } from './view.js';

const DEFAULT_ADDRESS = { host: '127.0.0.1', port: 9464 };

function statusOf(view: PipelineView): object {
  const { name, totals, source } = view;
  return {
    pipeline: name,
    ready: isReady(view),
    examples: totals.examples,
    examplesPerSecond: Math.round(totals.examplesPerSecond()),
    replayed: totals.replayed,
    rejected: totals.rejected,
    newColumns: [...totals.newColumns],
    process: totals.quality(),
    cluster: clusterQuality(view),
    lag: source?.lag?.(),
    shards: view.shardStatuses().map(({ index, keys, bytes, examples, checkpointTime }) => ({
      ...{ index, keys, bytes, examples },
      checkpointTime: checkpointTime ? new Date(1000 * checkpointTime).toISOString() : undefined,
    })),
  };
}

/** Serves metrics, probes and status. With no address given it takes the usual port, or any if that is in use. */
export async function serveHttp(
  listen: string | undefined,
  view: PipelineView,
  metrics: Metrics,
): Promise<{ url: string; close(): Promise<void> }> {
  const app = Fastify({ forceCloseConnections: true, requestTimeout: 10_000, bodyLimit: 1024 });
  app.server.maxConnections = 1024;
  app.get('/', (_, reply) => reply.redirect('/v1/status'));
  app.get('/metrics', async (_, reply) => reply.type(metrics.contentType).send(await metrics.render()));
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_, reply) => (isReady(view) ? 'ready\n' : reply.code(503).send('not ready\n')));
  app.get('/v1/status', () => statusOf(view));
  try {
    const url = await app
      .listen((listen && splitAddress(listen)) || DEFAULT_ADDRESS)
      .catch((error: NodeJS.ErrnoException) => {
        if (listen || error.code !== 'EADDRINUSE') throw error;
        return app.listen({ ...DEFAULT_ADDRESS, port: 0 });
      });
    return { url, close: () => app.close() };
  } catch (error) {
    throw failure(
      `Cannot listen on ${listen}: ${messageOf(error)}. Free the port, or set http.listen to another.`,
      error,
    );
  }
}
