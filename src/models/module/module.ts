import { FreshetError, failure, messageOf, placeOf, quote, usageError } from '../../base/errors.js';
import { MAX_STATE_SIZE } from '../../learning/key-layout.js';
import type { Loss } from '../../records/spec.js';

/* What a user's model module exports, and is given. docs/models.md is its manual. */

export interface Task {
  loss: Loss;
  /** The number of classes under softmax, and else 1. */
  outputs: number;
  options: Record<string, unknown>;
}

export interface Tensors {
  dense: Record<string, Float32Array>;
  /** The weights of each key of the batch. */
  sparse: Float32Array[];
}

export interface Row {
  /** Indices into `sparse`, and the features' values. */
  keys: Int32Array;
  values: Float32Array;
  label: number;
  weight: number;
}

export interface Declaration {
  sparse?: { size?: number; spread?: number };
  dense?: Record<string, { shape: number[]; spread?: number; start?(index: number): number }>;
}

export interface Step {
  /** The examples that the gradient sums, and the updates of these weights so far, this one included. */
  examples: number;
  updates: number;
  learningRate: number;
  options: Record<string, unknown>;
}

export interface UserModule {
  name: string;
  tensors(task: Task): Declaration;
  predict(model: Tensors & Task, row: Row): number | ArrayLike<number>;
  gradient(model: Tensors & Task, rows: Row[], gradients: Tensors): void;
  validate?(model: Tensors & Task, rows: Row[]): Record<string, number>;
  update?(weights: Float32Array, gradient: Float32Array, state: Float32Array, step: Step): void;
  /** The floats that `update` keeps for each weight. */
  stateSize: number;
  path: string;
}

const REQUIRED = ['tensors', 'predict', 'gradient'] as const;

/** Those that this thread's operator has named. A stored or received model only ever picks one of them, by its name. */
const modules = new Map<string, UserModule>();

export const hasRule = (name: string, stateSize: number): boolean =>
  modules.get(name)?.update !== undefined && modules.get(name)?.stateSize === stateSize;

export function moduleNamed(name: string): UserModule {
  const found = modules.get(name);
  if (found) return found;
  throw usageError(
    `The model needs the code of the module ${quote(name)}. Name its file with --module or model.module.`,
  );
}

export function moduleAt(path: string): UserModule {
  return [...modules.values()].find((module) => module.path === path) as UserModule;
}

export const moduleFailure = ({ path }: UserModule, problem: string): FreshetError =>
  failure(`The model module ${path} failed: ${problem}.`);

/** Checks a module's exports, and makes each of its functions report an error with the place where it was thrown. */
export function registerModule(path: string, exports: Record<string, unknown>): void {
  const refuse = (problem: string): FreshetError => usageError(`model.module: ${path} ${problem}. See docs/models.md.`);
  const { name, stateSize = 0 } = exports;
  if (typeof name !== 'string' || !/^[\w.-]{1,100}$/.test(name))
    throw refuse('must export a name of letters, digits, dots and dashes');
  if (!Number.isInteger(stateSize) || (stateSize as number) < 0 || (stateSize as number) > MAX_STATE_SIZE)
    throw refuse(`exports a stateSize that is not a whole number from 0 to ${MAX_STATE_SIZE}`);
  const other = modules.get(name)?.path;
  if (other && other !== path) throw refuse(`has the same name as ${other}; give each its own`);
  const module = { name, stateSize, path } as UserModule;
  for (const part of [...REQUIRED, 'validate', 'update'] as const) {
    const call = exports[part];
    if (call === undefined && !REQUIRED.includes(part as never)) continue;
    if (typeof call !== 'function') throw refuse(`must export a function ${part}`);
    if (call.constructor.name === 'AsyncFunction') throw refuse(`exports an async ${part}; make it a plain function`);
    module[part] = guarded(module, part, call as () => never);
  }
  modules.set(name, module);
}

export function guarded<Arguments extends unknown[], Result>(
  module: UserModule,
  part: string,
  call: (...given: Arguments) => Result,
): (...given: Arguments) => Result {
  return (...given) => {
    try {
      return call(...given);
    } catch (error) {
      if (error instanceof FreshetError) throw error;
      throw moduleFailure(module, `${part} threw${placeOf(error)}: ${messageOf(error).slice(0, 300)}`);
    }
  };
}

/** A user's model, without its code. */
export interface ModuleSpec {
  name: string;
  options: Record<string, unknown>;
  /** The weights of each sparse key, and the deviation of their starting values. */
  size: number;
  spread: number;
  dense: { name: string; length: number }[];
  /** Set if it has an update rule: the floats that the rule keeps for each weight. */
  stateSize?: number;
}

declare module '../../records/spec.js' {
  interface ModelSpec {
    module?: ModuleSpec;
  }
}
