import { open, stat } from 'node:fs/promises';
import {
  type Commit,
  type FileKind,
  type Frame,
  Frames,
  jsonFrame,
  jsonOf,
  readFrames,
  writeFrames,
} from '../base/container.js';
import { FreshetError } from '../base/errors.js';
import { bytesOf, floatsOf, wordsOf } from '../base/vectors.js';
import { startingPieces } from '../models/module/tensors.js';
import { type Factors, framesWithArrays, withArrays } from '../models/nomad/factors.js';
import { SEGMENTS } from '../parameter-server/table/table.js';
import { checkEncoding } from '../records/inference/adapt.js';
import type { ModelSpec } from '../records/spec.js';
import { HEAD_WIDTH, SCALE_PLACE, weightPlaces, widthOf } from './key-layout.js';
import { formatVersionOf, shapeOf } from './model-type.js';

/** From this format on, a file may hold a ratings model. */
export const RATINGS_FORMAT = 3;
const MODEL_FILE: FileKind = { magic: 'FRESHETM', version: RATINGS_FORMAT, noun: 'model file' };

export interface ModelHeader {
  name: string;
  examples: number;
  spec: ModelSpec;
  /** Only in a file that a trainer has published. */
  publication?: Publication;
}

/** How far some shards had come. The champion's own count will not do, since a promotion may lower that. */
export interface ShardProgress {
  lineage: string;
  generation: number;
  examples: number;
}

export interface Publication {
  pipeline: string;
  /** Of a pipeline on a topic that has no name: a hash of its group and topics, to tell it from others like it. */
  source?: string;
  /** Absent for a solver's model and for the guard's snapshot. */
  progress?: ShardProgress;
  isSnapshot?: boolean;
}

/**
 * A model, wherever it is kept. Each block holds the keys of one table segment, six words to a key: its high and low
 * halves, its count, and then scale, weight and accumulator as floats. In format 2 its groups follow, as in
 * models/wire.ts. A block is valid until the next is asked for.
 */
export interface Model extends ModelHeader {
  blocks: AsyncIterable<Int32Array> | Iterable<Int32Array>;
  /** The names that it has for its keys, as a block of features/names.ts. */
  names?(): Promise<Uint8Array>;
  /** A ratings model has these, and no keys. */
  factors?: Factors;
}

export const Entry = { high: 0, low: 1, count: 2, scale: 3, weight: 4, accumulator: 5, words: 6 } as const;

export const entryWords = (spec: ModelSpec): number => Entry.words + widthOf(shapeOf(spec)) - HEAD_WIDTH;

/** The places of an entry's weights. */
export const entryWeights = (spec: ModelSpec): Int32Array =>
  weightPlaces(shapeOf(spec)).map((place) => (place === 0 ? Entry.weight : Entry.words + place - HEAD_WIDTH));

/** The dense tensors of a user's model, before it has learned. */
export function startingBlocks(spec: ModelSpec): Int32Array[] {
  const { keys, pulled } = startingPieces(spec);
  const words = entryWords(spec);
  const width = widthOf(shapeOf(spec));
  const bySegment = new Map<number, Int32Array[]>();
  for (let piece = 0; 2 * piece < keys.length; piece++) {
    const entry = new Int32Array(words);
    const floats = pulled.subarray(width * piece, width * (piece + 1));
    entry.set(keys.subarray(2 * piece, 2 * piece + 2));
    floatsOf(entry).set([floats[SCALE_PLACE], floats[0], 0, ...floats.subarray(HEAD_WIDTH)], Entry.scale);
    const segment = entry[Entry.high] & (SEGMENTS - 1);
    if (!bySegment.get(segment)?.push(entry)) bySegment.set(segment, [entry]);
  }
  return [...bySegment.values()].map((entries) => wordsOf(Buffer.concat(entries.map(bytesOf))));
}

export interface KeyCounts {
  keys: number;
  nonzero: number;
}

function addCounts(counts: KeyCounts, block: Int32Array, spec: ModelSpec): void {
  const numbers = floatsOf(block);
  const words = entryWords(spec);
  const places = entryWeights(spec);
  const hasOthers = (at: number): boolean => places.some((place) => numbers[at + place] !== 0);
  counts.keys += block.length / words;
  for (let at = 0; at < numbers.length; at += words)
    if (numbers[at + Entry.weight] !== 0 || hasOthers(at)) counts.nonzero++;
}

export async function countKeys({ blocks, spec }: Model): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  for await (const block of blocks) addCounts(counts, block, spec);
  return counts;
}

export async function writeModel(
  path: string,
  { blocks, names, ...header }: Model,
  commit?: Commit,
): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  async function* frames(): AsyncIterable<Frame> {
    yield jsonFrame(header, formatVersionOf(header.spec.loss, shapeOf(header.spec)));
    for await (const block of blocks) {
      addCounts(counts, block, header.spec);
      if (block.length > 0) yield { kind: Frames.keys, payload: bytesOf(block) };
    }
    const named = await names?.();
    if (named?.length) yield { kind: Frames.names, payload: named };
  }
  await writeFrames(path, MODEL_FILE, header.factors ? framesWithArrays(header, RATINGS_FORMAT) : frames(), commit);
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

/** The header alone, or undefined if there is no readable model file at the path. */
export async function peekModel(path: string): Promise<ModelHeader | undefined> {
  // Opening a pipe would wait for a writer.
  if (!(await stat(path).catch(() => undefined))?.isFile()) return undefined;
  try {
    for await (const frame of readFrames(path, MODEL_FILE)) return jsonOf<ModelHeader>(frame);
  } catch (error) {
    if (!(error instanceof FreshetError)) throw error;
  }
  return undefined;
}

/** Reads the header and any factors now, and the keys when they are asked for. */
export async function readModel(path: string): Promise<Model> {
  let header: Omit<Model, 'blocks'> | undefined;
  const frames = readFrames(path, MODEL_FILE);
  for await (const frame of frames) {
    header = jsonOf<ModelHeader>(frame);
    if (header.factors) header = await withArrays<ModelHeader>(frame, frames);
    break;
  }
  const { name, examples, spec } = header as ModelHeader;
  checkEncoding(spec, path);
  if (header?.factors) return { name, examples, spec, factors: header.factors, blocks: [] };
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
