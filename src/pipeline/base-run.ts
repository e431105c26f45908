import type { PipelineConfig } from '../config/schema.js';
import type { Status } from '../rpc/generated/shard.js';
import type { Meter } from '../rpc/traffic-meter.js';
import type { LoadedDecoders } from '../sources/decoders.js';
import { openDeadLetters, openSource } from '../sources/open.js';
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

/** What an online trainer and a solver's run have in common: their input, their counts, and the parts to close. */
export abstract class BaseRun implements PipelineView {
  readonly name: string;
  readonly totals = new Totals();
  readonly credit: Credit;
  source: Source | undefined;
  rejections: Rejections | undefined;
  meter: Meter | undefined;
  isReady = false;
  protected readonly closers: (() => unknown)[] = [];

  constructor(
    protected readonly config: PipelineConfig,
    protected readonly options: TrainerOptions,
  ) {
    this.name = config.name;
    this.credit = new Credit(config.training.maxBytesInFlight);
  }

  abstract run(): Promise<Summary>;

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

  protected readonly setHealth = (isHealthy: boolean): void => {
    if (this.isReady !== isHealthy) this.options.observer?.health(isHealthy);
    this.isReady = isHealthy;
  };

  protected async openSource({ format }: LoadedDecoders): Promise<Source> {
    const { config, options } = this;
    return options.source?.(format) ?? openSource(config, format, options.log);
  }

  protected async openRejections(): Promise<Rejections> {
    const { log, observer } = this.options;
    this.rejections = new Rejections(log, this.own(await openDeadLetters(this.config, log)), observer?.rejected);
    return this.rejections;
  }
}
