import type { Socket } from 'node:net';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { messageOf } from '../base/errors.js';
import { bodyOf, queryOf, timeoutOf } from './http-request.js';
import { describeModel, outcomeOf } from './metrics.js';
import type { ListMethod } from './recommender.js';
import { Refusal, type RefusalCode } from './refusal.js';
import type { ScoringMethod } from './service.js';
import { API_METHODS, answerRequest, type TransportContext } from './transport.js';

const STATUSES: Record<RefusalCode, number> = {
  invalid: 400,
  too_large: 413,
  overloaded: 503,
  unavailable: 503,
  deadline: 504,
};

/** For each connection, the functions that release the slots of its unanswered requests. */
const pendingReleases = new WeakMap<Socket, Set<() => void>>();

/**
 * Calls `release` exactly once, when the reply ends or its connection closes. Both are watched because a pipelined reply
 * that is queued behind another gets no event when the connection breaks.
 */
function releaseWhenDone({ socket }: FastifyRequest, { raw }: FastifyReply, release: () => void): void {
  if (socket.destroyed) {
    release();
    return;
  }
  const pending = pendingReleases.get(socket) ?? new Set();
  const releaseOnce = (callback: () => void): void => {
    if (pending.delete(callback)) callback();
  };
  if (!pendingReleases.has(socket)) socket.once('close', () => pending.forEach(releaseOnce));
  pendingReleases.set(socket, pending.add(release));
  raw.once('close', () => releaseOnce(release));
}

export function addPredictionRoutes(app: FastifyInstance, serving: TransportContext): void {
  const { service, metrics, timeout, log } = serving;
  const { maxBodyBytes, maxInstances } = service.limits;
  app.decorateRequest('arrivedAt', 0);

  function asRefusal(error: FastifyError): Refusal | undefined {
    if (error instanceof Refusal) return error;
    if (error.statusCode === 413)
      return new Refusal(
        'too_large',
        `The body has more than ${maxBodyBytes} bytes. Send less, or raise serving.maxBodyBytes.`,
      );
    return (error.statusCode ?? 500) < 500 ? new Refusal('invalid', `${error.message}.`) : undefined;
  }

  function addRoute(method: ScoringMethod | ListMethod): void {
    app.post(`/v1/${method}`, {
      bodyLimit: maxBodyBytes,
      onRequest(request, reply, done) {
        request.setDecorator('arrivedAt', performance.now());
        // Fastify would refuse a malformed content type.
        request.raw.headers['content-type'] = 'application/json';
        releaseWhenDone(request, reply, service.admit());
        done();
      },
      errorHandler(error, _, reply) {
        const refusal = asRefusal(error);
        metrics.refused('http', method, outcomeOf(refusal));
        if (!refusal) log.error(`A request failed: ${error.stack}`);
        const status = refusal ? STATUSES[refusal.code] : 500;
        if (status === 503) reply.header('retry-after', 1);
        reply.code(status).send({ error: refusal ?? { code: 'error', message: messageOf(error) } });
      },
      async handler(request, reply) {
        const arrivedAt = request.getDecorator<number>('arrivedAt');
        const deadline = arrivedAt + timeoutOf(request, timeout);
        const body = bodyOf(request);
        return answerRequest(serving, {
          transport: 'http',
          method,
          arrivedAt,
          deadline,
          hasLeft: () => reply.raw.destroyed,
          readQuery: () => queryOf(body, maxInstances),
          readJson: () => body,
        });
      },
    });
  }

  // Whatever type a body claims, it is kept as bytes: parsing it would round ids beyond 2^53.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
  for (const method of API_METHODS) addRoute(method);
  app.get('/v1/model', () => describeModel(service));
  app.get('/openapi.json', async () => (await import('./openapi.js')).openApiDocument());
}
