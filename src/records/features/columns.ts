import type { ColumnKind, Declarations, InferredColumn, Layout, ModelSpec } from '../spec.js';
import { hashText, type Key } from './hash.js';
import { readingOf, ValueReading } from './reading.js';

/** How a column's values are used. `auto` decides for each value, in a column that inference never saw. */
export type Role = ColumnKind | 'auto' | 'label' | 'weight' | 'id';

/** A column of a table, a path in a JSON record, or a namespace of a sparse format. */
export class Column implements Key {
  readonly high: number;
  readonly low: number;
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

  constructor(
    readonly name: string,
    identity: string,
  ) {
    ({ high: this.high, low: this.low } = hashText(identity));
  }
}

/** Column names match whatever their case or Unicode form. Namespaces do not: in VW text, `a` and `A` differ. */
export const foldName = (name: string): string => name.trim().normalize('NFC').toLowerCase();

/** Whether a name, or one of the objects that it is nested in, matches a pattern in which `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const [first, ...parts] = pattern.split('*');
  if (parts.length === 0) return name === pattern || name.startsWith(`${pattern}.`);
  if (!name.startsWith(first)) return false;
  const last = parts.pop() as string;
  let at = first.length;
  for (const part of parts) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.length - last.length >= at && name.endsWith(last);
}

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
  let best: { role: Role; letters: number } | undefined;
  for (const [list, role] of KIND_LISTS) {
    for (const pattern of declared[list]) {
      const letters = pattern.replaceAll('*', '').length;
      if (matches(fold(pattern), folded) && letters > (best?.letters ?? -1)) best = { role, letters };
    }
  }
  return best?.role;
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

/** Records keyed by ids would add columns without end, so a cache is cleared at this size. Clearing changes no key. */
export const MAX_CACHED_COLUMNS = 65_536;
const MAX_REPORTED_COLUMNS = 100;

/** Creates and caches each Column, with the role and scaling that the spec gives it. */
export class ColumnCatalog {
  private readonly inferred: Map<string, InferredColumn>;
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

  /** Returns the columns seen since the last call that were neither inferred nor declared. */
  takeNewColumns(): string[] {
    const names = this.unreported;
    this.unreported = [];
    return names;
  }

  private create(name: string, isNamespace: boolean): Column {
    const { declared } = this.spec;
    const fold = isNamespace ? String : foldName;
    const identity = fold(name);
    const column = new Column(name, identity);
    const inferred = this.inferred.get(foldName(name));
    const chosen = declaredRole(declared, name, fold);
    if (isNamespace) column.role = (chosen ?? inferred?.kind) === 'ignored' ? 'ignored' : 'category';
    else column.role = chosen ?? inferred?.kind ?? 'auto';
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
    column.isNew = !inferred && !this.listed.has(foldName(name)) && !isMeantToBeIgnored;
    if (!inferred && !chosen && this.reported.size < MAX_REPORTED_COLUMNS && !this.reported.has(identity)) {
      this.reported.add(identity);
      this.unreported.push(name);
    }
    return column;
  }
}

/** Resolves a column that the user gave by name or by position (from 1) to its name. */
export const columnAt = ({ columns = [] }: Layout, chosen: string): string =>
  (/^\d+$/.test(chosen) && !columns.includes(chosen) && columns[Number(chosen) - 1]) || chosen;
