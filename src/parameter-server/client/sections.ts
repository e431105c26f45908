import { SEGMENTS } from '../../learning/key-layout.js';
import type { Model, SectionFrames } from '../../learning/model.js';
import { sectionDeclarations } from '../plugin.js';
import type { Load, Status } from '../rpc/generated/shard.js';
import { type ShardClient, settleAll } from './shard-client.js';

/* Copies the plugins' sections of a model out of live shards, and into them. */

type Shard = Pick<ShardClient, 'call'>;

/** Each frame is read when it is needed, so only a few are in memory at a time. */
export async function* scanSection(shards: Shard[], section: string): AsyncGenerator<Uint8Array> {
  const segments = sectionDeclarations().find(({ key }) => key === section)?.segments ?? SEGMENTS;
  for (let segment = 0; segment < segments; segment++) {
    const replies = await settleAll(shards.map((shard) => shard.call({ scan: { segment, section } })));
    yield* replies.flatMap(({ scanned }) => scanned?.frame ?? []);
  }
}

/** Returns the sections that any shard has. */
export function liveSections(shards: Shard[], statuses: Status[]): Model['sections'] {
  const keys = new Set(statuses.flatMap(({ sections }) => sections));
  const framesOf = (key: string): SectionFrames => ({ [Symbol.asyncIterator]: () => scanSection(shards, key) });
  return Object.fromEntries([...keys].map((key) => [key, framesOf(key)]));
}

/** Yields, for each frame of a model's sections, a function that returns each shard's request, if it needs one. */
export async function* sectionLoads(
  sections: Model['sections'],
): AsyncIterable<(index: number, count: number) => Load | undefined> {
  for (const { key, seedsShard } of sectionDeclarations()) {
    for await (const frame of sections?.[key] ?? []) {
      // A frame may be a view of a larger buffer, all of which would be copied to an embedded shard.
      const load: Load = { entries: new Uint8Array(0), examples: 0, section: key, frame: new Uint8Array(frame) };
      yield (index, count) => (seedsShard?.(frame, index, count) === false ? undefined : load);
    }
  }
}
