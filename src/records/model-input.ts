import { type Component, componentNamed, componentsOf } from '../base/components.js';
import type { Rows } from './features/rows.js';
import type { ModelSpec } from './spec.js';

/** What the core asks about a model type, in place of asking for its name. */
export type Capability =
  /** It can learn beside other models from the same batches. */
  | 'modelSet'
  /** Its keys have vectors of factors, which `model.optimizer.factors` controls. */
  | 'factors'
  /** It can learn in lanes, as a self-tuning optimiser needs. */
  | 'lanes'
  /** It adds the keys of its dense weights to those of a batch's rows. */
  | 'denseKeys'
  /** Its score is exactly the sum of its features' contributions. */
  | 'additive'
  /** Its gradients come from the user's code, so the core knows neither their scale nor their curvature. */
  | 'ownGradients'
  /** It reads numbers as they are, without scaling or binning. */
  | 'rawValues'
  /** A solver that keeps its weights on the shards while it fits. Every online model uses the shards. */
  | 'solvesOnShards'
  /** A solver that takes any number as the label of logistic loss, as every online model does. */
  | 'softLabels'
  /** Its model file has typed arrays in the header, and no keys. */
  | 'arraysInHeader';

/** Lets the fitted models of a type supply features to another model, through `model.leaves`. */
export interface LeafFeatures {
  /** Returns the part of a fitted model's spec that finding its leaves needs. `path` names its file in errors. */
  compact(spec: ModelSpec, path: string): ModelSpec;
  /** Returns the columns that its leaves depend on. */
  columnsUsed(spec: ModelSpec): string[];
  describe(spec: ModelSpec): string;
  /** If `names` is given, it receives a name for each added feature, at the feature's index. */
  createEncoder(spec: ModelSpec, names?: string[]): LeafEncoder;
}

export interface LeafEncoder {
  /** Adds features to the unfinished row of `rows`. The first row of `raw` is the same record, as the fitted model reads it. */
  add(raw: Rows, rows: Rows): void;
}

/** The hooks of a model type that parsing calls. */
export interface ModelInput extends Component {
  readonly kind: 'model';
  readonly supports: readonly Capability[];
  /** Returns the most features, and the most rows, that one batch may have. By default only the kernel limits them. */
  rowCapacity?(spec: ModelSpec): number;
  readonly leafFeatures?: LeafFeatures;
}

export function modelInputOf(type: string): ModelInput {
  return componentNamed<ModelInput>('model', type);
}

export function supports(type: string, capability: Capability): boolean {
  return modelInputOf(type).supports.includes(capability);
}

export function typesSupporting(capability: Capability): string[] {
  return componentsOf<ModelInput>('model')
    .filter((type) => type.supports.includes(capability))
    .map(({ name }) => name);
}

/** Takes the `leaves` of a spec, whose type was checked when the model was created. */
export function leafFeaturesOf(leaves: ModelSpec): LeafFeatures {
  return modelInputOf(leaves.type).leafFeatures as LeafFeatures;
}
