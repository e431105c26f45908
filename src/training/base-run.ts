import { Subject } from 'rxjs';
import { CleanupScope } from '../base/cleanup.js';
import type { Problem } from '../base/health.js';
import { requireRights } from '../kafka/rights/require.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { Meter } from '../parameter-server/rpc/traffic-meter.js';
import type { LoadedDecoders } from '../records/decoders.js';
import { registryProblems, skipSchemas } from '../records/schemas/lookup.js';
import type { InputConfig } from '../records/settings.js';
import { Credit } from '../records/stream/credit.js';
import type { Source } from '../records/stream/source.js';
import type { CommandReply, Commands } from '../serving/commands.js';
import type { ModelSource } from '../serving/predictor.js';
import type { Server } from '../serving/server.js';
import { enabledExtensions } from './extension.js';
import { Totals } from './monitoring/totals.js';
import type { PipelineView } from './monitoring/view.js';
import { kafkaRightsOf, openDeadLetters, openSource } from './open-source.js';
import { CircuitBreaker, type Screen } from './rejections/circuit-breaker.js';
import { type RejectedCount, recordsRejected } from './rejections/problem.js';
import { recordCheck } from './rejections/record-check.js';
import { Rejections } from './rejections/rejections.js';
import type { RunContext, RunEnd, RunEvent, RunningExtension } from './run-context.js';
import type { Summary, TrainerOptions } from './run-contract.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { ShardGroup } from './shard-group.js';
import { supervised } from './supervised.js';
import type { BatchResult } from './workers/batch-result.js';

export const wantsListeners = ({ http, admin, grpc, serving }: PipelineConfig, options: TrainerOptions): boolean =>
  Boolean(options.isService || http.listen || admin.listen || grpc.listen || serving.kafka);

/** This many bad records in a row are shown as a problem, even where they do not stop learning. */
const NOTABLE_RUN = 20;

const STARTING: Problem = {
  code: 'starting',
  severity: 'error',
  cause: 'The trainer is opening its source and its state.',
  remedy: 'Wait for it. If this lasts, its log says what it waits for.',
};

function interruptedBy(reason: string): Problem {
  return {
    code: 'learning_interrupted',
    severity: 'error',
    cause: `Learning waits, because ${reason.replace(/\.$/, '')}.`,
    remedy: 'It goes on by itself once that is over, and no record is lost.',
  };
}

/** What an online trainer and a solver's run have in common: their input, their counts, their extensions and their listeners. */
export abstract class BaseRun implements PipelineView {
  readonly name: string;
  readonly totals = new Totals();
  readonly credit: Credit;
  source: Source | undefined;
  rejections: Rejections | undefined;
  meter: Meter | undefined;
  /** Why learning is not under way: it has yet to start, or something has interrupted it. */
  private standstill: Problem | undefined = STARTING;
  private breaker: CircuitBreaker | undefined;
  /** The first records of a topic, while none of them is of any use. */
  private unusable: RejectedCount | undefined;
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
  }

  async run(): Promise<Summary> {
    try {
      const summary = await this.learn();
      // Concluding emits events too.
      this.failure.signal.throwIfAborted();
      return summary;
    } finally {
      this.standstill = interruptedBy('the run is ending');
      // Requests that are under way still need the model, so its callers are closed first.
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
      results$: supervised(results$, fail),
      events$: supervised(events$, fail),
      emit: (event) => events$.next(event),
      switchServedModel: () => this.switchServedModel(),
      onClose: (cleanup) => this.scope.onClose(cleanup),
    };
    context.events$.subscribe((event) => event.type === 'notice' && options.observer?.notice(event.notice));
    for (const extension of enabledExtensions(config))
      if (extension.start) this.extensions.push(await extension.start(context));
    return context;
  }

  /** Opens any listeners, and returns the signal to stop by. A failed listener or subscriber aborts that signal too. */
  protected async startServing(context: RunContext, model: ShardGroup | ModelSource): Promise<AbortSignal> {
    const { config, options } = this;
    if (wantsListeners(config, options)) {
      const { startServer } = await import('./services.js');
      const commands = Object.assign(this.commands(), ...this.extensions.map((extension) => extension.commands));
      this.server = await startServer(context, model, commands);
    }
    await options.observer?.started(model, this.server?.urls);
    return AbortSignal.any([options.stop, this.failure.signal, ...(this.server ? [this.server.failed] : [])]);
  }

  /** A failed listener or subscriber first stops the run cleanly, with a last checkpoint. This then throws its error. */
  protected throwIfFailed(): void {
    this.server?.failed.throwIfAborted();
    this.failure.signal.throwIfAborted();
  }

  protected async switchServedModel(): Promise<void> {
    this.events$.next({ type: 'servedModelChanged' });
    await this.server?.serving.service.models.refresh?.(true);
  }

  protected async concludeExtensions(end: RunEnd): Promise<Partial<Summary>> {
    const summary: Partial<Summary> = {};
    for (const extension of this.extensions) Object.assign(summary, await extension.conclude?.(end));
    return summary;
  }

  private get inputs(): Pick<InputConfig, 'registry'>[] {
    const { config } = this;
    return [config.input, ...enabledExtensions(config).flatMap((extension) => extension.inputs?.(config) ?? [])];
  }

  get hasSeed(): boolean {
    return this.config.model.from !== undefined;
  }

  /** Whether learning has started, and nothing has interrupted it. */
  get isRunning(): boolean {
    return this.standstill === undefined;
  }

  problems(): Problem[] {
    const problems = [
      ...(this.source?.problems?.() ?? []),
      ...registryProblems(this.inputs),
      ...this.rejectionProblems(),
      ...this.ownProblems(),
      ...this.extensions.flatMap((extension) => extension.problems?.() ?? []),
    ];
    // An interruption is the effect of a fault, and says less than the fault's own report.
    const isExplained = problems.some(({ severity }) => severity === 'error');
    return this.standstill && !isExplained ? [this.standstill, ...problems] : problems;
  }

  private rejectionProblems(): Problem[] {
    const stopped = this.breaker?.problem() ?? (this.unusable && recordsRejected(this.unusable, 'unread'));
    if (stopped) return [stopped];
    const rejected = this.totals.rejectedSinceExample;
    const latest = this.rejections?.latest.at(-1);
    if (!latest || rejected < NOTABLE_RUN) return [];
    return [recordsRejected({ rejected, records: rejected, reason: `${latest.place}: ${latest.message}` }, 'skipped')];
  }

  /** The problems of the parts that this kind of run has. */
  protected abstract ownProblems(): Problem[];

  shardStatuses(): Status[] {
    return [];
  }

  workerActivity(): { active: number; idle: number }[] {
    return [];
  }

  /** Hears why learning is interrupted, or undefined once it goes on. */
  protected readonly setInterruption = (reason: string | undefined): void => {
    const isHealthy = reason === undefined;
    if (this.isRunning !== isHealthy) this.options.observer?.health(isHealthy);
    this.standstill = isHealthy ? undefined : interruptedBy(reason);
  };

  protected readonly noteUnusable = (count: RejectedCount | undefined): void => {
    this.unusable = count;
  };

  /** Puts a circuit breaker on a topic. Other streams cannot be read again, so nothing is gained by stopping for them. */
  protected screenFor(source: Source, decoders: LoadedDecoders): Screen {
    if (!this.config.source.kafka) return (reading) => source.read(reading);
    const breaker = new CircuitBreaker(source, this.config.input.maxRejectedShare, this.options.log);
    this.breaker = breaker;
    return (reading) => {
      // The check of a piece may be waiting for a schema when the reading ends.
      reading.signal.addEventListener('abort', decoders.cancel);
      return breaker.read(reading, recordCheck(reading.spec, decoders));
    };
  }

  /** The commands that every kind of run takes. */
  protected commands(): Commands {
    const skip = async (): Promise<CommandReply> => {
      const done = [this.breaker?.skip(), this.source?.skip?.(), skipSchemas(this.inputs)].filter(
        (message) => message !== undefined,
      );
      const idle = this.unusable
        ? 'There is no model yet to skip for. Records that cannot be read are passed over once usable ones follow.'
        : 'Learning had not stopped, so nothing is skipped.';
      return { message: done.join(' ') || idle, skipped: done.length > 0 };
    };
    return { skip: { run: skip }, release: { run: () => this.release() } };
  }

  /** Ends a hold or a rebuild, so that the model is served as it is. */
  protected abstract release(): Promise<CommandReply>;

  protected async openSource({ format }: LoadedDecoders): Promise<Source> {
    const { config, options } = this;
    const source = await (options.source?.(format) ?? openSource(config, format, options.log));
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
