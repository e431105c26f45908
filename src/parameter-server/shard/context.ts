import { randomUUID } from 'node:crypto';
import { usageError } from '../../base/errors.js';
import { Barrier } from '../barrier/barrier.js';
import { PushAggregator } from '../barrier/push-aggregator.js';
import type { Checkpointer } from '../checkpoints/checkpointer.js';
import type { Fence } from '../checkpoints/fence.js';
import type { RemovedModels } from '../checkpoints/removed-models.js';
import type { PluginHandler } from '../plugin.js';
import { assertRequest, Refused } from '../refusal.js';
import type { Request } from '../rpc/generated/shard.js';
import { HoldRegistry } from './hold-registry.js';
import { PauseSwitch } from './pause-switch.js';
import { type CheckedPush, PullPushProcessor } from './pull-push.js';
import type { CheckpointHeader, ShardState } from './state.js';

export interface QueuedPush extends CheckedPush {
  request: Request;
}

/** Everything that the request handlers of one shard share. */
export class ShardContext {
  /** The boot id. It changes with each start and whenever the state is replaced, which makes trainers replay. */
  boot = randomUUID();
  /** Absent until a trainer configures the shard, or a checkpoint is restored. */
  state: ShardState | undefined;
  /** The fence of the latest aligned checkpoint. While it is up, it holds pushes back. */
  fence: Fence | undefined;
  isClosed = false;
  refusedPushes = 0;
  readonly pullPush = new PullPushProcessor();
  readonly aggregator = new PushAggregator<QueuedPush>((pushes) => this.applyPushes(pushes));
  readonly barrier = new Barrier();
  readonly holds = new HoldRegistry();
  /** The handlers of the plugins that have received a request, by the component's name. */
  readonly pluginHandlers = new Map<string, Promise<PluginHandler>>();
  readonly pauseSwitch: PauseSwitch;

  constructor(
    readonly index: number,
    readonly count: number,
    /** Absent if the shard has no state folder. */
    readonly checkpointer: Checkpointer | undefined,
    readonly removedModels: RemovedModels | undefined,
    /** The bytes that the shard may use if `memory.max` is not set. */
    readonly memoryBudget: number,
  ) {
    this.pauseSwitch = new PauseSwitch(checkpointer?.store);
  }

  /** Refuses the request if there is no state yet, or if the state belongs to another model than the one named. */
  requireState(model?: string): ShardState {
    assertRequest(this.state, 'it holds no model yet');
    assertRequest(model === undefined || model === this.state.settings.model, 'it holds another model');
    return this.state;
  }

  requireCheckpointer(): Checkpointer {
    assertRequest(this.checkpointer, 'it keeps no state; start it with --state');
    return this.checkpointer;
  }

  /** Returns a refusal if the caller's boot id, generation or model set is out of date. */
  findStaleness({ boot, generation, pull, push }: Request): Refused | undefined {
    if (boot !== this.boot || this.isClosed) return new Refused('STALE', 'it has restarted');
    if (!this.state) return undefined;
    if (generation !== this.state.generation) return new Refused('STALE', 'its positions were reset');
    const isForEveryModel = push || pull?.learning || pull?.others;
    if (!isForEveryModel) return undefined;
    const { revision = 0, joining = [] } = this.state.settings.lineup ?? {};
    const callerRevision = (push ?? pull)?.others?.revision ?? 0;
    if (callerRevision !== revision || joining.length > 0) return new Refused('STALE', 'its models have changed');
    return undefined;
  }

  throwIfStale(request: Request): void {
    const refusal = this.findStaleness(request);
    if (refusal) throw refusal;
  }

  markDirty(): void {
    if (this.checkpointer) this.checkpointer.isDirty = true;
  }

  /** Writes a checkpoint if the state has changed since the last one. */
  async save(): Promise<void> {
    const checkpointer = this.requireCheckpointer();
    await checkpointer.exclusively(async () => {
      if (checkpointer.isDirty) await checkpointer.write(this.requireState());
    });
  }

  replaceState(state: ShardState): void {
    this.state = state;
    this.boot = randomUUID();
    this.fence?.lift();
  }

  checkIsOwnCheckpoint({ index, count }: CheckpointHeader): void {
    if (index === this.index && count === this.count) return;
    const remedy =
      count === this.count
        ? 'Give each shard its own folder.'
        : `Run ${count} shards, or convert the state with "freshet reshard".`;
    throw usageError(
      `The checkpoint for ${this.checkpointer?.store.place} is of shard ${index} of ${count}, not ${this.index} of ${this.count}. ${remedy}`,
    );
  }

  /** Applies pushes in one step. Any that the fence blocks are applied later, if they have not become stale by then. */
  private async applyPushes(pushes: QueuedPush[]): Promise<void> {
    for (let waiting = pushes; ; await this.fence?.changed()) {
      for (const queued of waiting) queued.result = this.findStaleness(queued.request);
      const ready = waiting.filter(({ result, push }) => !result && !this.fence?.blocks(push.ranges));
      if (this.pullPush.apply(ready, this.requireState())) {
        this.markDirty();
        this.fence?.notify();
      }
      waiting = waiting.filter(({ result }) => !result);
      if (waiting.length === 0) return;
    }
  }
}
