import { quote } from '../../base/errors.js';
import { bytesOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { SectionData } from '../plugin.js';
import { assertRequest } from '../refusal.js';
import type { Load, Reply, Scan } from '../rpc/generated/shard.js';
import type { ShardContext } from './context.js';
import type { ShardState } from './state.js';
import { checkedEntries, checkedNames } from './validation.js';

/* Handlers of the requests that copy a model out of a shard or into it, as the entries of a model file. */

function requireSection({ sections }: ShardState, key: string): SectionData {
  const data = sections.get(key)?.data;
  assertRequest(data, `it has no section ${quote(key)}; upgrade the shard`);
  return data;
}

export async function scan(request: Scan, shard: ShardContext): Promise<Reply> {
  const { segment, names, count, section, modelId: id, waitsEnded } = request;
  assertRequest(segment < SEGMENTS, 'it has no such segment');
  const state = shard.requireState();
  if (section !== undefined) {
    const frame = requireSection(state, section).modelFrame(segment, Date.now());
    return { scanned: { entries: new Uint8Array(0), examples: 0, frame } };
  }
  const model = state.settling.standIn(id, waitsEnded) ?? (id === undefined ? state.models[0] : state.model(id));
  assertRequest(model, 'it holds no such model');
  if (count) return { scanned: { entries: new Uint8Array(0), examples: 0, ...model.keys.count() } };
  if (!names) return { scanned: { entries: bytesOf(model.keys.entriesOf(segment)), examples: 0 } };
  return { scanned: { entries: new Uint8Array(0), examples: 0, names: await model.strongestNames(names) } };
}

export function load(request: Load, shard: ShardContext): Reply {
  const state = shard.requireState();
  if (state.records > 0) return {};
  if (request.section && request.frame) {
    requireSection(state, request.section).seed(request.frame);
    shard.markDirty();
    return {};
  }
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
  if (request.examples > 0) state.settling.takeSnapshot();
  shard.markDirty();
  return {};
}
