import { bytesOf, floatsOf } from '../../../base/vectors.js';
import type { ShardClient } from '../../../parameter-server/client/shard-client.js';
import type { PluginMessage } from '../../../parameter-server/rpc/generated/shard.js';
import type { EarlyScores, RowPositions } from '../../../training/interfaces/early-scores.js';
import { EarlyReply, EarlyRequest } from '../generated/early.js';
import { exampleNameOf } from './delays.js';
import { MarginStore } from './margin-store.js';

const NOTHING = new Uint8Array(0);
const EMPTY_REQUEST: EarlyRequest = { positions: [], modelIds: [], margins: [], scoredAt: 0 };

/** The join's commits travel in a message's body, and these requests in its one vector. */
export async function ask(shard: Pick<ShardClient, 'call'>, request: Partial<EarlyRequest>): Promise<EarlyReply> {
  const vectors = [{ kind: 'EXACT' as const, data: EarlyRequest.encode({ ...EMPTY_REQUEST, ...request }).finish() }];
  const reply = await shard.call({ plugin: { component: 'label-join', body: NOTHING, keys: NOTHING, vectors } });
  return EarlyReply.decode((reply.plugin as PluginMessage).vectors[0].data);
}

const ofExamples = (positions: RowPositions[]): RowPositions[] =>
  positions.map((one) => ({ ...one, partition: exampleNameOf(one.partition) }));

const encoded = (positions: RowPositions[]): EarlyRequest['positions'] =>
  ofExamples(positions).map(({ partition, offsets, rows }) => ({
    partition,
    offsets: bytesOf(offsets),
    rows: bytesOf(rows),
  }));

function scoresOn(shard: Pick<ShardClient, 'call'>): EarlyScores {
  return {
    async hold(positions, modelIds, margins) {
      await ask(shard, {
        positions: encoded(positions),
        modelIds,
        margins: margins.map(bytesOf),
        scoredAt: Date.now(),
      });
    },
    async recall(positions, modelIds) {
      const { margins, scoredAt } = await ask(shard, { positions: encoded(positions), modelIds });
      return { margins: margins.map(floatsOf), scoredAt };
    },
  };
}

/** A solver takes each row once and in order, so whatever precedes a recalled row is no longer needed. */
function scoresInProcess(): EarlyScores {
  const store = new MarginStore();
  return {
    async hold(positions, modelIds, margins) {
      for (const [index, id] of modelIds.entries()) store.hold(ofExamples(positions), id, margins[index], Date.now());
    },
    async recall(positions, modelIds) {
      const recalled = store.recall(positions, modelIds);
      for (const { partition, offsets } of positions) store.dropBefore(partition, offsets[0]);
      return recalled;
    },
  };
}

export function earlyScores(shards: Pick<ShardClient, 'call'>[] | undefined): EarlyScores {
  return shards ? scoresOn(shards[0]) : scoresInProcess();
}
