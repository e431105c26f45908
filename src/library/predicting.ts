import { messageOf } from '../errors.js';
import { toJsonText } from '../formats/json-text.js';
import { forwardingLog } from '../log.js';
import type { Query } from '../serving/instances.js';
import { answerList, type ListMethod } from '../serving/recommending.js';
import { Refusal } from '../serving/refusal.js';
import type { PredictionService, ServiceLimits } from '../serving/service.js';
import type { Instance, Predicting } from './types.js';

export const SILENCE = forwardingLog(() => {});
/** Past any depth that a model accepts, so that its own limit is the one reported. It also ends a cycle. */
const MAX_DEPTH = 257;
/** The caller's own process needs no guard against the caller, only against a call that could not be held at all. */
export const OWN_LIMITS: ServiceLimits = { maxInstances: 1_000_000, maxBodyBytes: 64 << 20, maxConcurrent: Infinity };

export const bytesOfRecord = (record: Instance | Uint8Array): Buffer =>
  Buffer.from(record instanceof Uint8Array || typeof record === 'string' ? record : toJsonText(record, MAX_DEPTH));

function queryOf(instances: readonly Instance[], context: Instance | undefined, model?: string): Query {
  if (!Array.isArray(instances)) throw new Refusal('invalid', 'instances: expected an array of records.');
  const encode = (record: Instance, instance?: number): Buffer => {
    try {
      if (typeof record === 'string' || (typeof record === 'object' && record && !Array.isArray(record)))
        return bytesOfRecord(record);
      throw new Error('expected an object or a string');
    } catch (error) {
      const place = instance === undefined ? 'context' : `instances[${instance}]`;
      throw new Refusal('invalid', `${place}: ${messageOf(error)}.`, instance);
    }
  };
  return {
    model,
    noun: 'instances',
    records: Array.from(instances, encode),
    context: context === undefined ? undefined : encode(context),
  };
}

/** The library's transport: plain calls. */
export function predictingWith(service: () => Promise<PredictionService> | PredictionService): Predicting<unknown> {
  const caller = { deadline: Infinity };
  const list = async <Name extends ListMethod>(method: Name, request: object) =>
    answerList((await service()).models.current(), method, bytesOfRecord(request), OWN_LIMITS.maxInstances);
  return {
    recommend: (user, options) => list('recommend', { ...options, user }),
    similar: (item, options) => list('similar', { ...options, item }),
    predict: async (instances, context, options) =>
      (await (await service()).answer('predict', queryOf(instances, context, options?.model), caller)).results,
    explain: async (instances, context, options) =>
      (await (await service()).answer('explain', queryOf(instances, context, options?.model), caller)).results,
  };
}
