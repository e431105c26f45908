import { mayNameIds, wordsOf } from '../../../learning/inference/name-hints.js';
import { Definitions } from '../../../records/expressions/definitions.js';
import { foldName } from '../../../records/features/column-names.js';
import type { Column } from '../../../records/features/columns.js';
import { isSparseFormat, type ModelSpec } from '../../../records/spec.js';
import { watchedColumns } from '../../../training/workers/data-profile.js';

const CALENDAR_NAME =
  /\b(minute|hour|hr|daypart|night|day|weekday|dow|weekend|holiday|week|month|quarter|season|year|date|dt|ts|timestamp)$|^(hour|day|week|month|time)of/;
/** Names such as `hours_per_week` and `spend_last_month` end as those of the calendar do, but are of quantities. */
const QUANTITY_NAME = /\b(per|last|past|since|count|sum|mean)\b/;
const CALENDAR_FUNCTION = /\bget(FullYear|Month|Date|DayOf\w+|Hours|Minutes)\b/;
/** Numbers this many standard deviations from zero, such as a city's latitudes, would all fall into one bin. */
const FAR_FROM_ZERO = 16;

/** A column that gives features, or a namespace. */
export interface ProfiledColumn {
  /** Changes with the way that the column is read or computed, so that counts of unlike values are never added. */
  key: string;
  name: string;
  /** The column as the model reads it. */
  source: Column;
  /** Set if its numbers are ids, which are counted as categories. */
  holdsIds: boolean;
  /** The point that its numbers are binned from. */
  origin: number;
  /** Set if its values follow the calendar, so that requests are expected to have new ones. */
  followsTime: boolean;
  /** Set if it came after the model's first records. Its name may then be a value, such as a key of a map. */
  isLate: boolean;
  /** The records' own columns that it is computed from. */
  inputs: string[];
}

export const hasNamespaces = (spec: ModelSpec): boolean => isSparseFormat((spec.feed ?? spec.layout).format);

function originOf({ center, inverseScale }: Column): number {
  return Math.abs(center) * inverseScale > FAR_FROM_ZERO ? center : 0;
}

function namesCalendar(name: string): boolean {
  const words = wordsOf(name);
  return CALENDAR_NAME.test(words) && !QUANTITY_NAME.test(words);
}

export function profiledColumns(spec: ModelSpec): ProfiledColumn[] {
  const definitions = new Definitions(spec);
  const inferred = new Map(spec.columns.map((column) => [column.name, column]));
  const fold = hasNamespaces(spec) ? String : foldName;
  return watchedColumns(spec).map((source) => {
    const { name, role } = source;
    const { computed, review, whole } = inferred.get(name) ?? {};
    const definition = definitions.named(name);
    const steps = definition ? [definition, ...definition.computed] : [];
    const readsCalendar = steps.some(({ expression }) => CALENDAR_FUNCTION.test(expression ?? ''));
    const isSupplied = definition?.kind !== undefined;
    const holdsIds = role === 'number' && whole === true && !isSupplied && mayNameIds(name);
    const origin = holdsIds ? 0 : originOf(source);
    return {
      key: JSON.stringify([fold(name), holdsIds ? 'category' : role, origin, computed?.definition]),
      name,
      source,
      holdsIds,
      origin,
      followsTime: role === 'time' || readsCalendar || (!isSupplied && namesCalendar(name)),
      isLate: review?.isLate === true,
      inputs: [...(definition?.raw.values() ?? [])],
    };
  });
}
