import type { Socket } from 'node:net';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { messageOf, quote } from '../base/errors.js';
import { isObject, type Query } from './instances.js';
import { isNull, isString, itemsOf, membersOf, stringOf } from './json-spans.js';
import { describeModel, outcomeOf } from './metrics.js';
import type { ListMethod } from './recommending.js';
import { Refusal, type RefusalCode } from './refusal.js';
import type { Method } from './service.js';
import { listFor, replyOf, type Serving } from './transport.js';

export const TIMEOUT_HEADER = 'freshet-timeout-ms';
const STATUSES: Record<RefusalCode, number> = {
  invalid: 400,
  too_large: 413,
  overloaded: 503,
  unavailable: 503,
  deadline: 504,
};
const FIELDS = ['context', 'instances', 'candidates', 'model', 'form'];
const FORMS = ['raw', 'base64', 'decoded'] as const;
const BASE64 = /^[\w+/-]*={0,2}$/;
const SHAPES = 'Send {"instances": [...]}, or {"context": {...}, "candidates": [...]}.';

function recordOf(value: Buffer, place: string, instance?: number): Buffer {
  if (isString(value)) return Buffer.from(stringOf(value, place));
  if (value[0] === 123) return value;
  const problem = `expected an object or a string, found ${quote(value.toString('utf8', 0, 20))}`;
  throw new Refusal('invalid', `${place}: ${problem}.`, instance, instance === undefined ? place : undefined);
}

function nameOf(value: Buffer): string {
  if (isString(value)) return stringOf(value, 'model');
  throw new Refusal('invalid', 'model: expected the name of a model, as a string.', undefined, 'model');
}

function formOf(value: Buffer): (typeof FORMS)[number] {
  const given = isString(value) ? stringOf(value, 'form') : undefined;
  const form = FORMS.find((one) => one === given);
  if (form) return form;
  throw new Refusal('invalid', `form: expected one of ${FORMS.map(quote).join(', ')}.`, undefined, 'form');
}

/** Strings become the bytes that they stand for. Objects stay, so a context can be given as decoded. */
function withBytes(query: Query): Query {
  const binary = new Set<Buffer>();
  const convert = (record: Buffer, instance?: number): Buffer => {
    if (isObject(record)) return record;
    const text = record.toString('latin1').replace(/\s/g, '');
    if (!BASE64.test(text) || text.length % 4 === 1) {
      const place = instance === undefined ? 'context' : `${query.noun}[${instance}]`;
      throw new Refusal('invalid', `${place}: it is not base64, as "form" says that it is.`, instance);
    }
    const bytes = Buffer.from(text, 'base64');
    binary.add(bytes);
    return bytes;
  };
  return { ...query, records: query.records.map(convert), context: query.context && convert(query.context), binary };
}

export function queryOf(body: Buffer, maxInstances: number): Query {
  const hasByteOrderMark = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf;
  let context: Buffer | undefined;
  let query: Query | undefined;
  let model: string | undefined;
  let form: (typeof FORMS)[number] | undefined;
  for (const { name, value } of membersOf(hasByteOrderMark ? body.subarray(3) : body, 'The body')) {
    // Many clients write null for a field that is not set.
    if (FIELDS.includes(name) && isNull(value)) continue;
    if (name === 'context' && !context) context = recordOf(value, name);
    else if (name === 'model' && model === undefined) model = nameOf(value);
    else if (name === 'form' && form === undefined) form = formOf(value);
    else if ((name === 'instances' || name === 'candidates') && !query) {
      const items = itemsOf(value, name, maxInstances);
      query = { noun: name, records: items.map((item, index) => recordOf(item, `${name}[${index}]`, index)) };
    } else throw new Refusal('invalid', `The field ${quote(name)} has no place here. ${SHAPES}`, undefined, name);
  }
  if (!query) throw new Refusal('invalid', `The body has no instances. ${SHAPES}`, undefined, 'instances');
  const whole = { ...query, context, model: model || undefined };
  return form === 'base64' ? withBytes(whole) : { ...whole, form };
}

function bodyOf({ headers, body }: FastifyRequest): Buffer {
  const encoding = headers['content-encoding'] ?? '';
  if (/^(gzip|deflate|br|zstd)$/i.test(encoding))
    throw new Refusal(
      'invalid',
      `The body is compressed with ${encoding}. Send it as it is.`,
      undefined,
      'content-encoding',
    );
  return (body as Buffer | undefined) ?? Buffer.alloc(0);
}

function timeoutOf({ headers }: FastifyRequest, most: number): number {
  const given = Number(headers[TIMEOUT_HEADER] ?? most);
  if (given > 0) return Math.min(given, most);
  throw new Refusal(
    'invalid',
    `${TIMEOUT_HEADER}: expected a number of milliseconds above 0.`,
    undefined,
    TIMEOUT_HEADER,
  );
}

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
