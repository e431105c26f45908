import { quote } from '../../base/errors.js';
import { align, download, listRemovedModels, raiseFence, upload } from '../checkpoints/handlers.js';
import { addToHistory, listHistory, rollBack } from '../checkpoints/history.js';
import { type CheckpointSection, pluginOf } from '../plugin.js';
import { assertRequest, Refused } from '../refusal.js';
import type { PluginMessage, Push, Reply, Request } from '../rpc/generated/shard.js';
import { settle } from '../settling/handler.js';
import { changeColumns, restoreColumns } from './columns.js';
import { configure, promote } from './configure.js';
import type { QueuedPush, ShardContext } from './context.js';
import { load, scan } from './entries.js';
import { claim, rebuild, seek } from './positions.js';
import { checkedPush, type ShardConnection } from './pull-push.js';
import { sectionMemoryLimit } from './sections.js';
import { statusReply } from './status.js';

/** The transport deals with `packed` and `echo`, so neither reaches a shard. */
type RequestKind = Exclude<keyof Request, 'boot' | 'generation' | 'packed' | 'echo'>;

interface Handler<Body> {
  /** Whether the request is handled even if the caller's boot id or generation is out of date. */
  skipsStalenessCheck?: true;
  handle(body: Body, shard: ShardContext, connection: ShardConnection, request: Request): Reply | Promise<Reply>;
}

async function push(body: Push, shard: ShardContext, connection: ShardConnection, request: Request): Promise<Reply> {
  const queued: QueuedPush = { request, ...checkedPush(body, connection, shard.requireState(body.model)) };
  await shard.aggregator.join(queued, body.gather);
  if (queued.result instanceof Refused) throw queued.result;
  return { pushed: queued.result };
}

async function callPlugin(
  message: PluginMessage,
  shard: ShardContext,
  connection: ShardConnection,
  request: Request,
): Promise<Reply> {
  const plugin = pluginOf(message.component);
  assertRequest(plugin, `it has no component ${quote(message.component)}; upgrade the shard`);
  const loaded = shard.pluginHandlers.get(message.component) ?? plugin.loadHandler();
  shard.pluginHandlers.set(message.component, loaded);
  const handler = await loaded;
  if (!plugin.skipsStalenessCheck) shard.throwIfStale(request);
  const reply = await handler.handle(message, {
    connection,
    markDirty: () => shard.markDirty(),
    memoryLimit: () => sectionMemoryLimit(shard.requireState(), shard.memoryBudget),
    requireState() {
      const { partitions, sections } = shard.requireState();
      return { partitions, section: sections.get(plugin.section?.key ?? '') as CheckpointSection };
    },
  });
  return { plugin: reply };
}

/** One handler for each kind of request in shard.proto. They are tried in order, so the frequent kinds come first. */
const HANDLERS: { [Kind in RequestKind]: Handler<NonNullable<Request[Kind]>> } = {
  pull: {
    handle: (pull, shard, connection) => ({
      pulled: shard.pullPush.pull(pull, connection, shard.requireState(pull.model)),
    }),
  },
  push: { handle: push },
  // Each plugin declares this for itself, so callPlugin makes the check.
  plugin: { skipsStalenessCheck: true, handle: callPlugin },
  step: { handle: async (step, shard, connection) => ({ stepped: await shard.barrier.step(step, connection) }) },
  roster: { handle: (roster, shard, connection) => shard.barrier.enrol(roster, connection) },
  status: {
    skipsStalenessCheck: true,
    handle: (request, shard) => statusReply(shard, request),
  },
  pause: {
    skipsStalenessCheck: true,
    async handle({ paused }, shard) {
      await shard.pauseSwitch.set(paused);
      return statusReply(shard);
    },
  },
  configure: { handle: (body, shard) => configure(body, shard) },
  promote: { handle: promote },
  settle: { handle: settle },
  claim: { handle: claim },
  changeColumns: { handle: changeColumns },
  restoreColumns: { handle: restoreColumns },
  seek: { handle: seek },
  rebuild: { handle: rebuild },
  scan: { handle: scan },
  load: { handle: load },
  checkpoint: { handle: (_, shard) => shard.save().then(() => ({})) },
  fence: { handle: raiseFence },
  align: { handle: align },
  download: { handle: download },
  upload: { handle: upload },
  removed: { handle: (_, shard) => listRemovedModels(shard) },
  keep: { handle: addToHistory },
  history: { handle: (_, shard) => listHistory(shard) },
  rollback: { handle: rollBack },
};

const KINDS = Object.keys(HANDLERS) as RequestKind[];

export function handleRequest(
  request: Request,
  shard: ShardContext,
  connection: ShardConnection,
): Reply | Promise<Reply> {
  const kind = KINDS.find((candidate) => request[candidate]);
  assertRequest(kind, 'unknown request; upgrade the shard');
  const handler: Handler<unknown> = HANDLERS[kind];
  if (!handler.skipsStalenessCheck) shard.throwIfStale(request);
  return handler.handle(request[kind], shard, connection, request);
}
