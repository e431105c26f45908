import { modelNames } from '../../config/challengers.js';
import type { PipelineConfig } from '../../config/schema.js';
import type { Loss } from '../../features/spec.js';
import type { Decoders } from '../../formats/parser.js';
import type { Problem } from '../../health.js';
import type { Publisher } from '../../serving/publisher.js';
import type { PipelineView } from '../../telemetry/view.js';
import type { Outcome } from '../../workers/outcome.js';
import type { ThreadPool } from '../../workers/pool.js';
import { type Own, wantsListeners } from '../base-run.js';
import type { Guard } from '../guard/guard.js';
import type { GuardEvent, Summary, TrainerOptions } from '../run-contract.js';
import type { ShardGroup } from '../shard-group.js';
import { Contest } from './contest.js';
import type { Services } from './services.js';

interface OutletParts {
  config: PipelineConfig;
  options: TrainerOptions;
  shards: ShardGroup;
  pool: ThreadPool;
  view: PipelineView;
  own: Own;
}

/** How a trainer's model reaches its callers: listeners and published files, and the contest and guard that choose it. */
export class Outlets {
  guard: Guard | undefined;
  services: Services | undefined;
  private readonly contest: Contest;
  /** The champion's first. */
  private readonly publishers: Publisher[] = [];
  private generation: number | undefined;

  constructor(private readonly parts: OutletParts) {
    const { config, options, shards, own } = parts;
    this.contest = own(new Contest(shards.cluster, config.promotion, options.log, () => this.takeUpChampion()));
  }

  /** Gives the signal to stop by, which a listener that fails gives too. Code that the settings do not need stays unloaded. */
  async start(): Promise<AbortSignal> {
    const { config, options, shards, view } = this.parts;
    await this.startGuard();
    await this.startPublishing();
    if (wantsListeners(config, options)) {
      const { startServices } = await import('./services.js');
      const commands = this.contest.commands(() => Boolean(this.guard?.standIn()));
      this.services = await startServices(config, shards, view, this.publishers[0], options.log, commands);
    }
    const server = this.services?.server;
    await options.observer?.started(shards, server?.urls);
    return server ? AbortSignal.any([options.stop, server.failed]) : options.stop;
  }

  /** Call it whenever learning begins, or begins again. What a rollback has undone must not stay published. */
  begin(loss: Loss, decoders: Decoders): void {
    const { generation } = this.parts.shards.cluster;
    this.guard?.begin(loss, decoders);
    if (generation !== (this.generation ?? generation)) this.publishNow();
    this.generation = generation;
  }

  observe(outcome: Outcome): void {
    this.guard?.observe(outcome);
    if (this.guard?.isAlarmed) this.contest.distrust();
    this.services?.observe(outcome);
  }

  problems(): Problem[] {
    return [...(this.guard?.problems() ?? []), ...this.publishers.flatMap((publisher) => publisher.problems())];
  }

  /** Judges the challengers from now on, whenever the model is learning and sound. */
  watchContest(): void {
    const isLearning = (): boolean => this.parts.view.problems().every(({ severity }) => severity !== 'error');
    this.contest.watch(() => isLearning() && !this.guard?.isAlarmed);
  }

  /** Settles who the champion is, and publishes for the last time. */
  async conclude(hasEnd: boolean, stop: AbortSignal): Promise<Pick<Summary, 'champion' | 'models'>> {
    await this.contest.close();
    const standings = await this.contest.conclude(hasEnd);
    for (const publisher of this.publishers) await publisher.finish(stop.aborted);
    return standings;
  }

  private async startGuard(): Promise<void> {
    const { config, options, shards, own } = this.parts;
    if (!config.guard) return;
    const onEvent = (event: GuardEvent): void => {
      if (event.type !== 'drift') this.publishNow();
      options.observer?.guarded(event);
    };
    const { Guard } = await import('../guard/guard.js');
    this.guard = own(await Guard.open({ config, settings: config.guard, shards, log: options.log, onEvent }));
    shards.guard = this.guard;
    if (this.guard.isAlarmed) this.contest.distrust();
  }

  private async startPublishing(): Promise<void> {
    const { config, options, shards, pool, own } = this.parts;
    const { file, every, predictions, everyModel } = config.publish;
    if (!file && !predictions) return;
    const { publishModel, publishNamed, publishPredictions } = await import('./publishing.js');
    own(await publishPredictions(config, pool, options.log));
    if (!file) return;
    for (const name of everyModel ? modelNames(config) : [])
      this.publishers.push(own(await publishNamed(file, name, every, shards, options.log)));
    this.publishers.unshift(own(await publishModel(file, every, shards, options.log)));
  }

  private publishNow(): void {
    for (const publisher of this.publishers) void publisher.publishNow();
  }

  private async takeUpChampion(): Promise<void> {
    void this.publishers.at(0)?.publishNow();
    await this.services?.server.serving.service.models.refresh?.(true);
  }
}
