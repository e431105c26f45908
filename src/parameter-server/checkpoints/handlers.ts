import { isDeepStrictEqual } from 'node:util';
import { usageError } from '../../base/errors.js';
import type { Align, FilePart, ModelEntry, Reply, Request, Rollback } from '../rpc/generated/shard.js';
import { NEWEST_ALIGNED } from '../rpc/link.js';
import type { HeldModel } from '../shard/held-model.js';
import { type CheckpointHeader, ShardState } from '../shard/state.js';
import { assertRequest, Refused } from '../shard/validation.js';
import type { Checkpointer } from './checkpointer.js';
import { Fence } from './fence.js';
import { isAlignedName, isCheckpointName, PART_BYTES } from './folder.js';
import { keep, listKept, rolledBack } from './history.js';
import type { RemovedModels } from './removed-models.js';

/** What a keeper needs of its shard. */
interface Owner {
  index: number;
  count: number;
  hasState(): boolean;
  /** Refuses the request if there is no state, or if that is of another model than the one named. */
  configured(model?: string): ShardState;
  /** Trainers then see a new boot id, and replay what the state lacks. */
  replace(state: ShardState): void;
}

/** Answers a shard's requests about checkpoints: to take one, to copy one out or in, and to go back to one. */
export class CheckpointHandlers {
  /** Of the latest aligned checkpoint. While it is up, it holds pushes back. */
  fence: Fence | undefined;

  constructor(
    private readonly owner: Owner,
    private readonly checkpointer: Checkpointer | undefined,
    private readonly removed: RemovedModels | undefined,
  ) {}

  /** Gives undefined for a request that is not its own. */
  handle(request: Request): Promise<Reply> | undefined {
    if (request.checkpoint) return this.save();
    if (request.align) return this.align(request.align);
    if (request.keep) return keep(this.persistent(), request.keep).then(() => ({}));
    if (request.history) return listKept(this.persistent().store).then((kept) => ({ history: { kept } }));
    if (request.rollback) return this.rollBack(request.rollback);
    if (request.removed) return this.listRemoved();
    if (request.download) return this.download(request.download);
    return request.upload && this.upload(request.upload);
  }

  async restore(): Promise<ShardState | undefined> {
    return this.checkpointer?.restore((header) => this.checkPlace(header));
  }

  async save(): Promise<Reply> {
    const checkpointer = this.persistent();
    await checkpointer.exclusively(async () => {
      if (checkpointer.isDirty) await checkpointer.write(this.owner.configured());
    });
    return {};
  }

  /** Before a change of the lineup, it saves the models that leave. It gives those that come back. */
  async exchangeModels(state: ShardState, entrants: ModelEntry[]): Promise<HeldModel[]> {
    const { checkpointer, removed } = this;
    if (!checkpointer || !removed) return [];
    return checkpointer.exclusively(async () => {
      const leaving = state.models.filter((model) => !entrants.some(({ id }) => id === model.entrant.id));
      const returning: HeldModel[] = [];
      for (const entrant of entrants.filter(({ id, returned }) => returned && !state.model(id))) {
        const model = await removed.load(entrant);
        if (model) returning.push(model);
      }
      for (const model of leaving) await removed.save(state, model);
      return returning;
    });
  }

  private async listRemoved(): Promise<Reply> {
    const { generation } = this.owner.configured();
    // A rollback since may have undone what such a model had learned.
    const current = ((await this.removed?.list()) ?? []).filter(({ header }) => header.generation === generation);
    return { removed: { entrants: current.map(({ entrant }) => entrant) } };
  }

  raiseFence(id: string): void {
    this.persistent();
    if (this.fence?.isUp) throw new Refused('BUSY', 'another aligned checkpoint is under way');
    this.fence = new Fence(id);
  }

  private async align({ id, ranges }: Align): Promise<Reply> {
    const state = this.owner.configured();
    const checkpointer = this.persistent();
    const fence = this.fence;
    if (fence?.id !== id) throw new Refused('BUSY', 'the fence is another’s');
    fence.aim(ranges);
    while (fence.isUp && state.applied.holds(ranges) !== 'all') await fence.changed();
    await checkpointer.exclusively(() => {
      const isAligned = fence.isUp && isDeepStrictEqual(state.applied.toRanges(), ranges);
      // The snapshot is fixed before `write` first waits, so pushes can go on at once.
      const written = isAligned
        ? checkpointer.write(state, id)
        : Promise.reject(new Refused('BUSY', 'it could not catch up in time'));
      fence.lift();
      return written;
    });
    await checkpointer.exclusively(async () => this.removed?.prune());
    return {};
  }

  private async download({ name, offset }: FilePart): Promise<Reply> {
    const { store } = this.persistent();
    const chosen = name === NEWEST_ALIGNED ? (await store.list()).find(isAlignedName) : name || (await store.list())[0];
    assertRequest(chosen && isCheckpointName(chosen), 'it has no such checkpoint');
    const data = await store.readPart(chosen, offset);
    return { file: { name: chosen, offset, data, last: data.length < PART_BYTES } };
  }

  /** The last part replaces the state. */
  private async upload({ offset, data, last }: FilePart): Promise<Reply> {
    const checkpointer = this.persistent();
    await checkpointer.exclusively(async () => {
      const name = await checkpointer.store.writePart(offset, data);
      if (!last) return;
      const { header, state } = await ShardState.read(checkpointer.store.read(name));
      this.checkPlace(header);
      if (this.owner.hasState()) this.owner.configured(header.settings.model);
      await checkpointer.store.adoptParts();
      checkpointer.noteDurable(header);
      this.replace(state);
    });
    return {};
  }

  private async rollBack(rollback: Rollback): Promise<Reply> {
    const checkpointer = this.persistent();
    await checkpointer.exclusively(async () => {
      const state = await rolledBack(checkpointer.store, this.owner.configured(), rollback);
      if (!state) return;
      this.replace(state);
      await checkpointer.write(state, `rollback-${state.generation}`);
    });
    return {};
  }

  private checkPlace({ index, count }: CheckpointHeader): void {
    const own = this.owner;
    if (index === own.index && count === own.count) return;
    const remedy =
      count === own.count
        ? 'Give each shard its own folder.'
        : `Run ${count} shards, or convert the state with "freshet reshard".`;
    throw usageError(
      `The checkpoint for ${this.checkpointer?.store.place} is of shard ${index} of ${count}, not ${own.index} of ${own.count}. ${remedy}`,
    );
  }

  private persistent(): Checkpointer {
    assertRequest(this.checkpointer, 'it keeps no state; start it with --state');
    return this.checkpointer;
  }

  private replace(state: ShardState): void {
    this.owner.replace(state);
    this.fence?.lift();
  }
}
