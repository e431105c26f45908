import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { FreshetError, messageOf, quote } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { bytesOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import { SolverHost } from '../../models/darlin/shard/solver-host.js';
import { Barrier } from '../barrier/barrier.js';
import { PushAggregator } from '../barrier/push-aggregator.js';
import { Checkpointer } from '../checkpoints/checkpointer.js';
import type { CheckpointStore } from '../checkpoints/folder.js';
import { CheckpointHandlers } from '../checkpoints/handlers.js';
import type { RemovedModels } from '../checkpoints/removed-models.js';
import { isSame, latestChampion, modelEntriesOf, revisionOf } from '../model-set.js';
import type {
  ChampionState,
  Claim,
  Configure,
  JoinCommit,
  Ledger,
  Load,
  Partition,
  Push,
  Rebuild,
  Reply,
  Request,
  Scan,
  Seek,
  Settings,
  StatusRequest,
} from '../rpc/generated/shard.js';
import type { Responder } from '../rpc/link.js';
import type { Outbox } from '../rpc/outbox.js';
import { GuardHolds } from './guard-holds.js';
import type { HeldModel } from './held-model.js';
import { PauseSwitch } from './pause-switch.js';
import { finishRebuildIfDone, forgetRebuildEnds, setRebuild } from './rebuild.js';
import { ShardState } from './state.js';
import { statusOf } from './status.js';
import { type Caller, checkedDelivery, type Delivery, Traffic } from './traffic.js';
import { Upkeep } from './upkeep.js';
import {
  assertRequest,
  checkedEntries,
  checkedNames,
  checkSettings,
  MAX_PARTITIONS,
  Refused,
  slotLayoutOf,
} from './validation.js';

const TICK_MS = 250;
const TICKS_A_FOLDER_CHECK = 8;
const FULL: StatusRequest = { full: true, watermarksOf: [] };

interface Arrival extends Delivery {
  request: Request;
}

/** A parameter-server shard. It is the same whether a thread or gRPC brings its requests. */
export class Shard {
  private boot = randomUUID();
  /** Absent until a trainer configures the shard, or a checkpoint does. */
  private state: ShardState | undefined;
  private readonly keeper: CheckpointHandlers;
  private readonly traffic = new Traffic();
  private readonly barrier = new Barrier();
  private readonly gathering = new PushAggregator<Arrival>((arrivals) => this.apply(arrivals));
  private refusedPushes = 0;
  private readonly guardHolds = new GuardHolds();
  private readonly solvers = new SolverHost();
  private ticker: NodeJS.Timeout | undefined;
  private ticks = 0;
  private isClosed = false;
  private readonly pauseSwitch: PauseSwitch;

  private constructor(
    private readonly index: number,
    private readonly count: number,
    private readonly checkpointer: Checkpointer | undefined,
    private readonly upkeep: Upkeep,
    removed: RemovedModels | undefined,
  ) {
    this.pauseSwitch = new PauseSwitch(checkpointer?.store);
    const replace = (state: ShardState): void => {
      this.state = state;
      this.boot = randomUUID();
    };
    this.keeper = new CheckpointHandlers(
      { index, count, replace, hasState: () => !!this.state, configured: (model) => this.configured(model) },
      checkpointer,
      removed,
    );
  }

  /** Resolves once the newest checkpoint, if any, is restored. */
  static async open(
    index: number,
    count: number,
    store: CheckpointStore | undefined,
    log: Log,
    { memoryBudget = Infinity, removed }: { memoryBudget?: number; removed?: RemovedModels } = {},
  ): Promise<Shard> {
    const shard = new Shard(
      index,
      count,
      store && new Checkpointer(store, log),
      new Upkeep(memoryBudget, log),
      removed,
    );
    shard.state = await shard.keeper.restore();
    if (shard.state)
      log.info(
        `Shard ${index} restored ${shard.state.keys.table.size} keys and ${shard.state.examples} examples from ${store?.place}`,
      );
    await shard.pauseSwitch.restore();
    shard.ticker = setInterval(() => shard.tick(), TICK_MS).unref();
    return shard;
  }

  /** With an outbox, the answer to a pull for learning is valid only until the link's next. */
  connect(outbox?: Outbox): Responder {
    const caller: Caller = { places: [], outbox };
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
          if (request.push) this.traffic.release(caller);
        }
      },
      close: () => {
        this.traffic.release(caller);
        this.barrier.disconnect(caller);
        this.solvers.drop(caller);
      },
    };
  }

  /** Stops taking requests, and saves what is not yet durable. */
  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.ticker);
    this.keeper.fence?.lift();
    this.checkpointer?.noticeDeletion();
    if (this.checkpointer && this.state) await this.keeper.save();
  }

  private tick(): void {
    const { state } = this;
    if (!state) return;
    if (this.upkeep.tick(state)) this.touch();
    if (this.ticks++ % TICKS_A_FOLDER_CHECK === 0) this.mendFolder().catch(() => {});
    // The checkpointer logs and counts a failure, and the next interval tries again.
    if (!this.keeper.fence?.isUp && this.checkpointer?.isDue(state.settings.checkpointEveryMs))
      this.keeper.save().catch(() => {});
  }

  /** Writes again what someone has deleted from the state folder. */
  private async mendFolder(): Promise<void> {
    if (this.checkpointer?.noticeDeletion()) await this.keeper.save();
    // A regular checkpoint may have recreated the folder before its deletion was noticed.
    await this.pauseSwitch.saveIfMissing();
  }

  private handle(request: Request, caller: Caller): Reply | Promise<Reply> {
    if (request.solve) return this.solvers.respond(request.solve, caller).then((solved) => ({ solved }));
    if (request.status) return this.status(request.status);
    if (request.pause) return this.pause(request.pause.paused);
    const objection = this.objectionTo(request);
    if (objection) throw objection;
    if (request.pull) return { pulled: this.traffic.pull(request.pull, caller, this.configured(request.pull.model)) };
    if (request.push) return this.push(request, request.push, caller);
    if (request.step) return this.barrier.step(request.step, caller).then((stepped) => ({ stepped }));
    if (request.roster) return this.barrier.enrol(request.roster, caller);
    if (request.configure) return this.configure(request.configure);
    if (request.promote) return this.promote(request.promote);
    if (request.claim) return this.claim(request.claim);
    if (request.ledger) return this.ledger(request.ledger);
    if (request.fence) return this.raiseFence(request.fence.id);
    if (request.seek) return this.seek(request.seek);
    if (request.rebuild) return this.rebuild(request.rebuild);
    if (request.load) return this.load(request.load);
    const answer = this.keeper.handle(request);
    if (answer) return answer;
    assertRequest(request.scan && request.scan.segment < SEGMENTS, 'unknown request; upgrade the shard');
    return this.scan(request.scan);
  }

  private async scan({ segment, names, count, entrant }: Scan): Promise<Reply> {
    const state = this.configured();
    const model = entrant === undefined ? state.models[0] : state.model(entrant);
    assertRequest(model, 'it holds no such model');
    if (count) return { scanned: { entries: new Uint8Array(0), examples: 0, ...model.keys.count() } };
    if (!names) return { scanned: { entries: bytesOf(model.keys.entriesOf(segment)), examples: 0 } };
    return { scanned: { entries: new Uint8Array(0), examples: 0, names: await model.strongestNames(names) } };
  }

  private objectionTo({ boot, generation, pull, push }: Request): Refused | undefined {
    if (boot !== this.boot || this.isClosed) return new Refused('STALE', 'it has restarted');
    if (this.state && generation !== this.state.generation) return new Refused('STALE', 'its positions were reset');
    const isForAll = push || pull?.learning || pull?.others;
    const { revision = 0, joining = [] } = this.state?.settings.lineup ?? {};
    if (this.state && isForAll && (((push ?? pull)?.others?.revision ?? 0) !== revision || joining.length > 0))
      return new Refused('STALE', 'its models have changed');
    return undefined;
  }

  private configured(model?: string): ShardState {
    assertRequest(this.state, 'it holds no model yet');
    assertRequest(model === undefined || model === this.state.settings.model, 'it holds another model');
    return this.state;
  }

  private touch(): void {
    if (this.checkpointer) this.checkpointer.isDirty = true;
  }

  private async push(request: Request, push: Push, caller: Caller): Promise<Reply> {
    const arrival: Arrival = { request, ...checkedDelivery(push, caller, this.configured(push.model)) };
    await this.gathering.join(arrival, push.gather);
    if (arrival.result instanceof Refused) throw arrival.result;
    return { pushed: arrival.result };
  }

  /** Applies pushes together, but for any that a fence holds back for longer than the rest. */
  private async apply(arrivals: Arrival[]): Promise<void> {
    for (let waiting = arrivals; ; await this.keeper.fence?.changed()) {
      for (const arrival of waiting) arrival.result = this.objectionTo(arrival.request);
      const free = waiting.filter(({ result, push }) => !result && !this.keeper.fence?.blocks(push.ranges));
      if (this.traffic.apply(free, this.configured())) {
        this.touch();
        this.keeper.fence?.notify();
      }
      waiting = waiting.filter(({ result }) => !result);
      if (waiting.length === 0) return;
    }
  }

  /** `returning` is given once the models that leave are saved, and those that come back are loaded. */
  private configure(request: Configure, returning?: HeldModel[]): Reply | Promise<Reply> {
    const { settings, onlyIfAbsent, generation, reign } = request;
    checkSettings(settings);
    const { state } = this;
    if (state && state.settings.model !== settings.model) {
      const remedy = 'Use that name, or give this pipeline shards and state of its own';
      throw new Refused(
        'INCOMPATIBLE',
        `it holds the model of pipeline ${quote(state.settings.model)}, not ${quote(settings.model)}. ${remedy}`,
      );
    }
    if (reign && state?.crown(reign)) this.touch();
    if (state && (onlyIfAbsent || isDeepStrictEqual(state.settings, settings))) return this.status(FULL);
    assertRequest(!state || state.settings.loss === settings.loss, 'its model has another loss');
    if (state) this.checkSuccessor(state, settings);
    // Other requests go on meanwhile, so all is checked again afterwards.
    if (state?.settings.lineup && !returning)
      return this.keeper.exchangeModels(state, modelEntriesOf(settings)).then((back) => this.configure(request, back));
    if (state) state.configure(settings, returning);
    else this.state = new ShardState(this.index, this.count, generation, settings);
    this.state?.crown(latestChampion([reign]));
    this.touch();
    return this.status(FULL);
  }

  /** Of trainers that change the lineup at once, the first to reach shard 0 wins. None can drop the champion. */
  private checkSuccessor(state: ShardState, settings: Settings): void {
    const entrants = modelEntriesOf(settings);
    const gain = revisionOf(settings) - revisionOf(state.settings);
    const isRival = gain === 0 && !isSame(settings.lineup, state.settings.lineup);
    if (gain < 0 || (this.index === 0 && isRival) || !entrants.some(({ id }) => id === state.reign.champion))
      throw new Refused('STALE', 'its models have changed');
    for (const entrant of entrants) {
      const held = state.model(entrant.id)?.entrant ?? entrant;
      assertRequest(isDeepStrictEqual(slotLayoutOf(held), slotLayoutOf(entrant)), 'its keys have another shape');
    }
  }

  private async promote(reign: ChampionState): Promise<Reply> {
    const state = this.configured();
    if (!state.model(reign.champion)) throw new Refused('STALE', 'its models have changed');
    if (state.crown(reign)) this.touch();
    if (this.checkpointer) await this.keeper.save();
    return this.status(FULL);
  }

  private claim({ partitions, elections }: Claim): Reply {
    const state = this.configured();
    const unknown = partitions.filter(({ name }) => !state.partitions.has(name));
    assertRequest(
      state.partitions.size + unknown.length <= MAX_PARTITIONS,
      `it tracks at most ${MAX_PARTITIONS} partitions, or files times epochs`,
    );
    for (const partition of unknown) state.place(partition);
    const described = partitions.filter(({ name, identity, content }) => {
      const stored = state.partitions.get(name) as Partition;
      return content && identity === stored.identity && JSON.stringify(content) !== JSON.stringify(stored.content);
    });
    for (const { name, content } of described)
      state.partitions.set(name, { ...(state.partitions.get(name) as Partition), content });
    const followed = (elections?.elections ?? []).filter((election) => state.follow(election));
    if (unknown.length + described.length + followed.length > 0) this.touch();
    // The last checkpoint may hold offsets that now belong to other records.
    if (followed.length > 0) this.checkpointer?.makeDue();
    // After a crash, `from: latest` would otherwise choose a later start, and skip the records in between.
    if (unknown.some(({ origin }) => origin > 0)) this.checkpointer?.makeDue();
    return this.status(FULL);
  }

  /** A release matters only once rows of it are pushed, and that push makes the state due for a checkpoint. */
  private ledger(ledger: Ledger): Reply {
    const state = this.configured();
    const isSound = ({ partition, start, end }: JoinCommit): boolean => state.partitions.has(partition) && start < end;
    assertRequest(ledger.releases.every(isSound), 'a release must have examples of a known partition');
    return { ledger: { releases: state.releases.answer(ledger), overrules: false, settled: [] } };
  }

  private load({ entries, examples, names }: Load): Reply {
    const state = this.configured();
    if (state.records > 0) return {};
    const named = checkedNames(names, state);
    const checked = checkedEntries(entries, state);
    const { id } = state.models[0].entrant;
    // A challenger that was to copy the model found it empty.
    for (const model of state.models.filter(({ entrant }) => entrant.id === id || entrant.copyOf === id)) {
      model.keys.load(checked);
      if (named) model.names.add(named);
      model.examples = model.records = examples;
    }
    state.examples = state.records = examples;
    this.touch();
    return {};
  }

  private async seek({ generation, partitions }: Seek): Promise<Reply> {
    const state = this.configured();
    assertRequest(
      generation > state.generation && partitions.length <= MAX_PARTITIONS,
      'a seek must raise the generation',
    );
    state.generation = generation;
    finishRebuildIfDone(state);
    forgetRebuildEnds(state);
    for (const partition of partitions) state.place(partition);
    this.keeper.fence?.lift();
    this.touch();
    return this.checkpointer ? this.keeper.save() : {};
  }

  private rebuild(rebuild: Rebuild): Reply {
    assertRequest(rebuild.ends.length <= MAX_PARTITIONS, `it tracks at most ${MAX_PARTITIONS} partitions`);
    setRebuild(this.configured(), rebuild);
    this.touch();
    return this.status(FULL);
  }

  private async pause(isPaused: boolean): Promise<Reply> {
    await this.pauseSwitch.set(isPaused);
    return this.status(FULL);
  }

  private raiseFence(id: string): Reply {
    this.keeper.raiseFence(id);
    return this.status(FULL);
  }

  private status(request: StatusRequest): Reply {
    const { index, count, boot, state, checkpointer, refusedPushes } = this;
    const { isPaused } = this.pauseSwitch;
    if (request.guard) this.guardHolds.note(request.guard);
    if (state && finishRebuildIfDone(state)) this.touch();
    const holdingGuards = this.guardHolds.list();
    const standing = { index, count, boot, state, checkpointer, refusedPushes, isPaused, holdingGuards };
    return { status: statusOf(standing, request) };
  }
}
