import { FreshetError, quote } from '../../base/errors.js';
import type { Rule } from '../../base/settings/rules.js';
import { foldName } from '../features/column-names.js';
import type { Declarations } from '../spec.js';
import { compileExpression } from './compile.js';
import type { Compiled, Scope } from './compiled.js';
import { parseExpression } from './syntax.js';

/* What can be learned from an expression without any record. */

const MAX_DERIVED = 200;

/** Stands for any column. */
const UNKNOWN: Compiled = { run: () => null, type: 'any' };

export interface ColumnRead {
  name: string;
  /** Whether the expression provides for the column to be missing, as with `has` or `coalesce`. */
  isOptional: boolean;
}

/** Returns each column that an expression names. It throws a usage error for a faulty expression. */
export function readsOf(expression: string, setting = 'expression', isCondition = false): ColumnRead[] {
  const reads = new Map<string, ColumnRead>();
  const scope: Scope = {
    column(name) {
      if (!reads.has(foldName(name))) reads.set(foldName(name), { name, isOptional: false });
      return UNKNOWN;
    },
    noteOptional: (name) => reads.set(foldName(name), { name, isOptional: true }),
  };
  compileExpression(expression, setting, scope, isCondition);
  return [...reads.values()];
}

/** Returns the columns that an expression names, whether they are raw or derived. */
export const columnsOf = (expression: string): string[] => readsOf(expression).map(({ name }) => name);

/** Returns the rule that an expression is valid, for the rules of a section of the settings. */
export function checkExpression(expression: string, setting: string, isCondition = false): Rule {
  try {
    readsOf(expression, setting, isCondition);
    return [false, ''];
  } catch (error) {
    if (!(error instanceof FreshetError)) throw error;
    return [true, error.message];
  }
}

/** Whether an expression is a sum whose records decide if it adds numbers or joins texts. */
export function addsOrJoins(expression: string): boolean {
  const [isFaulty] = checkExpression(expression, '');
  if (isFaulty || parseExpression(expression).op !== '+') return false;
  return compileExpression(expression, '', { column: () => UNKNOWN }).type === 'any';
}

/** Returns the rules for the `filter` and `derive` of a section, such as `input`. */
export function expressionRules(
  section: string,
  { filter, derive = [] }: Pick<Declarations, 'filter' | 'derive'>,
): Rule[] {
  if (derive.length > MAX_DERIVED) return [[true, `${section}.derive: expected at most ${MAX_DERIVED} columns`]];
  const folded = derive.map(([name]) => foldName(name));
  const derivedRules = derive.flatMap(([name, expression], index): Rule[] => [
    [
      // A number would be taken for a position, and a star for a wildcard.
      /^\d*$|\*/.test(folded[index]),
      `${section}.derive: ${quote(name)} cannot name a column; use a word, without "*"`,
    ],
    [
      folded.indexOf(folded[index]) < index,
      `${section}.derive.${name}: an earlier column has this name, since case is ignored; rename one`,
    ],
    checkExpression(expression, `${section}.derive.${name}`),
  ]);
  return filter === undefined ? derivedRules : [checkExpression(filter, `${section}.filter`, true), ...derivedRules];
}
