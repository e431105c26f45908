import type { Frame } from '../../base/container.js';
import { sectionPart, sectionStart, sectionTracker } from '../../base/container-sections.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { Model } from '../../learning/model.js';
import type { CheckpointSection, SectionData } from '../plugin.js';
import type { Settings } from '../rpc/generated/shard.js';
import type { ShardModel } from './shard-model.js';

/* The data of the plugins' sections, in checkpoints, in models and in a shard's memory. */

type Sections = ReadonlyMap<string, CheckpointSection>;

/** A table that fills the cap, as with a column of unique ids, must not squeeze a section out. */
const MIN_SHARE_OF_CAP = 0.5;

/** Returns the sections that hold any data. */
export function dataOf(sections: Sections): [key: string, data: SectionData][] {
  return [...sections].flatMap(([key, { data }]): [string, SectionData][] =>
    data?.isEmpty === false ? [[key, data]] : [],
  );
}

export function* sectionFrames(sections: Sections): Iterable<Frame> {
  for (const [key, data] of dataOf(sections)) {
    yield sectionStart(key);
    for (const payload of data.checkpointFrames()) yield sectionPart(payload);
  }
}

/** Returns a function to call with each frame of one checkpoint. It returns whether the frame was a section's part. */
export function sectionRestorer(): (frame: Frame, sections: Sections) => boolean {
  const sectionOf = sectionTracker();
  return (frame, sections) => {
    const key = sectionOf(frame);
    if (key !== undefined) sections.get(key)?.data?.restore(frame.payload);
    return key !== undefined;
  };
}

/** Returns a model's sections from every shard's checkpoint. `time` is when that was written. */
export function savedSections(shards: { sections: Sections; time: number }[]): Model['sections'] {
  function* framesOf(key: string): Iterator<Uint8Array> {
    for (let segment = 0; segment < SEGMENTS; segment++)
      yield* shards.flatMap(({ sections, time }) => sections.get(key)?.data?.modelFrame(segment, time) ?? []);
  }
  const keys = new Set(shards.flatMap(({ sections }) => dataOf(sections).map(([key]) => key)));
  return Object.fromEntries([...keys].map((key) => [key, { [Symbol.iterator]: () => framesOf(key) }]));
}

/** A section may use what the tables leave of the shard's memory. */
export function sectionMemoryLimit(state: { settings: Settings; models: ShardModel[] }, memoryBudget: number): number {
  const cap = state.settings.maxBytes || memoryBudget;
  const tableBytes = state.models.reduce((sum, { keys }) => sum + keys.table.bytes, 0);
  return Math.max(MIN_SHARE_OF_CAP * cap, cap - tableBytes);
}
