import { spend, spendOnText } from '../evaluation.js';
import { asList, asText, type Present, type Value } from '../value.js';

/** What is known about an expression's value before any record is read. */
export type StaticType = 'number' | 'text' | 'boolean' | 'time' | 'list' | 'any';

/** Converts an argument for a function, or throws a Rejection. A constant argument is converted once, at the start. */
export interface Parameter<Argument = unknown> {
  (value: Present): Argument;
  /** Set if the argument must be written in the expression, and cannot come from a record. */
  mustBeConstant?: boolean;
}

/** A function of the language. Its result is missing if an argument is, so `call` never sees a missing one. */
export interface Signature {
  result: StaticType;
  parameters: Parameter[];
  /** The number of parameters that every call must give. */
  required: number;
  /** Set if the last parameter may be repeated. */
  isVariadic?: boolean;
  /** Set if a constant call is a mistake when its result is missing. It describes what the argument should be. */
  expects?: string;
  call(...args: unknown[]): Value;
}

export function define<Arguments extends unknown[]>(
  result: StaticType,
  parameters: { [Index in keyof Arguments]-?: Parameter<Arguments[Index]> },
  call: (...args: Arguments) => Value,
  options: Partial<Pick<Signature, 'required' | 'isVariadic' | 'expects'>> = {},
): Signature {
  const list = parameters as Parameter[];
  return { result, parameters: list, required: list.length, call: call as Signature['call'], ...options };
}

export const anyValue = (value: Present): Present => value;

export function text(value: Present): string {
  const converted = asText(value);
  spendOnText(converted.length);
  return converted;
}

/** Gives the items of a list that are not missing. */
export function items(value: Present): Present[] {
  const list = asList(value);
  spend(list.length);
  return list.filter((item) => item !== null);
}
