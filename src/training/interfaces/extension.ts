import { componentsOf } from '../../base/components.js';
import type { RequiredRight } from '../../kafka/rights/required-rights.js';
import type { SupplyingExtension } from '../../learning/inference/computed-columns.js';
import type { LabelExtension } from '../../learning/inference/external-labels.js';
import type { ShardClient } from '../../parameter-server/client/shard-client.js';
import type { Records } from '../../records/parser.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { ChoosingExtension } from '../../serving/chooser.js';
import type { SupplierExtension } from '../../serving/column-supplier.js';
import type { ServingExtension } from '../../serving/serving-extension.js';
import type { ModelSetPlanner } from '../negotiation/context.js';
import type { Summary } from '../run-contract.js';
import type { ModelOnFiles, PrintedEvaluation } from '../scoring/model-on-files.js';
import type { EvaluationReport } from '../scoring/report-contents.js';
import type { ConfigurableComponent } from '../settings/component-settings.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { SourceContext } from './connector.js';
import type { EarlyScores } from './early-scores.js';
import type { RunContext, RunningExtension } from './run-context.js';

export type OpenSource = (context: SourceContext) => Promise<Source>;

/** What `freshet check` prints for an extension. Any problem fails the check. */
export interface CheckReport {
  lines: string[];
  problems: string[];
}

/** A command of the CLI that a running trainer carries out. Its argument is sent as the field of that name. */
export interface RemoteCommand {
  name: string;
  argument: string;
  description: string;
}

/**
 * An optional feature of a pipeline. The interfaces that this extends hold the hooks that learning and serving call.
 * Hooks that return a promise should import their code on demand, so that a run loads only what it uses.
 */
export interface Extension
  extends ConfigurableComponent,
    LabelExtension,
    SupplyingExtension,
    SupplierExtension,
    ChoosingExtension,
    ServingExtension {
  readonly kind: 'extension';
  isEnabled(config: PipelineConfig): boolean;
  /** Extensions start in the order of the component list, before the listeners open and the source is read. */
  start?(run: RunContext): Promise<RunningExtension>;
  wrapSource?(open: OpenSource, context: SourceContext): Promise<Source>;
  /** Returns the records of `tests`, in their order, with the values that the extension's source would supply. */
  supplyToTests?(records: Records, spec: ModelSpec, config: PipelineConfig): Promise<Records>;
  /** Returns the input settings of any further records that the extension reads. */
  inputs?(config: PipelineConfig): Pick<InputConfig, 'registry'>[];
  /** For a source that releases examples twice. Workers call it, so import its code statically. */
  earlyScores?(shards: ShardClient[] | undefined): EarlyScores;
  kafkaRights?(config: PipelineConfig): RequiredRight[];
  /** Returns the names of any models that the shards should learn beside the pipeline's own. */
  otherModels?(config: PipelineConfig): string[];
  loadModelSetPlanner?(): Promise<ModelSetPlanner>;
  publishedFiles?(config: PipelineConfig): PublishedFiles;
  /** Whether the extension may set a `ServingHold` under these settings. */
  canHold?(config: PipelineConfig): boolean;
  /** Whether one of these state folders records a hold. */
  isHoldingIn?(stateFolders: string[]): Promise<boolean>;
  check?(source: Source, layout: Layout | undefined): Promise<CheckReport>;
  /** Takes over `freshet evaluate` for files of the extension's own kind. It returns undefined for any others. */
  evaluateFiles?(job: ModelOnFiles): Promise<PrintedEvaluation | undefined>;
  /** Returns the page of `--report`. */
  renderReport?(report: EvaluationReport): Promise<string>;
  /** Returns the extension's lines in the summary that `freshet train` prints. */
  describeSummary?(summary: Summary): string[];
  readonly remoteCommands?: RemoteCommand[];
}

/** Where a pipeline's model is published. A trainer falls back on that file, and `freshet serve` answers from it. */
export interface PublishedFiles {
  path?: string;
  /** Whether each model of a model set also has a file of its own beside it. */
  everyModel?: boolean;
}

export function allExtensions(): Extension[] {
  return componentsOf<Extension>('extension');
}

export function enabledExtensions(config: PipelineConfig): Extension[] {
  return allExtensions().filter((extension) => extension.isEnabled(config));
}

export function publishedFilesOf(config: PipelineConfig): PublishedFiles {
  return allExtensions().flatMap((extension) => extension.publishedFiles?.(config) ?? [])[0] ?? {};
}

/** A solver has no shards, and gets a store in this process. */
export function earlyScoresOn(shards: ShardClient[] | undefined): EarlyScores {
  return allExtensions().flatMap((extension) => extension.earlyScores?.(shards) ?? [])[0];
}

export function mainName({ name, model }: PipelineConfig): string {
  return model.name ?? name;
}

/** Returns the names of all models, with the pipeline's own model first. */
export function modelNames(config: PipelineConfig): string[] {
  return [mainName(config), ...enabledExtensions(config).flatMap((extension) => extension.otherModels?.(config) ?? [])];
}

export async function loadModelSetPlanner(): Promise<ModelSetPlanner | undefined> {
  return allExtensions()
    .find((extension) => extension.loadModelSetPlanner)
    ?.loadModelSetPlanner?.();
}
