import { open } from 'node:fs/promises';
import type { ModelSpec } from '../features/spec.js';
import { checkEncoding } from '../formats/adapt.js';
import { bytesOf, floatsOf, wordsOf } from '../rpc/link.js';
import { type FileKind, type Frame, Frames, jsonFrame, jsonOf, readFrames, writeFrames } from './container.js';

const MODEL_FILE: FileKind = { magic: 'FRESHETM', version: 1, noun: 'model file' };

export interface ModelHeader {
  name: string;
  examples: number;
  spec: ModelSpec;
}

/**
 * A model, wherever it is kept. Each block holds the keys of one table segment, six words to a key: its high and low
 * halves, its count, and then scale, weight and accumulator as floats. A block is valid until the next is asked for.
 */
export interface Model extends ModelHeader {
  blocks: AsyncIterable<Int32Array> | Iterable<Int32Array>;
  /** The names that it has for its keys, as a block of features/names.ts. */
  names?(): Promise<Uint8Array>;
}

export const Entry = { high: 0, low: 1, count: 2, scale: 3, weight: 4, accumulator: 5, words: 6 } as const;

export interface KeyCounts {
  keys: number;
  nonzero: number;
}

function addCounts(counts: KeyCounts, block: Int32Array): void {
  const numbers = floatsOf(block);
  counts.keys += block.length / Entry.words;
  for (let at = Entry.weight; at < numbers.length; at += Entry.words) if (numbers[at] !== 0) counts.nonzero++;
}

export async function countKeys({ blocks }: Model): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  for await (const block of blocks) addCounts(counts, block);
  return counts;
}

export async function writeModel(path: string, { blocks, names, ...header }: Model): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  async function* frames(): AsyncIterable<Frame> {
    yield jsonFrame(header);
    for await (const block of blocks) {
      addCounts(counts, block);
      if (block.length > 0) yield { kind: Frames.keys, payload: bytesOf(block) };
    }
    const named = await names?.();
    if (named?.length) yield { kind: Frames.names, payload: named };
  }
  await writeFrames(path, MODEL_FILE, frames());
  return counts;
}

/** Whether a file starts as a model file does, or undefined if it cannot be read. */
export async function isModelFile(path: string): Promise<boolean | undefined> {
  try {
    const file = await open(path);
    const { buffer } = await file.read(Buffer.alloc(MODEL_FILE.magic.length)).finally(() => file.close());
    return buffer.toString('latin1') === MODEL_FILE.magic;
  } catch {
    return undefined;
  }
}

/** Reads the header now, and the keys when they are asked for. */
export async function readModel(path: string): Promise<Model> {
  let header: ModelHeader | undefined;
  for await (const frame of readFrames(path, MODEL_FILE)) {
    header = jsonOf<ModelHeader>(frame);
    break;
  }
  const { name, examples, spec } = header as ModelHeader;
  checkEncoding(spec, path);
  async function* blocks(): AsyncIterator<Int32Array> {
    for await (const { kind, payload } of readFrames(path, MODEL_FILE))
      if (kind === Frames.keys) yield wordsOf(payload);
  }
  async function names(): Promise<Uint8Array> {
    for await (const { kind, payload } of readFrames(path, MODEL_FILE)) if (kind === Frames.names) return payload;
    return new Uint8Array(0);
  }
  return { name, examples, spec, names, blocks: { [Symbol.asyncIterator]: blocks } };
}
