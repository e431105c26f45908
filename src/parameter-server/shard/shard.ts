import { FreshetError, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Checkpointer } from '../checkpoints/checkpointer.js';
import type { CheckpointStore } from '../checkpoints/folder.js';
import type { RemovedModels } from '../checkpoints/removed-models.js';
import { Refused } from '../refusal.js';
import type { Responder } from '../rpc/link.js';
import type { Outbox } from '../rpc/outbox.js';
import { ShardContext } from './context.js';
import { handleRequest } from './handlers.js';
import type { ShardConnection } from './pull-push.js';
import { TableMaintenance } from './table-maintenance.js';

const TICK_MS = 250;
const TICKS_PER_FOLDER_CHECK = 8;

/**
 * A parameter-server shard: its start, connections, periodic work and stop. handlers.ts lists the requests, which are
 * the same whether they arrive from a thread or over gRPC.
 */
export class Shard {
  private readonly ticker = setInterval(() => this.tick(), TICK_MS).unref();
  private ticks = 0;

  private constructor(
    private readonly context: ShardContext,
    private readonly maintenance: TableMaintenance,
  ) {}

  /** Resolves once the newest checkpoint, if any, is restored. */
  static async open(
    index: number,
    count: number,
    store: CheckpointStore | undefined,
    log: Log,
    { memoryBudget = Infinity, removed }: { memoryBudget?: number; removed?: RemovedModels } = {},
  ): Promise<Shard> {
    const context = new ShardContext(index, count, store && new Checkpointer(store, log), removed, memoryBudget);
    const state = await context.checkpointer?.restore((header) => context.checkIsOwnCheckpoint(header));
    context.state = state;
    if (state) {
      const { keys, examples } = state;
      log.info('Restored a checkpoint', { shard: index, keys: keys.table.size, examples, folder: store?.place });
    }
    await context.pauseSwitch.restore();
    return new Shard(context, new TableMaintenance(memoryBudget, log));
  }

  /** With an outbox, the reply to a pull for learning is valid only until the connection's next such pull. */
  connect(outbox?: Outbox): Responder {
    const { context } = this;
    const connection: ShardConnection = { places: [], outbox };
    return {
      async respond(request) {
        try {
          return await handleRequest(request, context, connection);
        } catch (error) {
          if (request.push) context.refusedPushes++;
          if (error instanceof Refused) return { refusal: { code: error.code, message: error.message } };
          if (error instanceof FreshetError || (error as NodeJS.ErrnoException).syscall)
            return { refusal: { code: 'STORAGE', message: messageOf(error) } };
          throw error;
        } finally {
          if (request.push) context.pullPush.release(connection);
        }
      },
      close() {
        context.pullPush.release(connection);
        context.barrier.disconnect(connection);
        for (const loaded of context.pluginHandlers.values())
          loaded.then(
            (handler) => handler.onConnectionClosed?.(connection),
            () => {},
          );
      },
    };
  }

  /** Stops taking requests, and saves what is not yet durable. */
  async close(): Promise<void> {
    const { context } = this;
    context.isClosed = true;
    clearInterval(this.ticker);
    context.fence?.lift();
    context.checkpointer?.detectDeletion();
    if (context.checkpointer && context.state) await context.save();
  }

  private tick(): void {
    const { context } = this;
    const { state, fence, checkpointer } = context;
    if (!state) return;
    if (this.maintenance.tick(state)) context.markDirty();
    if (this.ticks++ % TICKS_PER_FOLDER_CHECK === 0) this.repairFolder().catch(() => {});
    // The checkpointer logs and counts a failure, and the next interval tries again.
    if (!fence?.isUp && checkpointer?.isDue(state.settings.checkpointEveryMs)) context.save().catch(() => {});
  }

  /** Rewrites whatever someone has deleted from the state folder. */
  private async repairFolder(): Promise<void> {
    const { context } = this;
    if (context.checkpointer?.detectDeletion()) await context.save();
    // A regular checkpoint may have recreated the folder before its deletion was noticed.
    await context.pauseSwitch.saveIfMissing();
  }
}
