import { messageOf } from '../../base/errors.js';
import { toJsonText } from '../../records/formats/json-text.js';
import type { Query } from '../../serving/instances.js';
import { answerList } from '../../serving/list-requests.js';
import type { ListMethod } from '../../serving/recommender.js';
import { Refusal } from '../../serving/refusal.js';
import type { PredictionService, ScoringMethod, ServiceLimits } from '../../serving/service.js';
import { unknownFieldsOf } from '../../serving/unknown-fields.js';
import type { Answers, Explanation, Id, Instance, Predicting, PredictOptions } from './types.js';

/** This exceeds any depth that a model accepts, so the model's own limit is the one reported. It also ends a cycle. */
const MAX_DEPTH = 257;
/** The caller owns the process, so these limits only refuse a call that could not fit in memory. */
export const LIBRARY_LIMITS: ServiceLimits = {
  maxInstances: 1_000_000,
  maxBodyBytes: 64 << 20,
  maxConcurrent: Infinity,
};

export const bytesOfRecord = (record: Instance | Uint8Array): Buffer =>
  Buffer.from(record instanceof Uint8Array || typeof record === 'string' ? record : toJsonText(record, MAX_DEPTH));

function queryOf(
  instances: readonly Instance[],
  context: Instance | undefined,
  { model, form }: PredictOptions = {},
  noun: Query['noun'] = 'instances',
): Query {
  if (!Array.isArray(instances)) throw new Refusal('invalid', `${noun}: expected an array of records.`);
  const binary = new Set<Buffer>();
  const encode = (record: Instance, instance?: number): Buffer => {
    try {
      if (record instanceof Uint8Array) {
        const bytes = bytesOfRecord(record);
        binary.add(bytes);
        return bytes;
      }
      if (typeof record === 'string' || (typeof record === 'object' && record && !Array.isArray(record)))
        return bytesOfRecord(record);
      throw new Error('expected an object, a string or bytes');
    } catch (error) {
      const place = instance === undefined ? 'context' : `${noun}[${instance}]`;
      throw new Refusal('invalid', `${place}: ${messageOf(error)}.`, instance);
    }
  };
  const query: Query = {
    model,
    form,
    noun,
    records: Array.from(instances, encode),
    context: context === undefined ? undefined : encode(context),
  };
  return binary.size > 0 ? { ...query, binary } : query;
}

function idOf(id: Id | undefined): string | undefined {
  if (id === undefined || id === null) return undefined;
  if (typeof id === 'string' || typeof id === 'bigint' || Number.isSafeInteger(id)) return String(id);
  throw new Refusal('invalid', 'id: expected a string, a BigInt or a whole number below 2^53.', undefined, 'id');
}

/** The library's counterpart of the HTTP and gRPC transports. */
export function predictingWith(service: () => Promise<PredictionService> | PredictionService): Predicting<unknown> {
  const caller = { deadline: Infinity };
  const list = async <Name extends ListMethod>(method: Name, request: object) =>
    answerList((await service()).models.current(), method, bytesOfRecord(request), LIBRARY_LIMITS.maxInstances);
  const ask = async <Result>(method: ScoringMethod, query: Query): Promise<Answers<Result>> => {
    const answer = await (await service()).answer(method, query, caller);
    // The property is not enumerable, so that the results still compare and print as a plain array.
    return Object.defineProperty(answer.results, 'unknownFields', {
      value: unknownFieldsOf(answer),
    }) as Answers<Result>;
  };
  return {
    recommend: (user, options) => list('recommend', { ...options, user }),
    similar: (item, options) => list('similar', { ...options, item }),
    predict: async (instances, context, options) => ask('predict', queryOf(instances, context, options)),
    async choose(candidates, context, options = {}) {
      const query = { ...queryOf(candidates, context, options, 'candidates'), id: idOf(options.id), top: options.top };
      const answer = await (await service()).answer('predict', query, caller);
      const { ranking = [], probability, id, model, version } = answer;
      const predictions = answer.results as number[];
      return { ranking, probability, id, predictions, model, version, unknownFields: unknownFieldsOf(answer) };
    },
    explain: async (instances, context, options) =>
      ask<Explanation<unknown>>('explain', queryOf(instances, context, options)),
  };
}
