import type { InferredColumn, ModelSpec } from '../spec.js';
import { foldName } from './column-names.js';

/** An object with this many distinct keys is treated as a map, whose keys are data and have no bound. */
export const MAP_KEYS = 200;
/** The threshold for a record's top level, which may have many more real columns. */
export const TOP_LEVEL_MAP_KEYS = 1000;
const MAX_COLUMNS = 2000;
const MAX_NAME_LENGTH = 200;

/** Returns the top-level field that a dotted name is nested in, or '' for a top-level name. */
export const outermostOf = (name: string): string => name.slice(0, Math.max(0, name.indexOf('.')));

/** The learned columns that first appeared after inference. Each object has a quota, so a map cannot crowd out others. */
export class LaterColumns {
  private readonly folded = new Set<string>();
  private readonly sizes = new Map<string, number>();

  constructor(names: Iterable<string> = []) {
    this.addAll(names);
  }

  get size(): number {
    return this.folded.size;
  }

  has(name: string): boolean {
    return this.folded.has(foldName(name));
  }

  hasRoomFor(name: string): boolean {
    const folded = foldName(name);
    const outermost = outermostOf(folded);
    const quota = outermost ? MAP_KEYS : TOP_LEVEL_MAP_KEYS;
    return this.size < MAX_COLUMNS && folded.length <= MAX_NAME_LENGTH && (this.sizes.get(outermost) ?? 0) < quota;
  }

  /** Returns whether the name was added. It is not if it is already known, is too long, or exceeds a quota. */
  add(name: string): boolean {
    const folded = foldName(name);
    if (this.folded.has(folded) || !this.hasRoomFor(folded)) return false;
    const outermost = outermostOf(folded);
    this.sizes.set(outermost, (this.sizes.get(outermost) ?? 0) + 1);
    this.folded.add(folded);
    return true;
  }

  addAll(names: Iterable<string>): void {
    for (const name of names) this.add(name);
  }

  /** Returns the names from index `first` on, in the order in which they were added. */
  since(first: number): string[] {
    return first < this.size ? [...this.folded].slice(first) : [];
  }

  /**
   * Returns the names, if any. They are sorted, so that a stored list does not depend on which worker saw a column
   * first.
   */
  save(): string[] | undefined {
    return this.size > 0 ? [...this.folded].sort() : undefined;
  }
}

/** Returns the columns that are or were under review. They share the quotas of later columns. */
export const reviewedAmong = (columns: InferredColumn[]): LaterColumns =>
  new LaterColumns(columns.flatMap(({ name, review }) => (review ? [name] : [])));

/** Returns the spec with these decisions, each of which replaces any earlier one about its column. */
export function withDecisions(spec: ModelSpec, decisions: InferredColumn[]): ModelSpec {
  if (decisions.length === 0) return spec;
  const byName = new Map([...spec.columns, ...decisions].map((column) => [foldName(column.name), column]));
  return { ...spec, columns: [...byName.values()] };
}

/** Returns the spec with these columns added to `laterColumns`, for a model file or a server. */
export function withLaterColumns(spec: ModelSpec, lists: (string[] | undefined)[]): ModelSpec {
  const laterColumns = new LaterColumns([spec.laterColumns, ...lists].flatMap((names) => names ?? [])).save();
  return laterColumns ? { ...spec, laterColumns } : spec;
}
