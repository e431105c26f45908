import type { Observable } from 'rxjs';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { Loss, ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Commands } from '../../serving/commands.js';
import type { ModelVersion } from '../../serving/model-versions.js';
import type { ExtensionView, PipelineView } from '../monitoring/view.js';
import type { Summary } from '../run-contract.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { ShardGroup } from '../shards/shard-group.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { PredictionMessage } from '../workers/prediction-messages.js';

/** How a run and its extensions notify each other. */
export type RunEvent =
  /** Learning has begun, or has resumed after an interruption. */
  | { type: 'learningStarted'; loss: Loss; decoders: Decoders }
  /** Callers now get another model, as after a promotion, a rollback, a rebuild, or the start or end of a hold. */
  | { type: 'servedModelChanged' }
  /** The model has read all its input, or an operator has accepted it, so there is no better model to wait for. */
  | { type: 'modelAccepted' }
  /** An extension's own event, for a program that embeds the pipeline. */
  | { type: 'notice'; notice: { type: string } };

/** What an extension may use of a running pipeline. */
export interface RunContext {
  readonly config: PipelineConfig;
  readonly log: Log;
  readonly view: PipelineView;
  /** Whether the model may ever answer requests: in this process, or from a file or a state that outlives the run. */
  readonly mayBeServed: boolean;
  /** Absent for a solver, which has `latestFit` instead. */
  readonly shards?: ShardGroup;
  latestFit?(): ModelVersion | undefined;
  /**
   * The result of each batch that an online model has learned. Subscribers cannot slow learning down. If a subscriber
   * of `results$` or `events$` throws, the run stops cleanly and then fails with that error.
   */
  readonly results$: Observable<BatchResult>;
  readonly events$: Observable<RunEvent>;
  emit(event: RunEvent): void;
  /** Emits `servedModelChanged`, and resolves once this process answers from the new model. */
  switchServedModel(): Promise<void>;
  /** Registers a cleanup for the end of the run. Cleanups run in reverse order. */
  onClose(cleanup: () => unknown): void;
}

export interface RunEnd {
  hasSourceEnded: boolean;
  wasStopped: boolean;
}

/** Follows the records of one fit of a solver. */
export interface FitWatch {
  /** The records are valid only during the call. */
  observe(records: Records): void;
  /** Returns the frames that the extension keeps with the fitted model, by the key of their section. They are small. */
  sections(): Promise<Record<string, Uint8Array[]>>;
}

/** What a started extension adds to its run. `ExtensionView` has the hooks for metrics and status. */
export interface RunningExtension extends ExtensionView {
  /** Commands for operators, by name. */
  readonly commands?: Commands;
  problems?(): Problem[];
  /** Runs before an online model begins or resumes learning, once its spec is agreed. Throwing refuses the run. */
  beforeLearning?(spec: ModelSpec, decoders: Decoders, signal: AbortSignal): Promise<void>;
  /** Sees a batch before a worker does. The returned function receives the results, and holds the batch's credit. */
  watchBatch?(batch: Batch): ((results: BatchResult[]) => Promise<void>) | undefined;
  /** Runs before each fit of a solver. */
  watchFit?(spec: ModelSpec, decoders: Decoders): FitWatch;
  /** Receives each example's prediction from before it was learned. The batch waits until this resolves. */
  takePredictions?(messages: PredictionMessage[]): Promise<void>;
  /** Returns the extension's counts for the summary, even of a run that was cut short. */
  summary?(): Partial<Summary>;
  /** Runs once learning has ended with a model, and may add to the summary. */
  conclude?(end: RunEnd): Promise<Partial<Summary>>;
}

/** Merges the extensions' counts for the summary. */
export function summarizeExtensions(extensions: RunningExtension[]): Partial<Summary> {
  return Object.assign({}, ...extensions.map((extension) => extension.summary?.()));
}

/** Concludes the extensions one after another, and merges what they add to the summary. */
export async function concludeExtensions(extensions: RunningExtension[], end: RunEnd): Promise<Partial<Summary>> {
  const summary: Partial<Summary> = {};
  for (const extension of extensions) Object.assign(summary, await extension.conclude?.(end));
  return summary;
}
