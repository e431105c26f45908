import {
  Metadata,
  Server,
  ServerInterceptingCall,
  type ServerInterceptor,
  type ServerUnaryCall,
  type ServiceDefinition,
  type StatusObject,
  type sendUnaryData,
  status,
} from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { protoPath as HEALTH_PROTO, HealthImplementation } from 'grpc-health-check';
import { messageOf } from '../base/errors.js';
import { builtFile } from '../base/package-files.js';
import type { Security } from '../base/secrets.js';
import { within } from '../base/waiting.js';
import { CHANNEL_OPTIONS } from '../runtime/grpc/protocol.js';
import { bindGrpc, hasToken } from '../runtime/grpc/server.js';
import { reflectionOf } from './grpc-reflection.js';
import type { Query } from './instances.js';
import { outcomeOf } from './metrics.js';
import type { Explanation, Prediction } from './predictor.js';
import type { ListMethod } from './recommender.js';
import { Refusal, type RefusalCode } from './refusal.js';
import { ARRIVAL_MS, type ScoringMethod } from './service.js';
import { API_METHODS, answerRequest, type TransportContext } from './transport.js';

const SERVICE = 'freshet.v1.Predictor';
const METHODS: Record<string, ScoringMethod | ListMethod> = {
  [`/${SERVICE}/Predict`]: 'predict',
  [`/${SERVICE}/Explain`]: 'explain',
  [`/${SERVICE}/Recommend`]: 'recommend',
  [`/${SERVICE}/Similar`]: 'similar',
};
const HEALTH_EVERY_MS = 100;
const CODES: Record<RefusalCode, status> = {
  invalid: status.INVALID_ARGUMENT,
  too_large: status.RESOURCE_EXHAUSTED,
  overloaded: status.UNAVAILABLE,
  unavailable: status.UNAVAILABLE,
  deadline: status.DEADLINE_EXCEEDED,
};

interface WireRecord {
  text?: string;
  fields?: Record<string, string>;
  raw?: Buffer;
}
type WireRequest = { context?: WireRecord; model?: string; decoded?: boolean; id?: string; top?: number } & Partial<
  Record<Query['noun'], WireRecord[]>
>;

function recordOf({ text, fields, raw }: WireRecord, place: string, instance?: number): Buffer {
  if (raw?.length && (text || fields))
    throw new Refusal('invalid', `${place}: it has raw bytes beside text or fields. Give one.`, instance);
  if (raw?.length) return raw;
  if (text && fields) throw new Refusal('invalid', `${place}: it has both text and fields. Give one.`, instance);
  return Buffer.from(text || JSON.stringify(fields ?? {}));
}

function queryOf(request: WireRequest): Query {
  if (request.instances && request.candidates)
    throw new Refusal('invalid', 'The request has both instances and candidates. Give one.', undefined, 'candidates');
  const noun = request.candidates ? 'candidates' : 'instances';
  const records = (request[noun] ?? []).map((record, index) => recordOf(record, `${noun}[${index}]`, index));
  const raws = [...(request[noun] ?? []), request.context].flatMap((record) =>
    record?.raw?.length ? [record.raw] : [],
  );
  return {
    noun,
    records,
    form: request.decoded ? 'decoded' : undefined,
    binary: raws.length > 0 ? new Set(raws) : undefined,
    model: request.model || undefined,
    id: request.id || undefined,
    top: request.top || undefined,
    context: request.context && recordOf(request.context, 'context'),
  };
}

/** Converts a request to the JSON body that HTTP takes. Some clients send a count of 0 where others leave it out. */
const listBodyOf = (request: object): Buffer =>
  Buffer.from(JSON.stringify(request, (_, value) => (value === 0 ? undefined : value)));

function typedValues(values: Explanation['history'] = {}): object {
  const present = Object.entries(values).filter(([, value]) => value !== null);
  return Object.fromEntries(
    present.map(([name, value]) => [name, typeof value === 'number' ? { number: value } : { text: value }]),
  );
}

/** A Protobuf field cannot be either a number or a map, so class probabilities go in a separate field. */
function withClasses(reply: { predictions?: Prediction[]; explanations?: Explanation[] }): object {
  const { predictions, explanations } = reply;
  // A cold start has no predictions, and a list of numbers cannot hold nulls.
  if (predictions?.[0] === null) return { ...reply, predictions: [] };
  if (typeof predictions?.[0] === 'object')
    return { ...reply, predictions: [], classes: predictions.map((probabilities) => ({ probabilities })) };
  const split = ({ prediction, history, ...own }: Explanation): object => {
    const rest = { ...own, history: typedValues(history) };
    return typeof prediction === 'object'
      ? { ...rest, prediction: prediction[rest.class as string], classes: { probabilities: prediction } }
      : { ...rest, prediction };
  };
  return { ...reply, explanations: explanations?.map(split) };
}

function statusOf(error: unknown): StatusObject {
  const metadata = new Metadata();
  if (!(error instanceof Refusal)) return { code: status.INTERNAL, details: messageOf(error), metadata };
  if (error.instance !== undefined) metadata.set('freshet-instance', String(error.instance));
  if (error.field !== undefined) metadata.set('freshet-field', encodeURIComponent(Buffer.from(error.field).toString()));
  return { code: CODES[error.code], details: error.message, metadata };
}

/** Checks the token and takes a concurrency slot before a call's message is read. Health checks need neither. */
function admissionInterceptor({ service, metrics }: TransportContext, token: string | undefined): ServerInterceptor {
  return ({ path }, call) => {
    const method = METHODS[path];
    let release: (() => void) | undefined;
    let overdue: NodeJS.Timeout | undefined;
    const onReceiveMetadata = (metadata: Metadata, next: (metadata: Metadata) => void): void => {
      if (!path.startsWith('/grpc.health.') && !hasToken(metadata, token)) {
        if (method) metrics.refused('grpc', method, 'unauthorized');
        const details = 'The token is wrong or missing. Send the metadata "authorization: Bearer TOKEN".';
        call.sendStatus({ code: status.UNAUTHENTICATED, details });
        return;
      }
      if (method) {
        try {
          release = service.admit();
        } catch (error) {
          metrics.refused('grpc', method, outcomeOf(error));
          call.sendStatus(statusOf(error));
          return;
        }
        const late = { code: status.DEADLINE_EXCEEDED, details: 'The request did not arrive in time.' };
        overdue = setTimeout(() => call.sendStatus(late), ARRIVAL_MS);
      }
      next(metadata);
    };
    const onReceiveHalfClose = (next: () => void): void => {
      clearTimeout(overdue);
      next();
    };
    // grpc-js calls this at the end of every call, however it ended.
    const onCancel = (): void => {
      clearTimeout(overdue);
      release?.();
      release = undefined;
    };
    return new ServerInterceptingCall(call, {
      start: (next) => next({ onReceiveMetadata, onReceiveHalfClose, onCancel }),
    });
  };
}

function handlerOf(method: ScoringMethod | ListMethod, serving: TransportContext) {
  const { metrics, timeout, log } = serving;
  return async (call: ServerUnaryCall<WireRequest, object>, respond: sendUnaryData<object>): Promise<void> => {
    const arrivedAt = performance.now();
    try {
      const reply = await answerRequest(serving, {
        transport: 'grpc',
        method,
        arrivedAt,
        deadline: arrivedAt + Math.min(timeout, Number(call.getDeadline()) - Date.now()),
        hasLeft: () => call.cancelled,
        readQuery: () => queryOf(call.request),
        readJson: () => listBodyOf(call.request),
      });
      respond(null, withClasses(reply));
    } catch (error) {
      metrics.refused('grpc', method, outcomeOf(error));
      if (!(error instanceof Refusal)) log.error(`A request failed: ${(error as Error).stack}`);
      respond(statusOf(error));
    }
  };
}

/** Serves predictions, with gRPC's standard health and reflection services beside them. */
export async function listenGrpc(
  listen: string,
  security: Security,
  serving: TransportContext,
): Promise<{ address: string; close(): Promise<void> }> {
  const { service } = serving;
  const definition = loadSync([builtFile('predictor.proto'), HEALTH_PROTO]);
  const server = new Server({
    ...CHANNEL_OPTIONS,
    'grpc.max_receive_message_length': service.limits.maxBodyBytes,
    interceptors: [admissionInterceptor(serving, security.token)],
  });
  const handlers = Object.fromEntries(API_METHODS.map((method) => [method, handlerOf(method, serving)]));
  server.addService(definition[SERVICE] as ServiceDefinition, handlers);
  reflectionOf(definition).addToServer(server);
  const health = new HealthImplementation();
  health.addToServer(server);
  let wasReady: boolean | undefined;
  const reportHealth = (isReady = service.isReady): void => {
    if (isReady !== wasReady)
      for (const name of ['', SERVICE]) health.setStatus(name, isReady ? 'SERVING' : 'NOT_SERVING');
    wasReady = isReady;
  };
  reportHealth();
  const address = await bindGrpc(server, listen, security, 'grpc.listen');
  const healthTimer = setInterval(reportHealth, HEALTH_EVERY_MS);
  const close = async (): Promise<void> => {
    clearInterval(healthTimer);
    reportHealth(false);
    // A health watch never ends by itself.
    await within(500, new Promise((resolve) => server.tryShutdown(resolve)));
    server.forceShutdown();
  };
  return { address, close };
}
