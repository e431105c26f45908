import { Rejection } from '../rejection.js';
import { beginEvaluation } from './evaluation.js';
import type { StaticType } from './functions/signature.js';
import { ExpressionError, type Node } from './syntax.js';
import type { Value } from './value.js';

/** An expression as a closure over the current record. `run` throws a Rejection if the record's values do not fit. */
export interface Compiled {
  run(): Value;
  type: StaticType;
  /** Set if the value is the same for every record. */
  isConstant?: boolean;
  /** Set if the expression only reads the column of this name. */
  column?: string;
}

/** Supplies the columns that an expression reads. */
export interface Scope {
  /** A field of nested JSON has a dotted name. */
  column(name: string): Compiled;
  /** Learns that the expression provides for this column to be missing. */
  noteOptional?(name: string): void;
}

export const constant = (value: Value, type: StaticType): Compiled => ({ run: () => value, type, isConstant: true });

/** Does work that needs no record, so that its faults are reported at the start, with their place. */
export function atStart<Result>(node: Node, work: () => Result): Result {
  try {
    beginEvaluation(undefined);
    return work();
  } catch (error) {
    throw error instanceof Rejection ? new ExpressionError(node.start, error.message) : error;
  }
}

/** Returns an operation on some operands. If all of them are constant, it is computed at once. */
export function operation(node: Node, operands: Compiled[], type: StaticType, run: () => Value): Compiled {
  return operands.every(({ isConstant }) => isConstant) ? constant(atStart(node, run), type) : { run, type };
}

/** Returns the type that several alternatives share. The constant `null` fits any type. */
export function commonType(alternatives: Compiled[]): StaticType {
  const types = new Set(alternatives.filter((one) => !isNull(one)).map(({ type }) => type));
  return types.size === 1 ? [...types][0] : 'any';
}

export const isNull = ({ isConstant, run }: Compiled): boolean => isConstant === true && run() === null;

/** Refuses an operand that can never be true or false. */
export function requireCondition(node: Node, { type }: Compiled): void {
  if (type === 'time' || type === 'list')
    throw new ExpressionError(node.start, `this is a ${type}, and not a condition`, 'Compare it with something.');
}
