import { JsonText, toJsonText } from '../formats/json-text.js';
import type { ModelSpec } from '../spec.js';
import * as op from './assembly/protocol.js';

/*
 * A plan tells the kernel how to read the records of one schema. It is a graph of steps, with one for each value. The
 * kernel either gives exactly what the TypeScript decoder gives, or leaves the record to that decoder.
 */

/** assembly/protocol.ts says which fields each operation uses. */
export interface Step {
  operation: number;
  number?: number;
  size?: number;
  tag?: number;
  text?: string;
  /** The name of a field. */
  key?: string;
  /** All the steps of one record type share this array, which is how a type can contain itself. */
  children?: Step[];
  other?: Step;
}

export interface Plan {
  root: Step;
  /** The number of bytes before the value, such as a schema's id. Records with the same such bytes have the same plan. */
  prefixBytes: number;
  maxDepth: number;
}

/** Returns the plan for the record between these offsets, or undefined if only `decode` can read it. It may throw as that does. */
export type FindPlan = (bytes: Buffer, start: number, end: number, spec?: ModelSpec) => Plan | undefined;

/** Reads the records of a schema. `spec` belongs to the model that will read the data. */
export interface SchemaDecoder {
  /** Turns a record into plain data. */
  decode(record: Buffer, spec?: ModelSpec): unknown;
  findPlan?: FindPlan;
}

export const UNSUPPORTED: Step = { operation: op.UNSUPPORTED };

/** A lone surrogate has no UTF-8. */
const LONE_SURROGATE = /\p{Cs}/u;

/** Returns the step that gives a value of plain data, and reads no bytes. */
export function constantStep(value: unknown): Step {
  if (value === null || value === undefined) return { operation: op.NULL };
  if (Array.isArray(value)) return { operation: op.LIST_CONSTANT, children: value.map(constantStep) };
  if (value instanceof Map)
    return {
      operation: op.OBJECT_CONSTANT,
      children: [...value].map(([key, item]) => ({ ...constantStep(item), key })),
    };
  if (value instanceof Buffer) return constantStep(value.toString('base64'));
  if (typeof value === 'string')
    return LONE_SURROGATE.test(value) ? UNSUPPORTED : { operation: op.STRING_CONSTANT, text: value };
  const isBare = typeof value === 'boolean' || typeof value === 'bigint' || value instanceof JsonText;
  return isBare || Number.isFinite(value) ? { operation: op.BARE_CONSTANT, text: toJsonText(value, 0) } : UNSUPPORTED;
}
