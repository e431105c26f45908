import { quote } from '../../base/errors.js';
import { nearestTo } from '../../base/suggest.js';
import { atStart, type Compiled, operation } from './compiled.js';
import { NUMBER_FUNCTIONS } from './functions/numbers.js';
import type { Parameter, Signature } from './functions/signature.js';
import { TEXT_FUNCTIONS } from './functions/texts.js';
import { TIME_FUNCTIONS } from './functions/times.js';
import { ExpressionError, type Node } from './syntax.js';
import type { Value } from './value.js';

/* Compiles calls of the functions whose result is missing if an argument is. */

const FUNCTIONS = new Map(Object.entries({ ...NUMBER_FUNCTIONS, ...TEXT_FUNCTIONS, ...TIME_FUNCTIONS }));

/** The functions that compile.ts handles itself. */
const SPECIAL_FORMS = ['column', 'has', 'coalesce', 'exists', 'all', 'exists_one', 'filter', 'map'];

export const FUNCTION_NAMES = [...FUNCTIONS.keys(), ...SPECIAL_FORMS];

/** What other languages call some of the functions. */
const OTHER_NAMES = new Map(
  Object.entries({
    ln: 'log',
    len: 'size',
    length: 'size',
    least: 'min',
    greatest: 'max',
    default: 'coalesce',
    ifnull: 'coalesce',
    haversine: 'distance',
    hour: 'getHours',
    weekday: 'getDayOfWeek',
    float: 'double',
    str: 'string',
  }),
);

/** Stands for a missing argument, since a converted one may be null. */
const MISSING = Symbol('missing');

function unknownFunction(node: Node, name: string): ExpressionError {
  const problem = `there is no function ${quote(name)}`;
  if (name === 'now') return new ExpressionError(node.start, problem, 'Expressions have no clock: use a time column.');
  const meant = OTHER_NAMES.get(name) ?? nearestTo(name, FUNCTION_NAMES);
  const remedy = meant ? `Did you mean ${quote(meant)}?` : 'docs/expressions.md lists the functions.';
  return new ExpressionError(node.start, problem, remedy);
}

function checkCount(node: Node, name: string, { parameters, required, isVariadic }: Signature, count: number): void {
  if (count >= required && (isVariadic || count <= parameters.length)) return;
  const most = parameters.length > required ? ` or ${parameters.length}` : '';
  const expected = `${required}${isVariadic ? ' or more' : most}`;
  const problem = `${name} takes ${expected} ${expected === '1' ? 'argument' : 'arguments'}, and has ${count}`;
  throw new ExpressionError(node.start, problem, node.op === 'rcall' ? 'The value before the dot is the first.' : '');
}

function argumentOf(node: Node, { run, isConstant }: Compiled, convert: Parameter): () => unknown {
  const read = (): unknown => {
    const value = run();
    return value === null ? MISSING : convert(value);
  };
  if (isConstant) {
    const converted = atStart(node, read);
    return () => converted;
  }
  if (convert.mustBeConstant) throw new ExpressionError(node.start, 'a pattern must be quoted text');
  return read;
}

/** Calls with one or two arguments are the usual ones, and need no array. */
function caller({ call }: Signature, args: (() => unknown)[]): () => Value {
  const [first, second] = args;
  if (args.length === 1)
    return () => {
      const a = first();
      return a === MISSING ? null : call(a);
    };
  if (args.length === 2)
    return () => {
      const a = first();
      const b = second();
      return a === MISSING || b === MISSING ? null : call(a, b);
    };
  return () => {
    const values = args.map((read) => read());
    return values.includes(MISSING) ? null : call(...values);
  };
}

/** In `x.f(y)`, the first argument is `x`. */
export function compileCall(node: Node, name: string, nodes: Node[], compile: (node: Node) => Compiled): Compiled {
  const signature = FUNCTIONS.get(name);
  if (!signature) throw unknownFunction(node, name);
  checkCount(node, name, signature, nodes.length);
  const { parameters, result, expects } = signature;
  const operands = nodes.map(compile);
  const args = operands.map((operand, index) =>
    argumentOf(nodes[index], operand, parameters[Math.min(index, parameters.length - 1)]),
  );
  const compiled = operation(node, operands, result, caller(signature, args));
  if (expects && compiled.isConstant && compiled.run() === null && operands[0].run() !== null)
    throw new ExpressionError(nodes[0].start, `this is not ${expects}`);
  return compiled;
}
