import { Rejection } from '../rejection.js';
import { atStart, type Compiled, commonType, isNull, operation, type Scope } from './compiled.js';
import type { StaticType } from './functions/signature.js';
import {
  add,
  addValues,
  comparison,
  divide,
  equals,
  isIn,
  itemAt,
  joinTexts,
  multiply,
  type Operator,
  remainder,
  subtract,
} from './operators.js';
import type { Node } from './syntax.js';
import { asBoolean, asNumeric, type Value, withoutPointZero } from './value.js';

/* Compiles the binary operators. */

const OPERATORS: Record<string, [Operator, StaticType]> = {
  '-': [subtract, 'any'],
  '*': [multiply, 'number'],
  '/': [divide, 'number'],
  '%': [remainder, 'number'],
  '==': [equals, 'boolean'],
  '!=': [(left, right) => !equals(left, right), 'boolean'],
  '<': [comparison((difference) => difference < 0), 'boolean'],
  '<=': [comparison((difference) => difference <= 0), 'boolean'],
  '>': [comparison((difference) => difference > 0), 'boolean'],
  '>=': [comparison((difference) => difference >= 0), 'boolean'],
  in: [isIn, 'boolean'],
  '[]': [itemAt, 'any'],
};

function applying(node: Node, left: Compiled, right: Compiled, operator: Operator, type: StaticType): Compiled {
  const { run: readLeft } = left;
  const { run: readRight } = right;
  return operation(node, [left, right], type, () => {
    const a = readLeft();
    const b = readRight();
    return a === null || b === null ? null : operator(a, b);
  });
}

/** An id is joined in one spelling, whether a data frame or a program wrote it. */
function asJoined(operand: Compiled): Compiled {
  if (operand.column === undefined) return operand;
  const run = (): Value => {
    const value = operand.run();
    return typeof value === 'string' ? withoutPointZero(value) : value;
  };
  return { run, type: operand.type };
}

/** If the text of the expression shows whether `+` adds or joins, no record can change that. */
function compilePlus(node: Node, left: Compiled, right: Compiled): Compiled {
  const types = [left.type, right.type];
  if (types.includes('text')) return applying(node, asJoined(left), asJoined(right), joinTexts, 'text');
  if (types.includes('time')) return applying(node, left, right, addValues, 'any');
  if (types.includes('number')) return applying(node, left, right, addValues, 'number');
  return applying(node, left, right, add, commonType([left, right]) === 'list' ? 'list' : 'any');
}

/** A long list of texts is searched by hashing. */
function membership({ isConstant, run }: Compiled): Operator {
  const list = isConstant ? run() : null;
  if (!Array.isArray(list) || !list.every((item) => typeof item === 'string')) return isIn;
  const texts = new Set(list.map(withoutPointZero));
  return (item) => (typeof item === 'string' ? texts.has(withoutPointZero(item)) : isIn(item, list));
}

/** Returns true, false, null for a missing condition, or the Rejection of one that failed. */
function tryCondition(run: () => Value): boolean | null | Rejection {
  try {
    const value = run();
    return value === null ? null : asBoolean(value);
  } catch (error) {
    if (error instanceof Rejection && error.reason !== 'too_large') return error;
    throw error;
  }
}

/** Either side can decide the result, even if the other is missing or fails. `decisive` is the value that does. */
export function compileLogic(node: Node, left: Compiled, right: Compiled, decisive: boolean): Compiled {
  return operation(node, [left, right], 'boolean', () => {
    const a = tryCondition(left.run);
    if (a === decisive) return a;
    const b = tryCondition(right.run);
    if (b === decisive) return b;
    if (a instanceof Rejection) throw a;
    if (b instanceof Rejection) throw b;
    return a === null ? a : b;
  });
}

export function compilePresence(node: Node, operand: Compiled, isPresent: boolean, scope: Scope): Compiled {
  if (operand.column !== undefined) scope.noteOptional?.(operand.column);
  return operation(node, [operand], 'boolean', () => (operand.run() !== null) === isPresent);
}

export function compileBinary(node: Node, left: Compiled, right: Compiled, scope: Scope): Compiled {
  const { op } = node;
  if ((op === '==' || op === '!=') && (isNull(left) || isNull(right)))
    return compilePresence(node, isNull(left) ? right : left, op === '!=', scope);
  if (op === '+') return compilePlus(node, left, right);
  if (op === 'in') return applying(node, left, right, membership(right), 'boolean');
  const [operator, type] = OPERATORS[op];
  if (type === 'number')
    for (const [index, { isConstant, run }] of [left, right].entries())
      if (isConstant) atStart((node.args as Node[])[index], () => asNumeric(run() ?? 0));
  return applying(node, left, right, operator, op === '-' && commonType([left, right]) === 'number' ? 'number' : type);
}
