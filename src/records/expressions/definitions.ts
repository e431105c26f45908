import { usageError } from '../../base/errors.js';
import { foldName } from '../features/column-names.js';
import {
  type Declarations,
  type InferredColumn,
  isSparseFormat,
  type Layout,
  type ModelSpec,
  type SuppliedColumn,
} from '../spec.js';
import { readsOf } from './check.js';

/*
 * A raw column comes from the record. A computed one is derived by an expression, or supplied beside the record. This
 * file works out which columns each computed one depends on.
 */

/** The parts of a spec that say what is computed. */
export interface Computation extends Pick<ModelSpec, 'supplied'> {
  declared: Pick<Declarations, 'filter' | 'derive'>;
}

/** The parts of a spec that evaluation needs. */
export type ExpressionSpec = Pick<ModelSpec, 'declared' | 'columns' | 'supplied'>;

/** What an expression reads, directly or through other columns. */
export interface Dependencies {
  computed: Set<Definition>;
  /** The raw columns, by their folded names. */
  raw: Map<string, string>;
}

/** A computed column. */
export interface Definition extends Dependencies {
  name: string;
  folded: string;
  /** Names the column in messages. */
  setting: string;
  /** It is absent for a supplied column. */
  expression?: string;
  /** The kind of a supplied column. */
  kind?: SuppliedColumn['kind'];
  /** The number of computed columns before this one. Only those are visible to its expression. */
  position: number;
}

export const hasExpressions = ({ declared: { filter, derive }, supplied }: Computation): boolean =>
  filter !== undefined || Boolean(derive?.length) || supplied !== undefined;

export function withoutFilter<Spec extends Computation>(spec: Spec): Spec {
  return { ...spec, declared: { ...spec.declared, filter: undefined } };
}

/** The computed columns of a spec, in the order of their evaluation. */
export class Definitions {
  readonly all: Definition[] = [];
  /** The filter sees only this many computed columns, since it decides which records are given supplied values. */
  readonly seenByFilter: number;

  /** `section` is where the user wrote `derive`. */
  constructor({ declared, supplied }: Computation, section = 'input') {
    for (const [name, expression] of declared.derive ?? []) this.add(name, `${section}.derive.${name}`, expression);
    this.seenByFilter = this.all.length;
    for (const column of supplied?.columns ?? []) {
      const setting = supplied?.section ? `${supplied.section}.features.${column.name}` : column.name;
      this.add(column.name, setting, undefined, column);
    }
    for (const [name, expression] of supplied?.derive ?? [])
      this.add(name, supplied?.section ? `${supplied.section}.derive.${name}` : name, expression);
  }

  /** Finds a computed column among the first `visible` ones. A name that is not found means a raw column. */
  named(name: string, visible = this.all.length): Definition | undefined {
    const folded = foldName(name);
    return this.all.findLast((definition) => definition.position < visible && definition.folded === folded);
  }

  dependenciesOf(expression: string | undefined, setting: string, visible = this.all.length): Dependencies {
    const computed = new Set<Definition>();
    const raw = new Map<string, string>();
    for (const { name } of expression === undefined ? [] : readsOf(expression, setting)) {
      const definition = this.named(name, visible);
      for (const used of definition ? [...definition.computed, definition] : []) computed.add(used);
      for (const [folded, spelling] of definition?.raw ?? [[foldName(name), name]]) raw.set(folded, spelling);
    }
    return { computed, raw };
  }

  private add(name: string, setting: string, expression: string | undefined, supplied?: SuppliedColumn): void {
    const position = this.all.length;
    const dependencies = this.dependenciesOf(expression ?? supplied?.key, setting);
    const kind = supplied?.kind;
    this.all.push({ name, folded: foldName(name), setting, expression, kind, position, ...dependencies });
  }
}

/** Returns the raw columns that the filter and the computed columns read. The name of an object covers its fields. */
export function rawColumnsRead(computation: Computation): string[] {
  const definitions = new Definitions(computation);
  const filter = definitions.dependenciesOf(computation.declared.filter, 'input.filter', definitions.seenByFilter);
  const forSupplier = (computation.supplied?.reads ?? []).map(([setting, expression]) =>
    definitions.dependenciesOf(expression, setting, definitions.seenByFilter),
  );
  return [...new Map([filter, ...forSupplier, ...definitions.all].flatMap(({ raw }) => [...raw])).values()];
}

/** Returns what was inferred about the records' own columns, including those that a computed column replaces. */
export const rawColumnsOf = ({ columns }: Pick<ModelSpec, 'columns'>): InferredColumn[] =>
  columns.flatMap((column) => (column.computed ? (column.computed.replaces ?? []) : column));

/** Refuses expressions for sparse text, which has no columns for them to read. */
export function requireColumns(declared: Computation['declared'], { format }: Layout, section = 'input'): void {
  if (!hasExpressions({ declared }) || !isSparseFormat(format)) return;
  const setting = `${section}.${declared.derive?.length ? 'derive' : 'filter'}`;
  throw usageError(`${setting}: expressions read columns, and ${format} text has none. Use ${section}.module.`);
}
