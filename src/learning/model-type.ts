import { componentNamed, componentsOf } from '../base/components.js';
import type { Rows } from '../records/features/rows.js';
import type { ModelInput } from '../records/model-input.js';
import type { Decoders, ParseResult, Records, Rejected } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Shape } from './key-layout.js';
import { capacityFor } from './key-layout.js';
import type { Model, StrongFeature } from './model.js';
import type { ModelBatch } from './model-batch.js';
import type { GroupRule } from './optimizers/groups.js';
import type { Optimizer, OptimizerSettings, VectorSettings } from './optimizers/optimizer.js';
import type { ChosenOptimizer, LearningConfig, ModelSettings } from './settings.js';

/** The hooks of a model that learns online. Its weights are rows in the shards, one for each key. */
export interface KeyedModel {
  /** Returns what a key holds besides its first weight. */
  shape(spec: ModelSpec): Shape | undefined;
  /** `learnsInLanes` is only ever true for a type that supports lanes. */
  batch(spec: ModelSpec, rows: Rows, learnsInLanes: boolean): ModelBatch;
  /** Returns the settings in which its further weights differ from a first weight. `rate` is that of first weights. */
  vectorSettings?(spec: ModelSpec, optimizer: ChosenOptimizer, rate: number): Partial<VectorSettings>;
  /** Returns the keys that exist before anything is learned, as blocks of a model file. */
  startingBlocks?(spec: ModelSpec): Int32Array[];
}

/** A setting that stored weights depend on. */
export type FixedSetting = [setting: string, stored: unknown, configured: unknown];

/** The result of inferring a model's spec from a sample of the first records. */
export interface Inference {
  spec: ModelSpec;
  /** The number of labelled rows that the spec reads from the sample. */
  usable: number;
  firstRejected: Rejected | undefined;
  /** The numbers of bad records, and of records that the user's filter dropped. */
  unread?: { rejected: number; filtered: number };
  /** The records as text. */
  rows?: Map<string, string[]>[];
  warnings: string[];
  /** The error to report if a new model must not start on these records with these settings. */
  refusal?: string;
}

/** Reads labelled examples for a model type that does not use rows of hashed features. */
export type ExampleReader = (
  records: Records,
  onExample: (record: number, label: number) => void,
) => Omit<ParseResult, 'next'>;

/** Lets a model type run code that the user supplies. */
export interface UserCode {
  /** Loads the file on this thread. The path must come from the operator, never from a peer or a stored file. */
  load(path: string): Promise<void>;
  /** Whether the loaded code has the update rule that these settings name. */
  hasRule(vector: VectorSettings): boolean;
  createRule(settings: OptimizerSettings, optimizer: Optimizer): GroupRule;
}

/** The hooks of a model type that learning calls. training/model-type.ts has the whole interface. */
export interface ModelDefinition extends ModelInput {
  /** Absent for a solver, which is fitted to a whole data set. */
  readonly keyed?: KeyedModel;
  /** Adds its own fields to the spec that was inferred from the first rows. */
  completeSpec?(spec: ModelSpec, config: LearningConfig, rows: Rows): ModelSpec;
  /**
   * `inferSpec` replaces the usual inference, and `exampleReader` the usual parsing. `names` are the sample's columns.
   */
  inferSpec?(sample: Records, names: string[], config: LearningConfig, decoders: Decoders): Inference;
  exampleReader?(spec: ModelSpec, decoders: Decoders): ExampleReader;
  fixedSettings?(stored: ModelSpec, model: ModelSettings): FixedSetting[];
  /** Applies the settings that may change between runs to a stored spec. */
  updateSpec?(stored: ModelSpec, model: ModelSettings): ModelSpec;
  /** Ranks the features of a model that has no keyed weights. */
  strongest?(model: Model, most: number): StrongFeature[];
  /** Names the model in a sentence, as in "a model of rank 8". */
  describe?(spec: ModelSpec): string;
  readonly userCode?: UserCode;
}

export function modelDefinitionOf(type: string): ModelDefinition {
  return componentNamed<ModelDefinition>('model', type);
}

/** The first model type in the component list has one weight for each key. Columns are inferred as for that type. */
export function defaultModelType(): string {
  return componentsOf('model')[0].name;
}

export function isSolverType(type: string): boolean {
  return modelDefinitionOf(type).keyed === undefined;
}

export function shapeOf(spec: ModelSpec): Shape | undefined {
  return modelDefinitionOf(spec.type).keyed?.shape(spec);
}

export function createBatch(spec: ModelSpec, rows: Rows, learnsInLanes = false): ModelBatch {
  const { keyed } = modelDefinitionOf(spec.type);
  if (!keyed) throw new TypeError(`${spec.type} has no keyed weights`);
  return keyed.batch(spec, rows, learnsInLanes);
}

export function userCode(): UserCode | undefined {
  return componentsOf<ModelDefinition>('model').find((type) => type.userCode)?.userCode;
}

/** Loads the file that `model.module` or `--module` names, if any. */
export async function loadUserCode(path: string | undefined): Promise<void> {
  if (path !== undefined) await userCode()?.load(path);
}

export function capacityOf(spec: ModelSpec): number {
  return capacityFor(shapeOf(spec));
}
