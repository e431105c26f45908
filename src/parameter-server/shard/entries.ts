import { bytesOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import { assertRequest } from '../refusal.js';
import type { Load, Reply, Scan } from '../rpc/generated/shard.js';
import type { ShardContext } from './context.js';
import { checkedEntries, checkedNames } from './validation.js';

/* Handlers of the requests that copy a model out of a shard or into it, as the entries of a model file. */

export async function scan({ segment, names, count, modelId: id }: Scan, shard: ShardContext): Promise<Reply> {
  assertRequest(segment < SEGMENTS, 'it has no such segment');
  const state = shard.requireState();
  const model = id === undefined ? state.models[0] : state.model(id);
  assertRequest(model, 'it holds no such model');
  if (count) return { scanned: { entries: new Uint8Array(0), examples: 0, ...model.keys.count() } };
  if (!names) return { scanned: { entries: bytesOf(model.keys.entriesOf(segment)), examples: 0 } };
  return { scanned: { entries: new Uint8Array(0), examples: 0, names: await model.strongestNames(names) } };
}

export function load(request: Load, shard: ShardContext): Reply {
  const state = shard.requireState();
  if (state.records > 0) return {};
  const names = checkedNames(request.names, state);
  const entries = checkedEntries(request.entries, state);
  const { id } = state.models[0].entry;
  // A model that starts as a copy of the first was copied while that was still empty, so it is seeded too.
  for (const model of state.models.filter(({ entry }) => entry.id === id || entry.copyOf === id)) {
    model.keys.load(entries);
    if (names) model.names.add(names);
    model.examples = request.examples;
    model.records = request.examples;
  }
  state.examples = request.examples;
  state.records = request.examples;
  shard.markDirty();
  return {};
}
