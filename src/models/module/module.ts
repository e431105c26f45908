import { FreshetError, failure, messageOf, quote, stackLocationOf, usageError } from '../../base/errors.js';
import { MAX_STATE_SIZE } from '../../learning/key-layout.js';
import type { Loss } from '../../records/spec.js';

/* The functions that a user's model module exports, and their arguments. docs/models.md documents them. */

export interface ModuleTask {
  loss: Loss;
  /** The number of classes under softmax, and otherwise 1. */
  outputs: number;
  options: Record<string, unknown>;
}

export interface Tensors {
  dense: Record<string, Float32Array>;
  /** The weights of each key of the batch. */
  sparse: Float32Array[];
}

export interface ModuleRow {
  /** Indices into `sparse`, and the features' values. */
  keys: Int32Array;
  values: Float32Array;
  label: number;
  weight: number;
}

export interface TensorDeclaration {
  sparse?: { size?: number; spread?: number };
  dense?: Record<string, { shape: number[]; spread?: number; start?(index: number): number }>;
}

export interface UpdateStep {
  /** The number of examples that the gradient sums. */
  examples: number;
  /** The number of updates of these weights so far, including this one. */
  updates: number;
  learningRate: number;
  options: Record<string, unknown>;
}

export interface UserModule {
  name: string;
  tensors(task: ModuleTask): TensorDeclaration;
  predict(model: Tensors & ModuleTask, row: ModuleRow): number | ArrayLike<number>;
  gradient(model: Tensors & ModuleTask, rows: ModuleRow[], gradients: Tensors): void;
  validate?(model: Tensors & ModuleTask, rows: ModuleRow[]): Record<string, number>;
  update?(weights: Float32Array, gradient: Float32Array, state: Float32Array, step: UpdateStep): void;
  /** The floats that `update` keeps for each weight. */
  stateSize: number;
  path: string;
}

const REQUIRED = ['tensors', 'predict', 'gradient'] as const;

/** The modules that the operator has named, by name. A stored or received model can only choose among these. */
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
  for (const functionName of [...REQUIRED, 'validate', 'update'] as const) {
    const call = exports[functionName];
    if (call === undefined && !REQUIRED.includes(functionName as never)) continue;
    if (typeof call !== 'function') throw refuse(`must export a function ${functionName}`);
    if (call.constructor.name === 'AsyncFunction')
      throw refuse(`exports an async ${functionName}; make it a plain function`);
    module[functionName] = withErrorLocation(module, functionName, call as () => never);
  }
  modules.set(name, module);
}

export function withErrorLocation<Arguments extends unknown[], Result>(
  module: UserModule,
  functionName: string,
  call: (...args: Arguments) => Result,
): (...args: Arguments) => Result {
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      if (error instanceof FreshetError) throw error;
      throw moduleFailure(module, `${functionName} threw${stackLocationOf(error)}: ${messageOf(error).slice(0, 300)}`);
    }
  };
}

/** What a spec stores about a user's model. It never includes the code. */
export interface ModuleSpec {
  name: string;
  options: Record<string, unknown>;
  /** The number of weights for each sparse key, and the standard deviation of their starting values. */
  size: number;
  spread: number;
  dense: { name: string; length: number }[];
  /** The number of floats that the module's update rule keeps for each weight. Absent if it has no update rule. */
  stateSize?: number;
}

declare module '../../records/spec.js' {
  interface ModelSpec {
    module?: ModuleSpec;
  }
}
