import { createRequire } from 'node:module';
import type * as Cel from '@marcbachmann/cel-js';
import { messageOf, usageError } from '../../base/errors.js';

export type Node = Cel.ASTNode;

const MAX_LENGTH = 20_000;
const EXCERPT_BEFORE = 30;
const EXCERPT_AFTER = 30;

const ODD_NAME = 'Write a column with such a name as column("NAME").';

/** The library takes some tens of milliseconds to load, which a pipeline without expressions should not pay. */
let library: typeof Cel | undefined;

/** A fault in an expression's text, at an index of that text. */
export class ExpressionError extends Error {
  constructor(
    readonly at: number,
    problem: string,
    readonly remedy = '',
  ) {
    super(problem);
  }

  /** Returns the error for the user, which names the setting and marks the place. */
  in(setting: string, expression: string): Error {
    const { at } = this;
    const before = (at > EXCERPT_BEFORE ? '...' : '') + expression.slice(Math.max(0, at - EXCERPT_BEFORE), at);
    const after = expression.slice(at, at + EXCERPT_AFTER) + (at + EXCERPT_AFTER < expression.length ? '...' : '');
    const excerpt = `${before}▸${after}`.replace(/\s+/g, ' ').trim();
    return usageError(`${setting}: at character ${at + 1} of \`${excerpt}\`, ${this.message}. ${this.remedy}`.trim());
  }
}

/** Guesses what was meant by the text that the parser stopped at. */
function remedyFor(found: string): string {
  if (found === '=') return 'Compare with ==.';
  if (/^(and|or|not|&|\|)$/i.test(found)) return 'Combine conditions with &&, || and !.';
  if (found === '^' || found === '*') return 'Raise to a power with pow(x, y).';
  return /^[\p{L}_`]/u.test(found) ? `An operator may be missing. ${ODD_NAME}` : '';
}

function describeFault(expression: string, { code, summary, range }: Cel.ParseError): ExpressionError {
  const at = range?.start ?? 0;
  const found = expression.slice(at, range?.end);
  if (code === 'reserved_identifier') return new ExpressionError(at, `${found} is a reserved word`, ODD_NAME);
  if (!['unexpected_character', 'unexpected_token', 'expected_token'].includes(code))
    return new ExpressionError(at, summary[0].toLowerCase() + summary.slice(1));
  if (found === '') return new ExpressionError(at, 'the expression ends too early', 'Complete it.');
  return new ExpressionError(at, `${found.slice(0, EXCERPT_AFTER)} is not expected`, remedyFor(found));
}

/** Parses CEL to its syntax tree, or throws an ExpressionError. */
export function parseExpression(expression: string): Node {
  if (expression.length > MAX_LENGTH)
    throw new ExpressionError(MAX_LENGTH, 'the expression is too long', 'Split it into several derived columns.');
  library ??= createRequire(import.meta.url)('@marcbachmann/cel-js') as typeof Cel;
  try {
    return library.parse(expression).ast;
  } catch (error) {
    throw error instanceof library.ParseError
      ? describeFault(expression, error)
      : new ExpressionError(0, messageOf(error));
  }
}

/** As the name of a column, this stands for a JSON record's outermost object. */
export const WHOLE_RECORD = '';

/** Returns the expression that reads one column, whatever characters its name has. */
export const columnExpression = (name: string): string => `column(${JSON.stringify(name)})`;
