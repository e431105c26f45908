import type { PipelineConfig } from '../config/schema.js';
import type { Problem } from '../health.js';
import type { Status } from '../rpc/generated/shard.js';
import type { Meter } from '../rpc/traffic-meter.js';
import type { LoadedDecoders } from '../sources/decoders.js';
import { requireRights, toTrain } from '../sources/kafka/needs.js';
import { openDeadLetters, openSource } from '../sources/open.js';
import { registryProblems } from '../sources/schemas/lookup.js';
import type { Source } from '../sources/source.js';
import { Totals } from '../telemetry/totals.js';
import type { PipelineView } from '../telemetry/view.js';
import { Credit } from './credit.js';
import { Rejections } from './rejections.js';
import type { Summary, TrainerOptions } from './run-contract.js';

/** Has a part closed when the run ends, and gives it back. */
export type Own = <Part extends { close(): unknown } | undefined>(part: Part) => Part;

export const wantsListeners = ({ http, admin, grpc, serving }: PipelineConfig, options: TrainerOptions): boolean =>
  Boolean(options.isService || http.listen || admin.listen || grpc.listen || serving.kafka);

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

/** What an online trainer and a solver's run have in common: their input, their counts, and the parts to close. */
export abstract class BaseRun implements PipelineView {
  readonly name: string;
  readonly totals = new Totals();
  readonly credit: Credit;
  source: Source | undefined;
  rejections: Rejections | undefined;
  meter: Meter | undefined;
  /** Why learning is not under way: it has yet to start, or something has interrupted it. */
  private standstill: Problem | undefined = STARTING;
  protected readonly closers: (() => unknown)[] = [];

  constructor(
    protected readonly config: PipelineConfig,
    protected readonly options: TrainerOptions,
  ) {
    this.name = config.name;
    this.credit = new Credit(config.training.maxBytesInFlight);
  }

  abstract run(): Promise<Summary>;

  get hasSeed(): boolean {
    return this.config.model.from !== undefined;
  }

  /** Whether learning has started, and nothing has interrupted it. */
  get isRunning(): boolean {
    return this.standstill === undefined;
  }

  problems(): Problem[] {
    const problems = [...(this.source?.problems?.() ?? []), ...registryProblems(this.config), ...this.ownProblems()];
    // An interruption is the effect of a fault, and says less than the fault's own report.
    const isExplained = problems.some(({ severity }) => severity === 'error');
    return this.standstill && !isExplained ? [this.standstill, ...problems] : problems;
  }

  /** The problems of the parts that this kind of run has. */
  protected abstract ownProblems(): Problem[];

  shardStatuses(): Status[] {
    return [];
  }

  workerActivity(): { active: number; idle: number }[] {
    return [];
  }

  protected readonly own: Own = (part) => {
    this.closers.push(() => part?.close());
    return part;
  };

  /** Hears why learning is interrupted, or undefined once it goes on. */
  protected readonly setInterruption = (reason: string | undefined): void => {
    const isHealthy = reason === undefined;
    if (this.isRunning !== isHealthy) this.options.observer?.health(isHealthy);
    this.standstill = isHealthy ? undefined : interruptedBy(reason);
  };

  protected markEnded(): void {
    this.standstill = interruptedBy('the run is ending');
  }

  protected async openSource({ format }: LoadedDecoders): Promise<Source> {
    const { config, options } = this;
    const source = await (options.source?.(format) ?? openSource(config, format, options.log));
    await requireRights(toTrain(config)).catch((error: unknown) => source.close().then(() => Promise.reject(error)));
    source.start?.();
    return source;
  }

  protected async openRejections(): Promise<Rejections> {
    const { log, observer } = this.options;
    this.rejections = new Rejections(log, this.own(await openDeadLetters(this.config, log)), observer?.rejected);
    return this.rejections;
  }
}
