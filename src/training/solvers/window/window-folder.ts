import { existsSync } from 'node:fs';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { copyBytes } from '../../../base/bytes.js';
import {
  DamagedFile,
  type FileKind,
  type Frame,
  Frames,
  jsonFrame,
  jsonOf,
  readFrames,
  writeFrames,
} from '../../../base/container.js';
import { failure, messageOf } from '../../../base/errors.js';
import { bytesOf, wordsOf } from '../../../base/vectors.js';
import type { Model } from '../../../learning/model.js';
import { followedBySections, sectionsIn } from '../../../learning/model-sections.js';
import type { Partition, Range } from '../../../parameter-server/rpc/generated/shard.js';
import type { ModelSpec } from '../../../records/spec.js';
import { type Chunk, createChunk, weightsOf } from './record-window.js';

const WINDOW_FILE: FileKind = { magic: 'FRESHETW', version: 5, noun: 'window file' };
const INDEX = 'index.bin';
const chunkName = (id: number): string => `chunk-${id}.bin`;

/** How far the stream has been read, and how. */
export interface WindowHeader {
  name: string;
  spec: ModelSpec;
  /** A digest of the settings under which the spec was inferred. */
  settings: string;
  partitions: Partition[];
  read: Range[];
}

type Index = WindowHeader & {
  chunks: Omit<Chunk, 'bytes' | 'bounds' | 'labels' | 'weights'>[];
  sectionKeys?: string[];
};
type StoredWindow = { header: WindowHeader; chunks: Chunk[]; sections: Model['sections'] };

/**
 * A window on disk. Each chunk has a file, and an index, which is written last, says which of their records are valid.
 */
export class WindowFolder {
  /** The number of records in each chunk's file, by chunk id. */
  private written = new Map<number, number>();

  constructor(private readonly folder: string) {}

  get isEmpty(): boolean {
    return !existsSync(join(this.folder, INDEX));
  }

  async load(): Promise<StoredWindow | undefined> {
    if (this.isEmpty) return undefined;
    return this.read().catch((error: unknown) => {
      throw failure(`${messageOf(error)} Or remove ${this.folder}, and the window fills again.`, error);
    });
  }

  private async read(): Promise<StoredWindow> {
    let index: Index | undefined;
    const readIndex = (): AsyncIterable<Frame> => readFrames(join(this.folder, INDEX), WINDOW_FILE);
    for await (const frame of readIndex()) index ??= jsonOf<Index>(frame);
    const { chunks: listed, sectionKeys, ...header } = index as Index;
    const chunks: Chunk[] = [];
    for (const { id, layout, first, count } of listed) {
      const path = join(this.folder, chunkName(id));
      const parts: Uint8Array[] = [];
      for await (const { payload } of readFrames(path, WINDOW_FILE)) parts.push(new Uint8Array(payload));
      if (parts.length < 2 || parts[0].length <= 4 * count) throw new DamagedFile(path, 'records are missing');
      const chunk = { ...createChunk(id, layout, parts[1].length, parts.length > 2), first, count };
      chunk.bounds.set(wordsOf(parts[0]));
      copyBytes(parts[1], chunk.bytes, 0);
      if (chunk.labels) copyBytes(parts[2], bytesOf(chunk.labels), 0);
      if (parts.length > 3) copyBytes(parts[3], bytesOf(weightsOf(chunk)), 0);
      chunks.push(chunk);
      this.written.set(id, count);
    }
    return { header, chunks, sections: sectionsIn({ sectionKeys }, readIndex) };
  }

  /** Saves the chunks as they are at the call, and the source's `sections` with them. Calls must not overlap. */
  async save(header: WindowHeader, live: Chunk[], sections?: Model['sections']): Promise<void> {
    const chunks = live.map((chunk) => ({ ...chunk }));
    await mkdir(this.folder, { recursive: true });
    for (const { id, bytes, bounds, labels, weights, count } of chunks) {
      if (this.written.get(id) === count && existsSync(join(this.folder, chunkName(id)))) continue;
      await writeFrames(join(this.folder, chunkName(id)), WINDOW_FILE, [
        { kind: Frames.keys, payload: bytesOf(bounds.slice(0, count + 1)) },
        { kind: Frames.keys, payload: bytes.subarray(0, bounds[count]) },
        ...(labels ? [{ kind: Frames.keys, payload: bytesOf(labels.slice(0, count)) }] : []),
        ...(weights ? [{ kind: Frames.keys, payload: bytesOf(weights.slice(0, count)) }] : []),
      ]);
    }
    const index: Index = {
      ...header,
      sectionKeys: sections && Object.keys(sections),
      chunks: chunks.map(({ id, layout, first, count }) => ({ id, layout, first, count })),
    };
    await writeFrames(join(this.folder, INDEX), WINDOW_FILE, followedBySections([jsonFrame(index)], sections));
    this.written = new Map(chunks.map(({ id, count }) => [id, count]));
    const kept = new Set([INDEX, ...chunks.map(({ id }) => chunkName(id))]);
    for (const name of await readdir(this.folder))
      if (!kept.has(name)) await rm(join(this.folder, name), { force: true });
  }
}
