import type { ModelSpec } from '../spec.js';
import { foldName } from './columns.js';

/** An object with this many different keys is a map: its keys are data, and there will always be more of them. */
export const MAP_KEYS = 200;
/** The same for the top level of a record, which may have many more columns of its own. */
export const TOP_LEVEL_MAP_KEYS = 1000;
const MAX_COLUMNS = 2000;
const MAX_NAME_LENGTH = 200;

/** The top-level field that a dotted name is nested in, or '' for a name at the top level. */
export const outermostOf = (name: string): string => name.slice(0, Math.max(0, name.indexOf('.')));

/** The columns that a model has learned although its first records lacked them. A map cannot crowd the others out. */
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

  /** Returns whether the name is new, and there was room for it. */
  add(name: string): boolean {
    const folded = foldName(name);
    if (this.folded.has(folded) || this.size >= MAX_COLUMNS || folded.length > MAX_NAME_LENGTH) return false;
    const outermost = outermostOf(folded);
    const siblings = this.sizes.get(outermost) ?? 0;
    if (siblings >= (outermost ? MAP_KEYS : TOP_LEVEL_MAP_KEYS)) return false;
    this.sizes.set(outermost, siblings + 1);
    this.folded.add(folded);
    return true;
  }

  addAll(names: Iterable<string>): void {
    for (const name of names) this.add(name);
  }

  /** The names in the order in which they came, from this one on. */
  since(first: number): string[] {
    return first < this.size ? [...this.folded].slice(first) : [];
  }

  /** Sorted, so that a stored list does not depend on which worker met a column first. Undefined if there are none. */
  save(): string[] | undefined {
    return this.size > 0 ? [...this.folded].sort() : undefined;
  }
}

/** The spec as a model file or a server has it, which lists these columns as well. */
export function withLaterColumns(spec: ModelSpec, lists: (string[] | undefined)[]): ModelSpec {
  const laterColumns = new LaterColumns([spec.laterColumns, ...lists].flatMap((names) => names ?? [])).save();
  return laterColumns ? { ...spec, laterColumns } : spec;
}
