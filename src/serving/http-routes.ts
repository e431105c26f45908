import type { Socket } from 'node:net';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { messageOf } from '../base/errors.js';
import { bodyOf, queryOf, timeoutOf } from './http-request.js';
import { describeModel, outcomeOf } from './metrics.js';
import type { ListMethod } from './recommending.js';
import { Refusal, type RefusalCode } from './refusal.js';
import type { Method } from './service.js';
import { listFor, replyOf, type Serving } from './transport.js';

const STATUSES: Record<RefusalCode, number> = {
  invalid: 400,
  too_large: 413,
  overloaded: 503,
  unavailable: 503,
  deadline: 504,
};

const unanswered = new WeakMap<Socket, Set<() => void>>();

/** Calls `release` once. An answer that is queued behind another on its connection hears nothing when that breaks. */
function untilAnswered({ socket }: FastifyRequest, { raw }: FastifyReply, release: () => void): void {
  if (socket.destroyed) return void release();
  const owed = unanswered.get(socket) ?? new Set();
  const settle = (one: () => void): unknown => owed.delete(one) && one();
  if (!unanswered.has(socket)) socket.once('close', () => owed.forEach(settle));
  unanswered.set(socket, owed.add(release));
  raw.once('close', () => settle(release));
}

export function addPredictionRoutes(app: FastifyInstance, { service, metrics, timeout, log }: Serving): void {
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

  const route = (method: Method | ListMethod): void =>
    void app.post(`/v1/${method}`, {
      bodyLimit: maxBodyBytes,
      onRequest(request, reply, done) {
        request.setDecorator('arrivedAt', performance.now());
        // Fastify would refuse a type that is misspelt.
        request.raw.headers['content-type'] = 'application/json';
        untilAnswered(request, reply, service.admit());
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
        const caller = { deadline: arrivedAt + timeoutOf(request, timeout), hasLeft: () => reply.raw.destroyed };
        const body = bodyOf(request);
        if (method === 'recommend' || method === 'similar') {
          const list = await listFor(service, method, body, caller);
          metrics.answered('http', method, arrivedAt, { results: [list], missingShards: [] });
          return list;
        }
        const query = queryOf(body, maxInstances);
        const answer = await service.answer(method, query, caller);
        metrics.answered('http', method, arrivedAt, answer);
        return replyOf(method, answer);
      },
    });

  // Whatever type a body claims, it is kept as bytes: parsing it would round ids beyond 2^53.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
  route('predict');
  route('explain');
  route('recommend');
  route('similar');
  app.get('/v1/model', () => describeModel(service));
  app.get('/openapi.json', async () => (await import('./openapi.js')).openApiDocument());
}
