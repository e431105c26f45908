import { failure } from '../../base/errors.js';
import { absolutePath } from '../../base/storage/paths.js';
import type { KeyCounts } from '../../learning/model-file.js';
import { countKeys, readModel, writeModel } from '../../learning/model-file.js';
import { modelOnShards } from '../../parameter-server/client/model-transfer.js';
import type { HoldReport } from '../../parameter-server/rpc/generated/shard.js';
import { SettlingCoordinator } from '../../parameter-server/settling/coordinator.js';
import { settlingReportOf } from '../../parameter-server/settling/report.js';
import type { Decoders } from '../../records/parser.js';
import type { Loss } from '../../records/spec.js';
import type { CommandReply } from '../../serving/commands.js';
import { publishedFilesOf } from '../interfaces/extension.js';
import type { RunContext } from '../interfaces/run-context.js';
import type { Heartbeat } from '../pipeline/setup.js';
import { publishedHeaderOf } from '../serving/published-model.js';
import type { ShardGroup } from '../shards/shard-group.js';
import { RebuildWatch } from './rebuild-watch.js';

/** Tracks whether an online model may reach its callers, which it may not during a rebuild, a hold or settling. */
export class LiveModel implements Heartbeat {
  readonly rebuild: RebuildWatch;
  readonly settling: SettlingCoordinator;
  private generation: number | undefined;
  private wasHolding = false;

  constructor(
    private readonly run: RunContext,
    private readonly shards: ShardGroup,
  ) {
    this.rebuild = new RebuildWatch(run.config, shards.cluster, run.log);
    this.settling = new SettlingCoordinator(shards.cluster, run.log, shards.hold, () => run.switchServedModel());
    run.results$.subscribe((result) => this.rebuild.observe(result));
  }

  /** Call this whenever learning begins or resumes. */
  begin(loss: Loss, decoders: Decoders): void {
    const { generation } = this.shards.cluster;
    this.rebuild.begin();
    this.run.emit({ type: 'learningStarted', loss, decoders });
    // A new generation means a rollback, and the model from before the rollback must not stay published.
    if (generation !== (this.generation ?? generation)) this.run.emit({ type: 'servedModelChanged' });
    this.generation = generation;
  }

  holdReport(): HoldReport | undefined {
    return this.shards.hold?.report();
  }

  async onPolled(): Promise<number> {
    await this.settling.review();
    const hasRebuilt = this.rebuild.onPolled();
    // Another trainer's hold shows only in the shards' answers.
    const isHolding = this.shards.hold?.isHolding ?? false;
    if (hasRebuilt || isHolding !== this.wasHolding) this.run.emit({ type: 'servedModelChanged' });
    this.wasHolding = isHolding;
    return this.rebuild.examples;
  }

  /** Call this once a finite source has been read to its end, after which the model cannot improve. */
  async reachEnd(): Promise<void> {
    await this.rebuild.reachEnd();
    this.run.emit({ type: 'modelAccepted' });
  }

  async release(): Promise<CommandReply> {
    const { hold } = this.shards;
    const wasRebuilding = await this.rebuild.accept();
    const wasHeld = (await hold?.release()) ?? false;
    const wasSettling = await this.settling.release('an operator has accepted it');
    if (wasRebuilding) {
      this.run.emit({ type: 'modelAccepted' });
      await this.run.switchServedModel();
    }
    const released = wasRebuilding || wasHeld || wasSettling;
    const message = released ? 'Serving is released to the live model.' : 'Serving was not held.';
    const elsewhere = hold?.isHolding ? ' Another trainer still holds: release that one too.' : '';
    return { message: message + elsewhere, released };
  }

  /** Writes the model that callers get, which during a hold or a rebuild is not the live one. */
  async writeServedModel(path: string): Promise<KeyCounts> {
    const { config, log } = this.run;
    const { cluster, hold } = this.shards;
    const isLiveServed = !hold?.isHolding && cluster.rebuildingTo === 0;
    const settling = settlingReportOf(cluster.statuses);
    // Without state, the wait cannot go on in another run, and the former model would discard all that this one learned.
    const isLastChance = !config.state.dir && !config.shards.addresses;
    if (settling && isLastChance) {
      log.warn(`${path} gets a model that has not settled since its features changed. Learn more before serving it.`);
      await this.settling.release('the run has ended, and keeps no state');
    } else if (settling)
      log.warn(
        `${path} gets the model from before the features changed, since the changed one has not settled. ` +
          'Let it learn more examples, or keep its state and run "freshet export --live".',
        { examples: settling.examples, maxExamples: settling.maxExamples },
      );
    const isPublishedPath = absolutePath(path) === publishedFilesOf(config).path;
    // The published file may be on S3, whose outage must not keep the live model from being written.
    if (isLiveServed && !isPublishedPath) return writeModel(path, modelOnShards(cluster));
    const published = (await publishedHeaderOf(config)) && publishedFilesOf(config).path;
    if (published && isPublishedPath) return countKeys(await readModel(published));
    if (isLiveServed) return writeModel(path, modelOnShards(cluster));
    const served = (await hold?.snapshotVersion())?.model ?? (published ? await readModel(published) : undefined);
    const reason = hold?.isHolding ? 'the live one is held back' : 'the live one is rebuilding';
    if (!served)
      throw failure(`${path} was not written: there is no good model, and ${reason}. Let it learn for longer.`);
    log.info(`Writing the served model, since ${reason}`, { file: path, examples: served.examples });
    return writeModel(path, served);
  }
}
