import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { FreshetError, messageOf, quote, usageError } from '../errors.js';
import { grown } from '../features/bytes.js';
import { ALL_NAMES } from '../features/names.js';
import type { Log } from '../log.js';
import type {
  Align,
  Configure,
  FilePart,
  Load,
  Partition,
  Pull,
  Push,
  Reply,
  Request,
  Seek,
  StatusRequest,
} from '../rpc/generated/shard.js';
import { bytesOf, floatsOf, NEWEST_ALIGNED, type Responder } from '../rpc/link.js';
import type { Outbox } from '../rpc/outbox.js';
import { type CheckpointStore, isAlignedName, isCheckpointName, PART_BYTES } from '../storage/checkpoint-folder.js';
import { Checkpointer } from './checkpointer.js';
import { Fence } from './fence.js';
import { offsetOf } from './ranges.js';
import { type CheckpointHeader, ShardState } from './state.js';
import { SEGMENTS } from './table.js';
import {
  checkedEntries,
  checkedKeys,
  checkedNames,
  checkedPush,
  checkSettings,
  insist,
  MAX_PARTITIONS,
  Refused,
} from './validation.js';

const TICK_MS = 250;
/** Trainers send a heartbeat each second. After this much silence none is running, and keys stop growing idle. */
const UNATTENDED_MS = 5000;
const FULL: StatusRequest = { full: true, watermarksOf: [] };

/** One link's batch between its pull and its push. */
interface Caller {
  pushesAtPull?: number;
  /** Where the keys of its last pull were found, which is where its push looks first. */
  places: Int32Array;
  outbox: Outbox | undefined;
}

function placesFor(caller: Caller, keys: number): Int32Array {
  if (caller.places.length < keys) caller.places = grown(caller.places, keys);
  return caller.places;
}

/** A parameter-server shard. It is the same whether a thread or gRPC brings its requests. */
export class Shard {
  private boot = randomUUID();
  /** Absent until a trainer configures the shard, or a checkpoint does. */
  private state: ShardState | undefined;
  private fence: Fence | undefined;
  private readonly learning = new Set<Caller>();
  private pushes = 0;
  private refusedPushes = 0;
  private meanStaleness = 0;
  private heardAt = -Infinity;
  private ticker: NodeJS.Timeout | undefined;
  private isClosed = false;

  private constructor(
    private readonly index: number,
    private readonly count: number,
    private readonly checkpointer: Checkpointer | undefined,
  ) {}

  /** Resolves once the newest checkpoint, if any, is restored. */
  static async open(index: number, count: number, store: CheckpointStore | undefined, log: Log): Promise<Shard> {
    const shard = new Shard(index, count, store && new Checkpointer(store, log));
    shard.state = await shard.checkpointer?.restore((header) => shard.checkPlace(header));
    if (shard.state)
      log.info(
        `Shard ${index} restored ${shard.state.keys.table.size} keys and ${shard.state.examples} examples from ${store?.place}`,
      );
    shard.ticker = setInterval(() => shard.tick(), TICK_MS).unref();
    return shard;
  }

  /** With an outbox, the answer to a pull for learning is valid only until the link's next. */
  connect(outbox?: Outbox): Responder {
    const caller: Caller = { places: new Int32Array(0), outbox };
    return {
      respond: async (request) => {
        try {
          return await this.handle(request, caller);
        } catch (error) {
          if (request.push) this.refusedPushes++;
          if (error instanceof Refused) return { refusal: { code: error.code, message: error.message } };
          if (error instanceof FreshetError || (error as NodeJS.ErrnoException).syscall)
            return { refusal: { code: 'STORAGE', message: messageOf(error) } };
          throw error;
        } finally {
          if (request.push) this.learning.delete(caller);
        }
      },
      close: () => this.learning.delete(caller),
    };
  }

  /** Stops taking requests, and saves what is not yet durable. */
  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.ticker);
    this.fence?.lift();
    if (this.checkpointer && this.state) await this.save();
  }

  private tick(): void {
    const { state } = this;
    if (!state) return;
    const { expired } = state.keys;
    if (Date.now() - this.heardAt < UNATTENDED_MS) state.keys.advance(TICK_MS / 1000);
    if (state.keys.expired > expired) this.touch();
    // The checkpointer logs and counts a failure, and the next interval tries again.
    if (!this.fence?.isUp && this.checkpointer?.isDue(state.settings.checkpointEveryMs)) this.save().catch(() => {});
  }

  private handle(request: Request, caller: Caller): Reply | Promise<Reply> {
    // Prediction servers only greet and read. They must not make keys grow idle while no trainer runs.
    if (!request.status?.full && request.pull?.learning !== false) this.heardAt = Date.now();
    if (request.status) return this.status(request.status);
    this.checkCurrent(request);
    if (request.pull) return this.pull(request.pull, caller);
    if (request.push) return this.push(request, request.push, caller);
    if (request.configure) return this.configure(request.configure);
    if (request.claim) return this.claim(request.claim.partitions);
    if (request.checkpoint) return this.save();
    if (request.fence) return this.raiseFence(request.fence.id);
    if (request.align) return this.align(request.align);
    if (request.seek) return this.seek(request.seek);
    if (request.load) return this.load(request.load);
    if (request.download) return this.download(request.download);
    if (request.upload) return this.upload(request.upload);
    insist(request.scan && request.scan.segment < SEGMENTS, 'unknown request; upgrade the shard');
    if (request.scan.names) return this.scanNames(request.scan.names);
    return { scanned: { entries: bytesOf(this.configured().keys.entriesOf(request.scan.segment)), examples: 0 } };
  }

  private scanNames(most: number): Reply {
    const state = this.configured();
    const names = most >= ALL_NAMES ? state.heldNames() : state.names.strongest(most);
    return { scanned: { entries: new Uint8Array(0), examples: 0, names } };
  }

  private checkCurrent({ boot, generation }: Request): void {
    if (boot !== this.boot || this.isClosed) throw new Refused('STALE', 'it has restarted');
    if (this.state && generation !== this.state.generation) throw new Refused('STALE', 'its positions were reset');
  }

  private checkPlace({ index, count }: CheckpointHeader): void {
    if (index === this.index && count === this.count) return;
    const remedy =
      count === this.count
        ? 'Give each shard its own folder.'
        : `Run ${count} shards, or convert the state with "freshet reshard".`;
    throw usageError(
      `The checkpoint for ${this.checkpointer?.store.place} is of shard ${index} of ${count}, not ${this.index} of ${this.count}. ${remedy}`,
    );
  }

  private configured(model?: string): ShardState {
    insist(this.state, 'it holds no model yet');
    insist(model === undefined || model === this.state.settings.model, 'it holds another model');
    return this.state;
  }

  private persistent(): Checkpointer {
    insist(this.checkpointer, 'it keeps no state; start it with --state');
    return this.checkpointer;
  }

  private touch(): void {
    if (this.checkpointer) this.checkpointer.isDirty = true;
  }

  private pull({ model, keys, learning, names }: Pull, caller: Caller): Reply {
    const state = this.configured(model);
    const checked = checkedKeys(keys, state);
    const size = checked.length / 2;
    const outbox = learning ? caller.outbox : undefined;
    outbox?.clear();
    const room = outbox && floatsOf(outbox.allocate(4 * state.keys.width * size));
    const pulled = state.keys.pull(checked, room, placesFor(caller, size));
    const unnamed = names ? state.names.unnamed(checked, pulled, names) : undefined;
    const values = bytesOf(pulled);
    if (learning) {
      caller.pushesAtPull = this.pushes;
      this.learning.add(caller);
    }
    return { pulled: { values, unnamed, concurrency: Math.max(this.learning.size, 1 + this.meanStaleness) } };
  }

  private async push(request: Request, push: Push, caller: Caller): Promise<Reply> {
    while (this.fence?.blocks(push.ranges)) {
      await this.fence.changed();
      this.checkCurrent(request);
    }
    const state = this.configured(push.model);
    const { keys, values, counts, scores } = checkedPush(push, state);
    const names = checkedNames(push.names, state);
    const held = state.applied.holds(push.ranges);
    if (held === 'some') throw new Refused('OVERLAP', 'it already holds part of a batch, from another trainer');
    const staleness = this.pushes - (caller.pushesAtPull ?? this.pushes);
    if (held === 'none') {
      state.keys.push(keys, values, counts, placesFor(caller, counts.length));
      if (names) state.names.add(names);
      state.applied.add(push.ranges);
      state.window?.add(scores);
      state.examples += push.examples;
      state.records += push.records;
      this.pushes++;
      // Capped, so that one trainer that was frozen does not damp everyone for long.
      this.meanStaleness += 0.1 * (Math.min(staleness, 2 * this.learning.size + 8) - this.meanStaleness);
      this.touch();
      this.fence?.notify();
    }
    return { pushed: { repeat: held === 'all', staleness, records: state.records } };
  }

  private configure({ settings, onlyIfAbsent, generation }: Configure): Reply {
    checkSettings(settings);
    const { state } = this;
    if (state && state.settings.model !== settings.model) {
      const remedy = 'Use that name, or give this pipeline shards and state of its own';
      throw new Refused(
        'INCOMPATIBLE',
        `it holds the model of pipeline ${quote(state.settings.model)}, not ${quote(settings.model)}. ${remedy}`,
      );
    }
    if (state && (onlyIfAbsent || isDeepStrictEqual(state.settings, settings))) return this.status(FULL);
    insist(!state || state.settings.loss === settings.loss, 'its model has another loss');
    if (state) state.configure(settings);
    else this.state = new ShardState(this.index, this.count, generation, settings);
    this.touch();
    return this.status(FULL);
  }

  private claim(partitions: Partition[]): Reply {
    const state = this.configured();
    const unknown = partitions.filter(({ name }) => !state.partitions.has(name));
    insist(
      state.partitions.size + unknown.length <= MAX_PARTITIONS,
      `it tracks at most ${MAX_PARTITIONS} partitions, or files times epochs`,
    );
    for (const partition of unknown) state.place(partition);
    if (unknown.length > 0) this.touch();
    return this.status(FULL);
  }

  private load({ entries, examples, names }: Load): Reply {
    const state = this.configured();
    if (state.records > 0) return {};
    const named = checkedNames(names, state);
    state.keys.load(checkedEntries(entries, state));
    if (named) state.names.add(named);
    state.examples = state.records = examples;
    this.touch();
    return {};
  }

  private async seek({ generation, partitions }: Seek): Promise<Reply> {
    const state = this.configured();
    insist(generation > state.generation && partitions.length <= MAX_PARTITIONS, 'a seek must raise the generation');
    state.generation = generation;
    for (const partition of partitions) state.place(partition);
    this.fence?.lift();
    this.touch();
    return this.checkpointer ? this.save() : {};
  }

  private async save(): Promise<Reply> {
    const checkpointer = this.persistent();
    await checkpointer.exclusively(async () => {
      if (checkpointer.isDirty) await checkpointer.write(this.configured());
    });
    return {};
  }

  private raiseFence(id: string): Reply {
    this.persistent();
    if (this.fence?.isUp) throw new Refused('BUSY', 'another aligned checkpoint is under way');
    this.fence = new Fence(id);
    return this.status(FULL);
  }

  private async align({ id, ranges }: Align): Promise<Reply> {
    const [state, checkpointer, fence] = [this.configured(), this.persistent(), this.fence];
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
    return {};
  }

  private async download({ name, offset }: FilePart): Promise<Reply> {
    const { store } = this.persistent();
    const chosen = name === NEWEST_ALIGNED ? (await store.list()).find(isAlignedName) : name || (await store.list())[0];
    insist(chosen && isCheckpointName(chosen), 'it has no such checkpoint');
    const data = await store.readPart(chosen, offset);
    return { file: { name: chosen, offset, data, last: data.length < PART_BYTES } };
  }

  /** The last part replaces the state. Trainers see a new boot id, and replay what the checkpoint lacks. */
  private async upload({ offset, data, last }: FilePart): Promise<Reply> {
    const checkpointer = this.persistent();
    await checkpointer.exclusively(async () => {
      const name = await checkpointer.store.writePart(offset, data);
      if (!last) return;
      const { header, state } = await ShardState.read(checkpointer.store.read(name));
      this.checkPlace(header);
      if (this.state) this.configured(header.settings.model);
      await checkpointer.store.adoptParts();
      checkpointer.noteDurable(header);
      this.state = state;
      this.boot = randomUUID();
      this.fence?.lift();
    });
    return {};
  }

  private status({ full, watermarksOf }: StatusRequest): Reply {
    const { index, count, boot, state, checkpointer } = this;
    const watermarks = watermarksOf.map((partition) => ({
      partition,
      applied: offsetOf(state?.applied.of(partition).watermark ?? 0n),
      durable: offsetOf(checkpointer?.durable.of(partition).watermark ?? 0n),
    }));
    return {
      status: {
        index,
        count,
        boot,
        watermarks,
        generation: state?.generation ?? 0,
        persistent: checkpointer !== undefined,
        settings: full ? state?.settings : undefined,
        partitions: full && state ? [...state.partitions.values()] : [],
        applied: full && state ? state.applied.toRanges() : [],
        keys: state?.keys.table.size ?? 0,
        bytes: (state?.keys.table.bytes ?? 0) + (state?.keys.sketch?.cells.length ?? 0),
        examples: state?.examples ?? 0,
        records: state?.records ?? 0,
        quality: state?.window ? JSON.stringify(state.window.quality()) : '',
        keysExpired: state?.keys.expired ?? 0,
        keysEvicted: state?.keys.evicted ?? 0,
        keysNotAdmitted: state?.keys.notAdmitted ?? 0,
        sketchAgings: state?.keys.sketch?.agings ?? 0,
        checkpoints: checkpointer?.saved ?? 0,
        checkpointFailures: checkpointer?.failures ?? 0,
        checkpointsDamaged: checkpointer?.damaged ?? 0,
        pushesRefused: this.refusedPushes,
        checkpointTime: (checkpointer?.time ?? 0) / 1000,
      },
    };
  }
}
