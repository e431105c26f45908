import { Subject } from 'rxjs';
import { CleanupScope } from '../base/cleanup.js';
import type { Problem } from '../base/health.js';
import { requireRights } from '../kafka/rights/require.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { TrafficMeter } from '../parameter-server/rpc/traffic-meter.js';
import type { LoadedDecoders } from '../records/decoders.js';
import { Credit } from '../records/stream/credit.js';
import type { Source } from '../records/stream/source.js';
import type { CommandReply, Commands } from '../serving/commands.js';
import type { ModelSource } from '../serving/predictor.js';
import type { Server } from '../serving/server.js';
import { kafkaRightsOf, openDeadLetters, openSource } from './input/open-source.js';
import { InputHealth } from './input/rejections/input-health.js';
import { Rejections } from './input/rejections/rejections.js';
import { enabledExtensions, publishedFilesOf } from './interfaces/extension.js';
import type { RunContext, RunEvent, RunningExtension } from './interfaces/run-context.js';
import { supervised } from './interfaces/supervised.js';
import { leakProblems, type WithheldColumns } from './late-columns/report.js';
import { Totals } from './monitoring/totals.js';
import type { PipelineView } from './monitoring/view.js';
import type { Summary, TrainerOptions } from './run-contract.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { ShardGroup } from './shards/shard-group.js';
import type { BatchResult } from './workers/batch-result.js';

export const wantsListeners = ({ http, admin, grpc, serving }: PipelineConfig, options: TrainerOptions): boolean =>
  Boolean(options.isService || http.listen || admin.listen || grpc.listen || serving.kafka);

export const modelOutlivesRun = (config: PipelineConfig, options: TrainerOptions): boolean =>
  Boolean(options.out || publishedFilesOf(config).path || config.state.dir || config.shards.addresses);

const STARTING: Problem = {
  code: 'starting',
  severity: 'error',
  cause: 'The trainer is opening its source and its state.',
  remedy: 'Wait for the trainer. If this lasts, its log says what it is waiting for.',
};

function interruptedBy(reason: string): Problem {
  return {
    code: 'learning_interrupted',
    severity: 'error',
    cause: `Learning waits, because ${reason.replace(/\.$/, '')}.`,
    remedy: 'Learning resumes by itself once that is over, and no record is lost.',
  };
}

/** The part that `Trainer` and `SolverRun` share: their input, counts, extensions, listeners and cleanup. */
export abstract class BaseRun implements PipelineView {
  readonly name: string;
  readonly totals = new Totals();
  readonly credit: Credit;
  source: Source | undefined;
  rejections: Rejections | undefined;
  meter: TrafficMeter | undefined;
  /** Why learning is not under way: it has not started yet, or it was interrupted. */
  private notLearning: Problem | undefined = STARTING;
  protected readonly inputHealth: InputHealth;
  protected readonly scope = new CleanupScope();
  readonly extensions: RunningExtension[] = [];
  protected readonly results$ = new Subject<BatchResult>();
  protected readonly events$ = new Subject<RunEvent>();
  protected server: Server | undefined;
  /** Aborts, with the error as its reason, when a subscriber of `results$` or `events$` throws. */
  private readonly failure = new AbortController();

  constructor(
    protected readonly config: PipelineConfig,
    protected readonly options: TrainerOptions,
  ) {
    this.name = config.name;
    this.credit = new Credit(config.training.maxBytesInFlight);
    this.inputHealth = new InputHealth(config, this, options.log);
  }

  async run(): Promise<Summary> {
    try {
      const summary = await this.learn();
      // Concluding emits events too.
      this.failure.signal.throwIfAborted();
      return summary;
    } finally {
      this.notLearning = interruptedBy('the run is ending');
      // Requests that are under way still need the model, so the listeners close first.
      await Promise.allSettled([this.server?.close(), this.options.observer?.ending()]);
      await this.scope.close();
    }
  }

  protected abstract learn(): Promise<Summary>;

  protected async startExtensions(model: Pick<RunContext, 'shards' | 'latestFit'>): Promise<RunContext> {
    const { config, options, results$, events$ } = this;
    const fail = (error: unknown): void => this.failure.abort(error);
    const context: RunContext = {
      ...model,
      config,
      log: options.log,
      view: this,
      mayBeServed: wantsListeners(config, options) || modelOutlivesRun(config, options) || Boolean(options.observer),
      results$: supervised(results$, fail),
      events$: supervised(events$, fail),
      emit: (event) => events$.next(event),
      switchServedModel: () => this.switchServedModel(),
      onClose: (cleanup) => this.scope.onClose(cleanup),
    };
    context.events$.subscribe((event) => {
      if (event.type === 'notice') options.observer?.notice(event.notice);
    });
    for (const extension of enabledExtensions(config))
      if (extension.start) this.extensions.push(await extension.start(context));
    return context;
  }

  /** Opens any listeners, and returns the signal to stop by. A failed listener or subscriber aborts that signal too. */
  protected async startServing(context: RunContext, model: ShardGroup | ModelSource): Promise<AbortSignal> {
    const { config, options } = this;
    if (wantsListeners(config, options)) {
      const { startServer } = await import('./serving/start-server.js');
      this.server = await startServer(context, model, this.commands());
    }
    await options.observer?.started(model, this.server?.urls);
    return AbortSignal.any([options.stop, this.failure.signal, ...(this.server ? [this.server.failed] : [])]);
  }

  /** A failed listener or subscriber first stops the run cleanly, with a last checkpoint. This then throws its error. */
  protected throwIfFailed(): void {
    this.server?.failed.throwIfAborted();
    this.failure.signal.throwIfAborted();
  }

  private async switchServedModel(): Promise<void> {
    this.events$.next({ type: 'servedModelChanged' });
    await this.server?.serving.service.models.refresh?.(true);
  }

  get hasSeed(): boolean {
    return this.config.model.from !== undefined;
  }

  /** Whether learning has started, and nothing has interrupted it. */
  get isRunning(): boolean {
    return this.notLearning === undefined;
  }

  problems(): Problem[] {
    const problems = [
      ...this.inputHealth.problems(),
      ...this.ownProblems(),
      ...leakProblems(this.withheldColumns()),
      ...this.extensions.flatMap((extension) => extension.problems?.() ?? []),
    ];
    // An interruption is only the symptom of a fault, so it is left out when the fault itself is reported.
    const isExplained = problems.some(({ severity }) => severity === 'error');
    return this.notLearning && !isExplained ? [this.notLearning, ...problems] : problems;
  }

  /** Returns the problems that only this kind of run can have. */
  protected abstract ownProblems(): Problem[];

  abstract withheldColumns(): WithheldColumns | undefined;

  shardStatuses(): Status[] {
    return [];
  }

  workerActivity(): { active: number; idle: number }[] {
    return [];
  }

  /** Records why learning is interrupted. Undefined means that it has resumed. */
  protected readonly setInterruption = (reason: string | undefined): void => {
    const isHealthy = reason === undefined;
    if (this.isRunning !== isHealthy) this.options.observer?.health(isHealthy);
    this.notLearning = isHealthy ? undefined : interruptedBy(reason);
  };

  private commands(): Commands {
    const commands: Commands = {
      skip: { run: async () => this.inputHealth.skip() },
      release: { run: () => this.release() },
    };
    return Object.assign(commands, ...this.extensions.map((extension) => extension.commands));
  }

  /** Ends a hold or a rebuild, so that the model is served as it is. */
  protected abstract release(): Promise<CommandReply>;

  protected async openSource({ format }: LoadedDecoders): Promise<Source> {
    const { config, options } = this;
    const { source: embedded } = options;
    const source = await openSource(config, format, options.log, {
      openEmbedded: embedded && (async () => embedded(format)),
    });
    await requireRights(kafkaRightsOf(config), options.log).catch(async (error: unknown) => {
      await source.close();
      throw error;
    });
    source.start?.();
    return source;
  }

  protected async openRejections(): Promise<Rejections> {
    const { log, observer } = this.options;
    this.rejections = new Rejections(log, this.scope.own(await openDeadLetters(this.config, log)), observer?.rejected);
    return this.rejections;
  }
}
