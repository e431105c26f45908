import type * as z from 'zod';
import type { Component } from '../../base/components.js';
import type { Rule } from '../../base/settings/rules.js';
import type { RawSettings } from '../../base/settings/values.js';
import type { NamedColumn } from '../../learning/inference/named-columns.js';
import type { modelSection, SharedModelKey } from '../../learning/settings.js';
import type { PipelineConfig } from './pipeline.js';

/** The assembled `model` section, for a component that embeds further models in its own section. */
export interface ModelSection {
  schema: ReturnType<typeof modelSection>;
  /** The keys that only some model types take. */
  typeKeys: string[];
  /** Checks `config.model` as the pipeline's own model is checked. */
  rules(config: PipelineConfig): Rule[];
}

/** What a component adds to the pipeline file. Descriptions in its schemas become the settings' reference. */
export interface ComponentSettings {
  /** Top-level sections. A model type's sections are refused under any other type. */
  sections?(model: ModelSection): z.ZodRawShape;
  /** `source.NAME`: a connector's section, or that of an extension which adds to the connector's records. */
  source?: z.ZodType;
  /** An extension's own keys in `serving`. */
  servingKeys?: z.ZodRawShape;
  /** A model type's own keys in `model`. They are refused under any other type. */
  modelKeys?: z.ZodRawShape;
  /** The shared keys of `model` that a model type takes, each with a description of its default. */
  sharedModelKeys?: Partial<Record<SharedModelKey, string>>;
  /** Matches the settings that hold file paths, which are relative to the pipeline file. */
  paths?: RegExp;
  /** Settings that affect a running service's callers. `freshet train --pipeline` leaves them out. */
  serviceOnly?: string[];
  /** Rewrites the raw settings before they are validated. */
  prepare?(settings: RawSettings, model: ModelSection): RawSettings;
  /** Model types and connectors are asked only if the pipeline uses them. Extensions are always asked. */
  rules?(config: PipelineConfig, model: ModelSection): Rule[];
  /** Returns the columns of the examples that the component's settings name, so that `freshet check` finds a misspelt one. */
  columnsRead?(config: PipelineConfig): NamedColumn[];
  /** Whether the trainer needs a state folder even though shard processes hold the model. */
  needsState?(config: PipelineConfig): boolean;
  /** Fills in values that depend on other sections, once all rules have passed. */
  complete?(config: PipelineConfig): void;
}

export interface ConfigurableComponent extends Component {
  /** Only the main thread has this. The build leaves settings out of the threads' bundles. */
  readonly settings?: ComponentSettings;
}
