import type { Frame } from '../base/container.js';
import { sectionPart, sectionStart, sectionTracker } from '../base/container-sections.js';
import type { Model, ModelHeader, SectionFrames } from './model.js';

/* The sections of a model file. They follow the model's own frames, and the header lists their keys. */

export function withSectionKeys<Header extends ModelHeader>(header: Header, sections: Model['sections']): Header {
  const keys = Object.keys(sections ?? {});
  return { ...header, sectionKeys: keys.length > 0 ? keys : undefined };
}

export async function* followedBySections(
  frames: Iterable<Frame> | AsyncIterable<Frame>,
  sections: Model['sections'],
): AsyncIterable<Frame> {
  yield* frames;
  for (const [key, payloads] of Object.entries(sections ?? {})) {
    yield sectionStart(key);
    for await (const payload of payloads) yield sectionPart(payload);
  }
}

/** Returns the sections that a header lists. Each is read from the file on demand. */
export function sectionsIn(
  { sectionKeys }: Pick<ModelHeader, 'sectionKeys'>,
  openFile: () => AsyncIterable<Frame>,
): Model['sections'] {
  async function* read(key: string): AsyncIterator<Uint8Array> {
    const sectionOf = sectionTracker();
    for await (const frame of openFile()) if (sectionOf(frame) === key) yield frame.payload;
  }
  const framesOf = (key: string): SectionFrames => ({ [Symbol.asyncIterator]: () => read(key) });
  return sectionKeys && Object.fromEntries(sectionKeys.map((key) => [key, framesOf(key)]));
}

/** Returns a copy in memory, which outlasts the file that the sections were read from. */
export async function copySections(sections: Model['sections']): Promise<Model['sections']> {
  const copies: Record<string, Uint8Array[]> = {};
  for (const [key, payloads] of Object.entries(sections ?? {})) {
    copies[key] = [];
    for await (const payload of payloads) copies[key].push(new Uint8Array(payload));
  }
  return copies;
}
