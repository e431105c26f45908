import type { Bytes } from '../../base/bytes.js';
import type { ColumnKind, Declarations, InferredColumn, Layout, ModelSpec } from '../spec.js';
import { foldName, matches } from './column-names.js';
import { hashText, type Key } from './hash.js';
import { type LaterColumns, reviewedAmong } from './later-columns.js';
import { readingOf, ValueReading } from './reading.js';

/** How a column's values are used. `auto` decides for each value, in a column that inference never saw. */
export type Role = ColumnKind | 'auto' | 'label' | 'weight' | 'id';

export interface ValueObserver {
  /** `number` is the value as a number, if that is known already, and otherwise NaN. */
  observe(bytes: Bytes, start: number, end: number, number: number): void;
}

/** A column of a table, a path in a JSON record, or a namespace of a sparse format. */
export class Column implements Key {
  readonly high: number;
  readonly low: number;
  /** The field of the column's features. It is `low`, except in the positions of a vector. */
  fieldHash: number;
  role: Role = 'auto';
  center = 0;
  /** It is 0 if the column has no scaling. */
  inverseScale = 0;
  reading = new ValueReading();
  dayFirst: boolean | undefined = undefined;
  /** The cross terms that this column matches, each numbered 3 × cross + term. */
  crossTerms: number[] = [];
  /** Set if the column was neither inferred nor declared, and no learned example has had it yet. */
  isNew = false;
  /** Set if the column's values are wanted for a decision about it. Such a column stays new. */
  isUnderReview = false;
  /** Set if a value that does not fit the column's kind is a category, and does not make a bad record. */
  isLenient = false;
  /** Set if the column holds the scores of `evaluation.baseline`. */
  isBaseline = false;
  /** It sees the values that the scanner encodes, which never reach the sink. */
  observer: ValueObserver | undefined = undefined;

  constructor(
    readonly name: string,
    identity: string,
  ) {
    ({ high: this.high, low: this.low } = hashText(identity));
    this.fieldHash = this.low;
  }
}

/** A number that stays far from zero falls into very few magnitude bins, so it gets even steps as well. */
export const hasSteps = ({ reading, center, inverseScale }: Column): boolean =>
  reading.hasBins && Math.abs(center) * inverseScale > 1.5;

export const KIND_LISTS = [
  ['ignore', 'ignored'],
  ['categorical', 'category'],
  ['numeric', 'number'],
  ['text', 'text'],
  ['time', 'time'],
] as const;

/** Returns the role that the user gave a column. The most specific pattern wins, and `ignore` wins a tie. */
export function declaredRole(declared: Declarations, name: string, fold = foldName): Role | undefined {
  const folded = fold(name);
  for (const role of ['label', 'weight', 'id'] as const) {
    const chosen = declared[role];
    if (chosen !== undefined && fold(chosen) === folded) return role;
  }
  if (declared.formerLabels?.some((former) => fold(former) === folded)) return 'label';
  if (declared.only?.every((pattern) => !matches(fold(pattern), folded))) return 'ignored';
  let best: { role: Role; letters: number } | undefined;
  for (const [list, role] of KIND_LISTS) {
    for (const pattern of declared[list]) {
      const letters = pattern.replaceAll('*', '').length;
      if (matches(fold(pattern), folded) && letters > (best?.letters ?? -1)) best = { role, letters };
    }
  }
  return best?.role;
}

export const givesFeatures = (role: Role): boolean => !['ignored', 'label', 'weight', 'id'].includes(role);

/**
 * Whether the user has asked for this very column. A wider pattern also matches columns that nobody foresaw, so it does
 * not show that the column is known at prediction time.
 */
function isNamedAsFeature(declared: Declarations, name: string, fold = foldName): boolean {
  const patterns = KIND_LISTS.flatMap(([list]) => (list === 'ignore' ? (declared.only ?? []) : declared[list]));
  return patterns.some((pattern) => fold(pattern.replace(/\*$/, '')) === fold(name));
}

/** Whether a column would give features, were it not waiting for a decision or giving the label away. */
export function isWithheld(declared: Declarations, { name, review }: InferredColumn, fold = foldName): boolean {
  if (review?.state !== 'waiting' && review?.leak === undefined) return false;
  return givesFeatures(declaredRole(declared, name, fold) ?? 'auto') && !isNamedAsFeature(declared, name, fold);
}

/** Returns how a column is read, given the user's choices and what was inferred. */
export function roleOf(declared: Declarations, column: InferredColumn, fold = foldName): Role {
  if (isWithheld(declared, column, fold)) return 'ignored';
  return declaredRole(declared, column.name, fold) ?? column.kind ?? 'auto';
}

/** Returns the columns that the user has named in full, and not by a pattern. */
export function listedColumns(declared: Declarations): string[] {
  const names = [
    declared.label,
    ...(declared.formerLabels ?? []),
    declared.weight,
    declared.id,
    ...KIND_LISTS.flatMap(([list]) => declared[list]),
  ];
  return names.filter((name): name is string => name !== undefined && !name.includes('*'));
}

export const waitingColumn = (name: string): InferredColumn => ({
  name,
  review: { state: 'waiting', values: 0, isLate: true },
});

/** Records keyed by ids would add columns without end, so a cache is cleared at this size. Clearing changes no key. */
export const MAX_CACHED_COLUMNS = 65_536;
const MAX_REPORTED_COLUMNS = 100;

/** Creates and caches each Column, with the role and scaling that the spec gives it. */
export class ColumnCatalog {
  /** The rows that have a value in a column under review. The encoder adds them, and the caller clears them. */
  readonly rowsUnderReview = new Set<number>();
  private readonly inferred: Map<string, InferredColumn>;
  /** Present while columns are reviewed. Otherwise a column that the spec does not know is read by value. */
  private review: { decisions: Map<string, InferredColumn>; reviewed: LaterColumns } | undefined;
  private readonly listed: Set<string>;
  private readonly cache = new Map<string, Column>();
  private readonly reported = new Set<string>();
  private unreported: string[] = [];

  constructor(private readonly spec: ModelSpec) {
    this.inferred = new Map(spec.columns.map((column) => [foldName(column.name), column]));
    this.listed = new Set(listedColumns(spec.declared).map(foldName));
  }

  column(name: string, isNamespace: boolean): Column {
    const cacheKey = (isNamespace ? '|' : ':') + name;
    let column = this.cache.get(cacheKey);
    if (!column) {
      if (this.cache.size >= MAX_CACHED_COLUMNS) this.cache.clear();
      column = this.create(name, isNamespace);
      this.cache.set(cacheKey, column);
    }
    return column;
  }

  /**
   * Adds these decisions to the spec, in place of those of an earlier call. From now on, a column that neither knows
   * waits for a decision. Readers cache their columns, so they must be created again.
   */
  startReview(decisions: InferredColumn[]): void {
    this.review = {
      decisions: new Map(decisions.map((column) => [foldName(column.name), column])),
      reviewed: reviewedAmong([...this.spec.columns, ...decisions]),
    };
    this.cache.clear();
  }

  /** Returns the columns seen since the last call that were neither inferred nor declared. */
  takeNewColumns(): string[] {
    const names = this.unreported;
    this.unreported = [];
    return names;
  }

  /** A column past the quotas is taken for a key of a map, and is read by value without a review. */
  private lookUp(name: string): InferredColumn | undefined {
    const known = this.review?.decisions.get(foldName(name)) ?? this.inferred.get(foldName(name));
    return known ?? (this.review?.reviewed.hasRoomFor(name) ? waitingColumn(name) : undefined);
  }

  /** A null in the place of an object looks like a column, but it only says that the object's fields are missing. */
  private isKnownObject(name: string): boolean {
    const prefix = `${foldName(name)}.`;
    return [...this.inferred.keys()].some((known) => known.startsWith(prefix));
  }

  private create(name: string, isNamespace: boolean): Column {
    const { declared } = this.spec;
    const fold = isNamespace ? String : foldName;
    const identity = fold(name);
    const column = new Column(name, identity);
    const inferred = this.lookUp(name);
    const chosen = declaredRole(declared, name, fold);
    const role = roleOf(declared, { ...inferred, name }, fold);
    column.role = isNamespace && role !== 'ignored' ? 'category' : role;
    column.isBaseline = declared.baseline !== undefined && fold(declared.baseline) === identity;
    if (inferred?.review) {
      // The values of a column that the user has named could only give it a scaling or a date order.
      const isDecided =
        (isNamespace || role === 'category' || role === 'text') && isNamedAsFeature(declared, name, fold);
      const isOpen = this.review !== undefined && inferred.review.state !== 'settled';
      column.isUnderReview = isOpen && givesFeatures(chosen ?? 'auto') && !(chosen && isDecided);
      column.isLenient = inferred.review.isLate && !chosen;
    }
    if (inferred?.scaling) {
      column.center = inferred.scaling.center;
      column.inverseScale = 1 / inferred.scaling.scale;
    }
    column.reading = readingOf(this.spec, column.role, inferred, chosen !== undefined);
    column.dayFirst = declared.dayFirst ?? inferred?.dayFirst;
    column.crossTerms = declared.crosses.flatMap((cross, index) =>
      cross.flatMap((pattern, term) => (matches(fold(pattern), identity) ? [3 * index + term] : [])),
    );
    // The catch-all pattern `*` does not show that the user knows of this column.
    const isMeantToBeIgnored =
      column.role === 'ignored' &&
      declared.ignore.some((pattern) => pattern !== '*' && matches(fold(pattern), identity));
    const isDecidedOrFirst = this.inferred.has(foldName(name)) || this.review?.decisions.has(foldName(name));
    const isKnown = isDecidedOrFirst || this.listed.has(foldName(name)) || isMeantToBeIgnored;
    column.isNew = column.isUnderReview || !isKnown;
    const isLate = !this.inferred.has(foldName(name));
    const mayBeReported = this.reported.size < MAX_REPORTED_COLUMNS && !this.reported.has(identity);
    if (isLate && !chosen && mayBeReported && !this.isKnownObject(name)) {
      this.reported.add(identity);
      this.unreported.push(name);
    }
    return column;
  }
}

/** Resolves a column that the user gave by name or by position (from 1) to its name. */
export const columnAt = ({ columns = [] }: Layout, chosen: string): string =>
  (/^\d+$/.test(chosen) && !columns.includes(chosen) && columns[Number(chosen) - 1]) || chosen;
