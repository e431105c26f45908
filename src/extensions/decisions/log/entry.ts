import { ENTRY_MARK, fingerprintOf } from '../../../records/envelopes/decision-entry.js';
import { withNullForNaN } from '../../../records/formats/json-text.js';
import { decodeText } from '../../../records/formats/text-encoding.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { RankedCandidates } from '../../../serving/chooser.js';
import { InstanceReader, isObject, objectJoiner, type Query } from '../../../serving/instances.js';
import { Refusal } from '../../../serving/refusal.js';

/** Kafka refuses a record of over 1 MB by default. A larger entry leaves out its candidates, and can still be learned. */
const MAX_ENTRY_BYTES = 800_000;

export interface Decision {
  id: string;
  model: string;
  query: Query;
  /** Absent in a cold start. */
  ranked: RankedCandidates | undefined;
  chances: number[];
  choice: number;
}

const readers = new WeakMap<ModelSpec, InstanceReader>();

/** Returns the chosen candidate with its context, as the model has read it. */
function chosenRecordOf({ query, ranked, choice }: Decision): Buffer {
  const { context, records } = query;
  const chosen = records[choice];
  if (!context) return chosen;
  if (!ranked && !isObject(context)) return Buffer.concat([context, Buffer.from(' '), chosen]);
  if (!ranked) return Buffer.concat(objectJoiner(context)(chosen, `candidates[${choice}]`));
  const { spec } = ranked.predictor;
  const reader = readers.get(spec) ?? new InstanceReader(spec);
  readers.set(spec, reader);
  const [instance] = reader.read({ ...query, records: [chosen] });
  if (instance instanceof Refusal) throw instance;
  return Buffer.concat(instance.parts);
}

/** An object is copied and not parsed, so that its numbers keep every digit. */
function jsonOf(record: Buffer): string {
  const text = decodeText(record)
    .trim()
    .replace(/[\r\n]+/g, ' ');
  return isObject(record) ? withNullForNaN(text) : JSON.stringify(text);
}

const membersOf = (object: object): string => JSON.stringify(object).slice(1, -1);

/** Returns the members that learning reads. The record comes last, since readers stop there. */
function learnedMembers(decision: Decision): string[] {
  const { id, model, ranked, chances, choice } = decision;
  const history = ranked?.suppliedOf?.(choice);
  const columns = ranked?.predictor.spec.supplied?.columns ?? [];
  const figures = {
    id,
    ts: Date.now(),
    probability: chances[choice],
    prediction: ranked?.predictions[choice] ?? null,
    model,
    version: ranked?.predictor.version ?? '0',
    history,
    definitions: history && Object.fromEntries(columns.map((column) => [column.name, fingerprintOf(column)])),
  };
  return [ENTRY_MARK, membersOf(figures), `"record":${jsonOf(chosenRecordOf(decision))}`];
}

/** Returns the members that only off-policy evaluation reads. */
function alternativeMembers({ query: { context, records }, ranked, chances, choice }: Decision): string[] {
  const suppliedOf = ranked?.suppliedOf;
  const candidateHistory = suppliedOf && records.map((_, candidate) => suppliedOf(candidate));
  return [
    ...(context ? [`"context":${jsonOf(context)}`] : []),
    `"candidates":[${records.map(jsonOf).join(',')}]`,
    membersOf({ choice, probabilities: chances, candidateHistory }),
  ];
}

/** Returns a decision's entry in the log: one line of JSON, without its line end. */
export function entryOf(decision: Decision): Buffer {
  const learned = learnedMembers(decision);
  const whole = Buffer.from(`{${[...learned, ...alternativeMembers(decision)].join(',')}}`);
  return whole.length <= MAX_ENTRY_BYTES ? whole : Buffer.from(`{${learned.join(',')}}`);
}
