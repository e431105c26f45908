import { resolve } from 'node:path';
import { failure } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import { PromotionController } from '../extensions/challengers/promotion-controller.js';
import { modelNames } from '../extensions/challengers/settings.js';
import type { Guard } from '../extensions/guard/guard.js';
import type { Publisher } from '../extensions/publishing/publisher.js';
import { countKeys, type KeyCounts, readModel, writeModel } from '../learning/model-file.js';
import type { GuardReport } from '../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../records/parser.js';
import type { Loss } from '../records/spec.js';
import type { CommandReply, Commands } from '../serving/commands.js';
import { ownModelAt } from '../serving/published-file.js';
import { type Own, wantsListeners } from './base-run.js';
import type { PipelineView } from './monitoring/view.js';
import type { Heartbeat } from './pipeline/pipeline.js';
import { RebuildWatch } from './rebuild.js';
import type { GuardEvent, Summary, TrainerOptions } from './run-contract.js';
import type { Services } from './services.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { ShardGroup } from './shard-group.js';
import type { BatchResult } from './workers/batch-result.js';
import type { ThreadPool } from './workers/pool.js';

interface OutletParts {
  config: PipelineConfig;
  options: TrainerOptions;
  shards: ShardGroup;
  pool: ThreadPool;
  view: PipelineView;
  own: Own;
}

/** How a trainer's model reaches its callers: listeners and published files, and the contest and guard that choose it. */
export class Outlets implements Heartbeat {
  guard: Guard | undefined;
  services: Services | undefined;
  readonly rebuild: RebuildWatch;
  private readonly contest: PromotionController;
  /** The champion's first. */
  private readonly publishers: Publisher[] = [];
  private generation: number | undefined;
  private wasHolding = false;
  /** A trainer that has learned nothing may be waiting for its predecessor, whose published file is the better one. */
  private mayReplaceOthers = false;

  constructor(private readonly parts: OutletParts) {
    const { config, options, shards, own } = parts;
    this.rebuild = new RebuildWatch(config, shards.cluster, options.log);
    this.contest = own(
      new PromotionController(shards.cluster, config.promotion, options.log, () => this.takeUpChampion()),
    );
  }

  /** Gives the signal to stop by, which a listener that fails gives too. Code that the settings do not need stays unloaded. */
  async start(runCommands: Commands): Promise<AbortSignal> {
    const { config, options, shards, view } = this.parts;
    await this.startGuard();
    await this.startPublishing();
    if (config.publish.file && !config.shards.addresses) await this.rebuild.checkRestored();
    if (wantsListeners(config, options)) {
      const { startServices } = await import('./services.js');
      const commands = {
        ...runCommands,
        ...this.contest.commands(() => Boolean(this.guard?.isHolding)),
        release: { run: () => this.release() },
      };
      this.services = await startServices(config, shards, view, this.publishers[0], options.log, commands);
    }
    const server = this.services?.server;
    await options.observer?.started(shards, server?.urls);
    return server ? AbortSignal.any([options.stop, server.failed]) : options.stop;
  }

  /** Call it whenever learning begins, or begins again. What a rollback has undone must not stay published. */
  begin(loss: Loss, decoders: Decoders): void {
    const { generation } = this.parts.shards.cluster;
    this.rebuild.begin();
    this.guard?.begin(loss, decoders);
    if (generation !== (this.generation ?? generation)) this.publishNow();
    this.generation = generation;
  }

  observe(outcome: BatchResult): void {
    if (outcome.examples > 0) this.mayReplaceOthers = true;
    this.rebuild.observe(outcome);
    this.guard?.observe(outcome);
    if (this.guard?.isAlarmed) this.contest.distrust();
    this.services?.observe(outcome);
  }

  guardReport(): GuardReport | undefined {
    return this.guard?.report();
  }

  answered(): number {
    const hasRebuilt = this.rebuild.hearShards();
    // Another trainer's hold shows only in the shards' answers.
    const isHolding = this.guard?.isHolding ?? false;
    if (hasRebuilt || isHolding !== this.wasHolding) this.publishNow();
    this.wasHolding = isHolding;
    return this.rebuild.examples;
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
    // A model that has read all its input is as good as it can get.
    if (hasEnd && !stop.aborted) {
      await this.rebuild.reachEnd();
      this.mayReplaceOthers = true;
    }
    const standings = await this.contest.conclude(hasEnd);
    for (const publisher of this.publishers) await publisher.finish(stop.aborted);
    return standings;
  }

  /** Writes the model that callers get, which during a hold or a rebuild is not the live one. Call it after `conclude`. */
  async writeServedModel(path: string): Promise<KeyCounts | undefined> {
    const { config, options, shards } = this.parts;
    const { file } = config.publish;
    const isLive = !this.guard?.isHolding && shards.cluster.rebuildingTo === 0;
    const isPublished = file !== undefined && (await ownModelAt(file, config)) !== undefined;
    if (isPublished && resolve(path) === file) return countKeys(await readModel(file));
    if (isLive) return writeModel(path, shards.cluster.model());
    const served = (await this.guard?.snapshotEdition())?.model ?? (isPublished ? await readModel(file) : undefined);
    const reason = this.guard?.isHolding ? 'the guard is holding back the live one' : 'the live one is rebuilding';
    if (!served) throw failure(`${path} was not written: there is no good model, and ${reason}. Run it on for longer.`);
    options.log.info(`${path} gets the served model of ${served.examples} examples, since ${reason}`);
    return writeModel(path, served);
  }

  private async release(): Promise<CommandReply> {
    const wasRebuilding = await this.rebuild.accept();
    const wasHeld = (await this.guard?.release()) ?? false;
    if (wasRebuilding) {
      this.mayReplaceOthers = true;
      await this.takeUpChampion();
    }
    const released = wasRebuilding || wasHeld;
    const elsewhere = this.guard?.isHolding ? ' Another trainer’s guard still holds: release that one too.' : '';
    return {
      message: (released ? 'Serving is released to the live model.' : 'Serving was not held.') + elsewhere,
      released,
    };
  }

  private async startGuard(): Promise<void> {
    const { config, options, shards, own } = this.parts;
    if (!config.guard) return;
    const onEvent = (event: GuardEvent): void => {
      if (event.type !== 'drift') this.publishNow();
      options.observer?.guarded(event);
    };
    const { Guard } = await import('../extensions/guard/guard.js');
    this.guard = own(await Guard.open({ config, settings: config.guard, shards, log: options.log, onEvent }));
    shards.guard = this.guard;
    if (this.guard.isAlarmed) this.contest.distrust();
  }

  private async startPublishing(): Promise<void> {
    const { config, options, shards, pool, own } = this.parts;
    const { file, predictions, everyModel } = config.publish;
    if (!file && !predictions) return;
    const { publishModel, publishPredictions } = await import('../extensions/publishing/publishing.js');
    own(await publishPredictions(config, pool, options.log));
    if (!file) return;
    const parts = { config, shards, log: options.log, mayReplaceOthers: (): boolean => this.mayReplaceOthers };
    for (const name of [undefined, ...(everyModel ? modelNames(config) : [])])
      this.publishers.push(own(await publishModel(parts, file, name)));
  }

  private publishNow(): void {
    for (const publisher of this.publishers) void publisher.publishNow();
  }

  private async takeUpChampion(): Promise<void> {
    void this.publishers.at(0)?.publishNow();
    await this.services?.server.serving.service.models.refresh?.(true);
  }
}
