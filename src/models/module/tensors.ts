import { quote } from '../../base/errors.js';
import { PINNED_SCALE, SCALE_PLACE, type Shape, weightPlaces, widthOf } from '../../learning/key-layout.js';
import { startingValue } from '../../learning/optimizers/groups.js';
import { hashInteger, hashText } from '../../records/features/hash.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ModuleSpec } from './module.js';
import { type ModuleTask, moduleFailure, moduleNamed, type UserModule, withErrorLocation } from './module.js';

/* A dense tensor is cut into pieces as long as a sparse key's weights, and each piece is a key like any other. */

const MAX_SPARSE_SIZE = 1024;
const MAX_DENSE_WEIGHTS = 1 << 21;
/** No column's hash uses this seed, so the keys of pieces are independent of the keys of features. */
const TENSOR_SEED = { high: 0x452821e6, low: 0x38d01377 };

export const userShape = ({ module }: ModelSpec): Shape => ({ groups: (module?.size ?? 1) - 1, size: 1 });

export const taskOf = ({ loss, classes }: ModelSpec, options: ModuleTask['options']): ModuleTask => ({
  loss,
  outputs: classes?.length ?? 1,
  options,
});

/** Asks a module for its tensors, checks them, and returns what a spec stores about them. */
export function describeModule(module: UserModule, task: ModuleTask): ModuleSpec {
  const { sparse: { size = 1, spread = 0 } = {}, dense = {} } = module.tensors(task) ?? {};
  const check = (condition: unknown, problem: string): void => {
    if (!condition) throw moduleFailure(module, `tensors returned ${problem}`);
  };
  const isCount = (value: number): boolean => Number.isInteger(value) && value >= 1;
  const isSpread = (value: number): boolean => typeof value === 'number' && value >= 0 && value <= 1000;
  check(isCount(size) && size <= MAX_SPARSE_SIZE, `a sparse size that is not from 1 to ${MAX_SPARSE_SIZE}`);
  check(isSpread(spread), 'a sparse spread that is not from 0 to 1000');
  const tensors = Object.entries(dense).map(([name, tensor]) => {
    check(
      Array.isArray(tensor?.shape) && tensor.shape.every(isCount),
      `a shape for ${quote(name)} that is not a list of sizes`,
    );
    check(isSpread(tensor.spread ?? 0), `a spread for ${quote(name)} that is not from 0 to 1000`);
    return { name, length: tensor.shape.reduce((product, extent) => product * extent, 1) };
  });
  const total = tensors.reduce((sum, { length }) => sum + size * Math.ceil(length / size), 0);
  check(total <= MAX_DENSE_WEIGHTS, `${total} dense weights, and the limit is ${MAX_DENSE_WEIGHTS}`);
  const stateSize = module.update ? module.stateSize : undefined;
  return { name: module.name, options: task.options, size, spread, dense: tensors, stateSize };
}

/** Returns the keys of all pieces, tensor after tensor. */
export function denseKeys({ dense, size }: ModuleSpec): Int32Array {
  const keys = new Int32Array(2 * dense.reduce((sum, { length }) => sum + Math.ceil(length / size), 0));
  let offset = 0;
  for (const { name, length } of dense) {
    const seed = hashText(name, TENSOR_SEED);
    for (let piece = 0; piece * size < length; piece++, offset += 2) hashInteger(keys, offset, 1, piece, seed);
  }
  return keys;
}

/** Returns a view of each tensor within the weights of all pieces. */
export function denseViews({ dense, size }: ModuleSpec, pieces: Float32Array): Record<string, Float32Array> {
  let offset = 0;
  return Object.fromEntries(
    dense.map(({ name, length }) => {
      const view = pieces.subarray(offset, offset + length);
      offset += size * Math.ceil(length / size);
      return [name, view];
    }),
  );
}

/** Returns the pieces with their starting values, in the layout of a pull. */
export function startingPieces(spec: ModelSpec): { keys: Int32Array; pulled: Float32Array } {
  const moduleSpec = spec.module as ModuleSpec;
  const module = moduleNamed(moduleSpec.name);
  const declared = module.tensors(taskOf(spec, moduleSpec.options)).dense ?? {};
  const keys = denseKeys(moduleSpec);
  const weights = new Float32Array((keys.length / 2) * moduleSpec.size);
  for (const [name, view] of Object.entries(denseViews(moduleSpec, weights))) {
    const { spread = 0, start } = declared[name];
    const { high, low } = hashText(name, TENSOR_SEED);
    const valueAt = start
      ? withErrorLocation(module, 'start', start)
      : (index: number): number => spread * startingValue(high, low, spec.seed ?? 0, index);
    for (let index = 0; index < view.length; index++) view[index] = valueAt(index);
    if (!view.every((value) => Math.abs(value) <= 1e15))
      throw moduleFailure(module, `start of ${quote(name)} returned a value that is not finite`);
  }
  const places = weightPlaces(userShape(spec));
  const width = widthOf(userShape(spec));
  const pulled = new Float32Array((keys.length / 2) * width);
  for (let piece = 0; 2 * piece < keys.length; piece++) {
    pulled[width * piece + SCALE_PLACE] = PINNED_SCALE;
    for (const [index, place] of places.entries())
      pulled[width * piece + place] = weights[moduleSpec.size * piece + index];
  }
  return { keys, pulled };
}
