import type { CleanupScope } from '../../base/cleanup.js';
import { usageError } from '../../base/errors.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { Credit } from '../../records/stream/credit.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { Rejections } from '../input/rejections/rejections.js';
import type { ColumnCoordinator } from '../late-columns/coordinator.js';
import type { HeldOutView, PipelineView } from '../monitoring/view.js';
import { OrderedOutput } from '../pipeline/ordered-output.js';
import type { TrainerOptions } from '../run-contract.js';
import { openForScoring } from '../scoring/scoring.js';
import type { Validation } from '../scoring/validation.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { ShardGroup } from '../shards/shard-group.js';
import type { ThreadPool } from '../workers/pool.js';
import type { Assignments } from './assignments.js';
import type { LiveModel } from './live-model.js';

/** The files of `--test`, `training.validation` and `--predictions`. */
interface OptionalFiles {
  testFiles: FileSet | undefined;
  validation: Validation | undefined;
  predictions: OrderedOutput | undefined;
}

/** Everything that a trainer has open while it learns. */
export interface TrainerResources extends OptionalFiles {
  config: PipelineConfig;
  options: TrainerOptions;
  scope: CleanupScope;
  view: PipelineView;
  source: Source;
  decoders: LoadedDecoders;
  rejections: Rejections;
  credit: Credit;
  shards: ShardGroup;
  live: LiveModel;
  pool: ThreadPool;
  workersReady: Promise<void>;
  assignments: Assignments;
  columns: ColumnCoordinator;
  /** Whether this process serves predictions and metrics. */
  hasListeners: boolean;
  /** Aborts when a stop is requested, or when a listener or a subscriber fails. */
  stop: AbortSignal;
}

/** These open before learning starts, so that a wrong path fails at once. */
export async function openOptionalFiles(
  resources: Pick<TrainerResources, 'config' | 'options' | 'scope' | 'source' | 'decoders' | 'assignments'>,
): Promise<OptionalFiles> {
  const { config, options, scope, source, decoders, assignments } = resources;
  const { supplier } = source;
  const testFiles =
    options.test &&
    (await openForScoring(options.test, config.input, decoders, options.log, { settings: config, supplier }));
  const validation = await assignments.openValidation(decoders, supplier);
  if (options.predictions && source.shares)
    throw usageError('--predictions keeps the order of the input, and training.partition does not. Drop one of them.');
  const predictions = options.predictions ? scope.own(await OrderedOutput.open(options.predictions)) : undefined;
  return { testFiles, validation, predictions };
}

/** Starts scoring `evaluation.heldOut`, unless there is no listener to show the figures. */
export async function startHeldOutWatch(
  { config, options, scope, source, decoders, shards, assignments, hasListeners }: TrainerResources,
  isLearning: () => boolean,
): Promise<HeldOutView | undefined> {
  const settings = config.evaluation.heldOut;
  if (!settings || !hasListeners) return undefined;
  const { HeldOutWatch } = await import('../scoring/held-out-watch.js');
  const assignment = () => (isLearning() ? assignments.forScoring() : undefined);
  const { input } = config;
  return scope.own(
    await HeldOutWatch.start({
      settings,
      plan: config.evaluation,
      input,
      decoders,
      shards,
      log: options.log,
      assignment,
      supplier: source.supplier,
    }),
  );
}
