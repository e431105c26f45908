import { quote, usageError } from '../../../../base/errors.js';
import type { KeyRecord } from '../keys/key-record.js';
import { type Aggregate, type AggregateInput, MAX_DELAY_IN_WINDOWS, type Operation } from '../store.js';
import type { Aggregator } from './aggregator.js';
import { Distinct } from './distinct.js';
import { Latest } from './latest.js';
import { Summary } from './summary.js';

/** Everything that decides how an aggregate is stored. */
export interface Definition extends Aggregate {
  holdsText: boolean;
}

const summary = (definition: Definition, key: KeyRecord): Aggregator => new Summary(definition, key);
const latest = (definition: Definition, key: KeyRecord): Aggregator =>
  new Latest(definition, definition.holdsText, key);

const FACTORIES: Record<Operation, typeof summary> = {
  count: summary,
  sum: summary,
  mean: summary,
  min: summary,
  max: summary,
  labelRate: summary,
  distinct: (definition, key) => new Distinct(definition, key),
  last: latest,
  sinceLast: latest,
};

export function definitionOf({ aggregate: { id, op, window, delay }, texts }: AggregateInput): Definition {
  return { id, op, window, delay, holdsText: op === 'last' && texts !== undefined };
}

/** Equal definitions have equal names. */
export function nameOf({ id, op, window, delay, holdsText }: Definition): string {
  return `${op} ${window} ${delay} ${holdsText} ${id}`;
}

function problemWith({ op, window, delay }: Definition): string | undefined {
  if (!Object.hasOwn(FACTORIES, op)) return `has the unknown operation ${quote(op)}. Upgrade Freshet`;
  if (!(Number.isFinite(delay) && delay >= 0)) return 'has an invalid delay. Give one of 0 or more';
  if (window === undefined) return FACTORIES[op] === latest ? undefined : 'has no window. Give it one';
  if (!(Number.isFinite(window) && window >= 1)) return 'has an invalid window. Give one of 1ms or more';
  if (delay > MAX_DELAY_IN_WINDOWS * window)
    return `has a delay of more than ${MAX_DELAY_IN_WINDOWS} windows. Shorten the delay, or lengthen the window`;
  return undefined;
}

export function createAggregator(definition: Definition, key: KeyRecord): Aggregator {
  const problem = problemWith(definition);
  if (problem) throw usageError(`The history aggregate ${quote(definition.id)} ${problem}.`);
  return FACTORIES[definition.op](definition, key);
}
