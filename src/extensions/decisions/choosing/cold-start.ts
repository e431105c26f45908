import { existsSync } from 'node:fs';
import { isS3 } from '../../../base/storage/paths.js';
import { withNullForNaN } from '../../../records/formats/json-text.js';
import { isObject, type Query } from '../../../serving/instances.js';
import type { ModelSource } from '../../../serving/predictor.js';
import { Refusal } from '../../../serving/refusal.js';

/** Once the first model exists, it may take this long until every shard has reported it, or its file has loaded. */
const HANDOVER_MS = 5000;

/** A model that is still loading, out of reach or being rebuilt does exist, and choosing at random would not replace it. */
function isKnownToLackModel(models: ModelSource): boolean {
  if (!models.problems?.().some(({ code }) => code === 'no_model')) return false;
  const { file, problem } = models.state();
  if (file !== undefined) return isS3(file) ? problem !== undefined : !existsSync(file);
  return models.statuses?.().every((status) => status?.examples === 0) ?? false;
}

/** A new loop learns from its own decisions, so it has to make the first ones without a model. */
export class ColdStart {
  private seenAt = -Infinity;

  /** `isOver` is set from the start for a pipeline that has a seed model. */
  constructor(private isOver: boolean) {}

  /** Call it only while no model answers. */
  isUnderWay(models: ModelSource): boolean {
    if (this.isOver) return false;
    if (isKnownToLackModel(models)) this.seenAt = performance.now();
    return performance.now() - this.seenAt < HANDOVER_MS;
  }

  end(): void {
    this.isOver = true;
  }
}

function problemOf(record: Buffer, wantsObjects: boolean): string | undefined {
  if (isObject(record) !== wantsObjects) return 'send the context and the candidates all as objects, or all as strings';
  const text = record.toString().trim();
  if (!wantsObjects) return /^[^\r\n]+$/.test(text) ? undefined : 'expected one line of text';
  try {
    JSON.parse(withNullForNaN(text));
    return undefined;
  } catch {
    return 'it is not valid JSON';
  }
}

/** No model reads the records of a cold start, so this keeps those that none could read out of the log. */
export function checkUnscored({ records, context, binary, form }: Query): void {
  if (binary || form === 'raw')
    throw new Refusal('unavailable', 'There is no model yet to decode raw records for. Send the decoded objects.');
  const wantsObjects = isObject(context ?? records[0]);
  const contextProblem = context && problemOf(context, wantsObjects);
  if (contextProblem) throw new Refusal('invalid', `context: ${contextProblem}.`, undefined, 'context');
  for (const [index, record] of records.entries()) {
    const problem = problemOf(record, wantsObjects);
    if (problem) throw new Refusal('invalid', `candidates[${index}]: ${problem}.`, index);
  }
}
