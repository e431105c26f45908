import { type FileKind, type Frame, Frames, jsonFrame, jsonOf, readFrames, writeFrames } from '../base/container.js';
import { framesWithArrays, withArrays } from '../base/container-arrays.js';
import { FreshetError, failure, usageError } from '../base/errors.js';
import { infoOf, openForReading } from '../base/storage/files.js';
import { type FileCommit, isOutOfReach } from '../base/storage/storage.js';
import { bytesOf, floatsOf, wordsOf } from '../base/vectors.js';
import { ENCODING_VERSION } from '../records/features/hash.js';
import { supports } from '../records/model-input.js';
import type { ModelSpec } from '../records/spec.js';
import { HEAD_WIDTH, weightPlaces, widthOf } from './key-layout.js';
import type { Model, ModelHeader } from './model.js';
import { shapeOf } from './model-type.js';

const MODEL_FILE: FileKind = { magic: 'FRESHETM', version: 3, noun: 'model file' };

/** The index of each word in a key's entry in a model file. The key's groups start at `words`. */
export const KeyEntry = { high: 0, low: 1, count: 2, scale: 3, weight: 4, accumulator: 5, words: 6 } as const;

export const entryWords = (spec: ModelSpec): number => KeyEntry.words + widthOf(shapeOf(spec)) - HEAD_WIDTH;

/** Returns the indices of the weights within an entry. */
export const entryWeights = (spec: ModelSpec): Int32Array =>
  weightPlaces(shapeOf(spec)).map((place) => (place === 0 ? KeyEntry.weight : KeyEntry.words + place - HEAD_WIDTH));

export interface KeyCounts {
  keys: number;
  nonzero: number;
}

function addCounts(counts: KeyCounts, block: Int32Array, spec: ModelSpec): void {
  const floats = floatsOf(block);
  const words = entryWords(spec);
  const places = entryWeights(spec);
  const hasFurtherWeight = (entry: number): boolean => places.some((place) => floats[entry + place] !== 0);
  counts.keys += block.length / words;
  for (let entry = 0; entry < floats.length; entry += words)
    if (floats[entry + KeyEntry.weight] !== 0 || hasFurtherWeight(entry)) counts.nonzero++;
}

export async function countKeys({ blocks, spec }: Model): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  for await (const block of blocks) addCounts(counts, block, spec);
  return counts;
}

export async function writeModel(
  path: string,
  { blocks, names, ...header }: Model,
  commit?: FileCommit,
): Promise<KeyCounts> {
  const counts = { keys: 0, nonzero: 0 };
  async function* frames(): AsyncIterable<Frame> {
    yield jsonFrame(header);
    for await (const block of blocks) {
      addCounts(counts, block, header.spec);
      if (block.length > 0) yield { kind: Frames.keys, payload: bytesOf(block) };
    }
    const nameBlock = await names?.();
    if (nameBlock?.length) yield { kind: Frames.names, payload: nameBlock };
  }
  await writeFrames(
    path,
    MODEL_FILE,
    supports(header.spec.type, 'arraysInHeader') ? framesWithArrays(header) : frames(),
    commit,
  );
  return counts;
}

/** Whether a file starts as a model file does, or undefined if it cannot be read. */
export async function isModelFile(path: string): Promise<boolean | undefined> {
  try {
    const file = await openForReading(path);
    const start = await file.read(0, MODEL_FILE.magic.length).finally(() => file.close());
    return start.toString('latin1') === MODEL_FILE.magic;
  } catch {
    return undefined;
  }
}

/** Returns only the header, or undefined if there is no readable model file at the path. It throws if S3 cannot tell. */
export async function peekModel(path: string): Promise<ModelHeader | undefined> {
  const info = await infoOf(path).catch((error: unknown) => (isOutOfReach(error) ? Promise.reject(error) : undefined));
  // Opening a pipe would wait for a writer.
  if (info?.kind !== 'file') return undefined;
  try {
    for await (const frame of readFrames(path, MODEL_FILE)) return jsonOf<ModelHeader>(frame);
  } catch (error) {
    if (!(error instanceof FreshetError) || isOutOfReach(error)) throw error;
  }
  return undefined;
}

/** Opens a file again. It may have been replaced meanwhile, and keys mean nothing under another model's spec. */
async function* framesUnder(specJson: string, path: string): AsyncIterable<Frame> {
  let isFirst = true;
  for await (const frame of readFrames(path, MODEL_FILE)) {
    if (isFirst && JSON.stringify(jsonOf<ModelHeader>(frame).spec) !== specJson)
      throw failure(`${path} was replaced by another model while it was being read. Try again.`);
    isFirst = false;
    yield frame;
  }
}

/** Reads the header and its arrays at once. The keys and their names are read on demand. */
export async function readModel(path: string): Promise<Model> {
  let header: ModelHeader | undefined;
  const frames = readFrames(path, MODEL_FILE);
  for await (const frame of frames) {
    header = jsonOf<ModelHeader>(frame);
    checkEncoding(header.spec, path);
    if (supports(header.spec.type, 'arraysInHeader'))
      return { ...(await withArrays<ModelHeader>(frame, frames)), publication: undefined, blocks: [] };
    break;
  }
  const { name, examples, spec } = header as ModelHeader;
  const specJson = JSON.stringify(spec);
  async function* blocks(): AsyncIterator<Int32Array> {
    for await (const { kind, payload } of framesUnder(specJson, path)) if (kind === Frames.keys) yield wordsOf(payload);
  }
  async function names(): Promise<Uint8Array> {
    for await (const { kind, payload } of readFrames(path, MODEL_FILE)) if (kind === Frames.names) return payload;
    return new Uint8Array(0);
  }
  return { name, examples, spec, names, blocks: { [Symbol.asyncIterator]: blocks } };
}

export function checkEncoding({ encoding }: ModelSpec, place: string): void {
  if (encoding <= ENCODING_VERSION) return;
  throw usageError(
    `${place} uses feature encoding ${encoding}, and this release knows up to ${ENCODING_VERSION}. Upgrade Freshet.`,
  );
}
