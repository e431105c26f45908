import { quote } from '../../base/errors.js';
import { suggest } from '../../base/suggest.js';
import { readsOf } from '../../records/expressions/check.js';
import { type Computation, Definitions } from '../../records/expressions/definitions.js';
import { foldName, matches } from '../../records/features/column-names.js';
import { KIND_LISTS } from '../../records/features/columns.js';
import type { Declarations } from '../../records/spec.js';
import { likelyIntended } from './declarations.js';

/* Finds the misspelt names among the columns that expressions and other settings read. */

/** A column that a setting reads. */
export interface NamedColumn {
  setting: string;
  /** It may be a pattern, or the name of a JSON object. */
  name: string;
  /** Set if the setting provides for the column to be absent. It is then refused only if it resembles another. */
  isOptional?: boolean;
}

/** Returns the columns that an expression reads. */
export function columnsNamedBy(expression: string, setting: string): NamedColumn[] {
  return readsOf(expression, setting).map((read) => ({ ...read, setting }));
}

/** Returns the raw columns that a filter and the computed columns read. `section` is where the user wrote them. */
export function inputsNamedIn(computation: Computation, section = 'input'): NamedColumn[] {
  const definitions = new Definitions(computation, section);
  const { filter } = computation.declared;
  const filtering = { expression: filter, setting: `${section}.filter`, position: definitions.seenByFilter };
  const forSupplier = (computation.supplied?.reads ?? []).map(([setting, expression]) => ({
    setting,
    expression,
    position: definitions.seenByFilter,
  }));
  return [filtering, ...forSupplier, ...definitions.all].flatMap(({ expression, setting, position }) =>
    expression === undefined
      ? []
      : columnsNamedBy(expression, setting).filter(({ name }) => !definitions.named(name, position)),
  );
}

/** A list that ends a name with `*` announces a column which comes later. */
function isAnnounced(name: string, declared: Declarations | undefined): boolean {
  const patterns = KIND_LISTS.flatMap(([list]) => declared?.[list] ?? []).map(foldName);
  return patterns.some((pattern) => pattern !== '*' && pattern.endsWith('*') && matches(pattern, foldName(name)));
}

export interface NameCheck {
  /** The names that the settings may use. */
  names: string[];
  /** Whether a name is refused even if it resembles no column. */
  isStrict: boolean;
  /** Whether records may gain columns later, as all but the rows of a table can. */
  mayGrow: boolean;
  /** Their patterns may announce such columns. */
  declared?: Declarations;
  /** The computed columns that are not among `names`, because they come too late to be read. */
  later?: string[];
  /** The setting that holds the expressions which are computed last. */
  lastSetting?: string;
}

/** Returns a message for each setting that names a column which the data does not have. */
export function misspeltNames(
  named: NamedColumn[],
  { names, isStrict, mayGrow, declared, later = [], lastSetting }: NameCheck,
): string[] {
  const folded = names.map(foldName);
  return named.flatMap(({ setting, name, isOptional }) => {
    if (folded.some((known) => matches(foldName(name), known))) return [];
    if (mayGrow && (name.includes('*') || isAnnounced(name, declared))) return [];
    const problem = `${setting}: the data has no column ${quote(name)}.`;
    const place = lastSetting && !setting.startsWith(lastSetting) ? `, or to ${lastSetting}` : '';
    if (later.some((other) => foldName(other) === foldName(name)))
      return `${problem} That column is computed later, and an expression can read only earlier ones. Move the expression after it${place}.`;
    const meant = likelyIntended(name, [...names, ...later]);
    if (meant === undefined && (isOptional || !isStrict)) return [];
    const hint = meant === undefined ? suggest(name, names) : `Did you mean ${quote(meant)}?`;
    const announcement = ` If it comes later, list ${quote(`${name}*`)} under its kind, or in input.ignore.`;
    return `${problem} ${hint}${mayGrow && declared ? announcement : ''}`;
  });
}
