import { failure, messageOf, quote, usageError } from '../../../base/errors.js';
import { duration } from '../../../base/settings/values.js';
import { Cluster } from '../../../parameter-server/client/cluster.js';
import { settleAll } from '../../../parameter-server/client/shard-client.js';
import type { Kept, Rollback } from '../../../parameter-server/rpc/generated/shard.js';
import { parseCommandTime } from '../../../records/features/command-time.js';
import { Coverage } from '../../../records/stream/ranges.js';
import type { CommandReply, Commands } from '../../../serving/commands.js';
import { checkName } from '../../negotiation/spec.js';
import type { PipelineConfig } from '../../settings/pipeline.js';
import { openClients, type ShardGroup } from '../../shards/shard-group.js';

const toIso = (time: number): string => new Date(time).toISOString();

function timeOf(text: string | undefined): number {
  const ago = duration(1e12).safeParse(text).data;
  const time = ago === undefined ? parseCommandTime(text ?? '') : Date.now() - ago;
  if (time !== undefined) return time;
  throw usageError(
    `to: ${quote(text ?? '')} is not a time. Write it as 2026-03-01T12:00:00Z, or as 2h for two hours ago.`,
  );
}

/** Returns the checkpoints that every shard keeps, oldest first. */
async function keptByAll(cluster: Cluster, config: PipelineConfig): Promise<Kept[]> {
  await cluster.connect(true);
  if (cluster.settings) checkName(cluster.settings, config);
  const stateless = cluster.shards.find((_, index) => !cluster.statuses[index].persistent);
  if (stateless) throw usageError(`Shard ${stateless.name} keeps no state. Set state.dir, or start it with --state.`);
  const replies = await settleAll(cluster.shards.map((shard) => shard.call({ history: {} })));
  const [first, ...others] = replies.map(({ history }) => history?.kept ?? []);
  return first.filter(({ time }) => others.every((list) => list.some((other) => other.time === time)));
}

const NONE_KEPT =
  'The shards keep no checkpoint in common yet. They do so at each state.alignEvery, given state.history';

async function list(cluster: Cluster, config: PipelineConfig): Promise<CommandReply> {
  const checkpoints = (await keptByAll(cluster, config)).map(({ time, examples }) => ({ time: toIso(time), examples }));
  const lines = checkpoints.map(({ time, examples }) => `${time}  ${examples} examples`);
  return { message: lines.join('\n') || `${NONE_KEPT}.`, checkpoints };
}

/** An interrupted rollback can be run again, because some shard then still holds the ranges to skip. */
async function rollBack(cluster: Cluster, config: PipelineConfig, to: number, skip: boolean): Promise<CommandReply> {
  const kept = await keptByAll(cluster, config);
  const chosen = kept.findLast(({ time }) => time <= to);
  if (kept.length === 0) throw failure(`${NONE_KEPT}.`);
  if (!chosen)
    throw usageError(`No checkpoint is as old as ${toIso(to)}. The oldest is of ${toIso(kept[0].time)}; see --list.`);
  const request = (onlyCheck: boolean): Rollback => {
    const { statuses } = cluster;
    const partitions = new Map(statuses.flatMap((status) => status.partitions.map((one) => [one.name, one])));
    return {
      time: chosen.time,
      onlyCheck,
      skip,
      partitions: [...partitions.values()],
      generation: Math.max(...statuses.map(({ generation }) => generation)) + 1,
      applied: skip ? new Coverage(statuses.flatMap(({ applied }) => applied)).toRanges() : [],
    };
  };
  const send = (rollback: Rollback): Promise<unknown> =>
    settleAll(cluster.shards.map((shard) => shard.call({ rollback })));
  // Every shard checks its file first, so that a damaged file changes no shard. Trainers keep learning meanwhile.
  await send(request(true));
  await cluster.connect(true);
  const undone = Math.max(0, ...cluster.statuses.map(({ examples }) => examples - chosen.examples));
  await send(request(false)).catch((error: unknown) => {
    throw failure(`The rollback was cut short: ${messageOf(error).replace(/\.$/, '')}. Run it again.`, error);
  });
  const time = toIso(chosen.time);
  const effect = skip ? 'are skipped' : 'will be read again';
  return {
    message: `Rolled back to ${time}, at ${chosen.examples} examples. The ${undone} learned since ${effect}.`,
    time,
    examples: chosen.examples,
    undone,
  };
}

/**
 * These commands open their own connections, so that this trainer detects a rollback just as any other trainer does.
 */
export function rollbackCommands({ connect }: ShardGroup, config: PipelineConfig): Commands {
  async function withCluster(work: (cluster: Cluster) => Promise<CommandReply>): Promise<CommandReply> {
    const clients = await openClients(connect);
    return work(new Cluster(clients)).finally(() => {
      for (const { link } of clients) link.close();
    });
  }
  return {
    checkpoints: { run: () => withCluster((cluster) => list(cluster, config)) },
    rollback: {
      fields: ['to', 'offsets'],
      async run({ to, offsets }) {
        const time = timeOf(to);
        if (offsets !== 'skip' && offsets !== 'replay') throw usageError('offsets: expected skip or replay.');
        return withCluster((cluster) => rollBack(cluster, config, time, offsets === 'skip'));
      },
    },
  };
}
