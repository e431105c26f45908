import type { Component } from '../../base/components.js';
import { componentNamed, componentsOf } from '../../base/components.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Optimizer, OptimizerSettings } from './optimizer.js';

/** A value of `model.optimizer.type`. */
export interface OptimizerType extends Component {
  readonly kind: 'optimizer';
  /** Whether a key's step shrinks as its squared gradients accumulate. Workers damp their local pass to match. */
  readonly isAdaptive: boolean;
  /** Whether it tunes itself, as ../lanes.ts describes. `create` then returns a `LaneOptimizer`. */
  readonly hasLanes?: boolean;
  /** Returns the default of `model.optimizer.learningRate`. */
  defaultRate(spec: ModelSpec): number;
  create(settings: OptimizerSettings): Optimizer;
}

export function optimizerTypeOf(name: string): OptimizerType {
  return componentNamed<OptimizerType>('optimizer', name);
}

/** The first is the default. */
export function optimizerTypeNames(): string[] {
  return componentsOf('optimizer').map(({ name }) => name);
}

export function hasLanes(optimizer: { type: string } | undefined): boolean {
  return Boolean(optimizer?.type && optimizerTypeOf(optimizer.type).hasLanes);
}

/** Returns the first optimiser without lanes, which is the default wherever lanes cannot be used. */
export function plainOptimizerName(): string {
  return optimizerTypeNames().find((type) => !hasLanes({ type })) as string;
}

export function isAdaptive(name: string): boolean {
  return optimizerTypeOf(name).isAdaptive;
}

/** A wide row moves the score through many weights at once, so each weight must move less. */
export function defaultAdaptiveRate({ rowNorm }: ModelSpec): number {
  return rowNorm ** -0.6;
}

/** As an optimiser's type, this stores each weight as it is. It is for tables that only serve. */
export const NO_OPTIMIZER = '';
