import {
  type LoggedValues,
  membersOfEntry,
  parseEntryJson,
  readDecisionEntry,
} from '../../../records/envelopes/decision-entry.js';
import { malformed } from '../../../records/rejection.js';
import type { Query } from '../../../serving/instances.js';
import { isString, itemsOf } from '../../../serving/json-spans.js';
import { Refusal } from '../../../serving/refusal.js';

/** The probabilities of an entry sum to 1, give or take what a tool's rounding may have done to them. */
const SUM_TOLERANCE = 1e-3;

/** What an entry says about all the candidates of its request. */
export interface LoggedDecision {
  query: Query;
  choice: number;
  chances: number[];
  /** For each candidate, the values of its supplied columns. `definitions` has the fingerprint of each column. */
  history: LoggedValues[] | undefined;
  definitions: Record<string, string> | null;
}

const recordOf = (value: Buffer): Buffer => (isString(value) ? Buffer.from(parseEntryJson<string>(value)) : value);

function candidatesIn(list: Buffer): Buffer[] {
  try {
    return itemsOf(list, 'candidates', Infinity).map(recordOf);
  } catch (error) {
    throw error instanceof Refusal ? malformed('the candidates of the entry are not a list') : error;
  }
}

function isDistribution(chances: unknown, count: number): chances is number[] {
  if (!Array.isArray(chances) || chances.length !== count) return false;
  if (!chances.every((chance) => typeof chance === 'number' && chance >= 0 && chance <= 1)) return false;
  return Math.abs(chances.reduce((sum, chance) => sum + chance, 0) - 1) <= SUM_TOLERANCE;
}

/** Returns undefined for an entry that was too large to keep its candidates. It throws a Rejection for a bad one. */
export function readLoggedDecision(text: Buffer): LoggedDecision | undefined {
  if (!readDecisionEntry(text)) throw malformed('the record is no entry of a decision log');
  const members = membersOfEntry(text);
  const parsed = <Value>(name: string): Value | undefined => {
    const json = members.get(name);
    return json && parseEntryJson<Value>(json);
  };
  const candidates = members.get('candidates');
  if (!candidates) return undefined;
  const records = candidatesIn(candidates);
  const chances = parsed('probabilities');
  const choice = parsed('choice');
  if (!isDistribution(chances, records.length) || typeof choice !== 'number' || !(chances[choice] > 0))
    throw malformed('the choice and the probabilities of the entry do not fit its candidates');
  const context = members.get('context');
  return {
    query: { noun: 'candidates', records, context: context && recordOf(context) },
    choice,
    chances,
    history: parsed('candidateHistory'),
    definitions: parsed<Record<string, string>>('definitions') ?? null,
  };
}
