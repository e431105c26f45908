import { crc32 } from 'node:zlib';
import { FreshetError, failure, messageOf, usageError } from './errors.js';
import { infoOf, openSequential, writeAtomically } from './storage/files.js';
import { isS3 } from './storage/paths.js';
import type { FileCommit, SequentialFile } from './storage/storage.js';

/*
 * Model files and checkpoints share one layout, little-endian:
 *   8 bytes of magic, a uint32 format version and a uint32 CRC-32 of those 12 bytes;
 *   frames, each a uint32 kind, a uint32 length, a uint32 CRC-32 of those 8 bytes and the payload, then the payload;
 *   a last frame of kind 0, without which the file was cut off.
 * Readers skip frames of an unknown kind, so a new kind needs no new format version unless it changes predictions.
 */

export interface FileKind {
  magic: string;
  version: number;
  noun: string;
}

export const Frames = { end: 0, header: 1, keys: 2, sketch: 3, names: 4, nextModel: 5, array: 8 } as const;

export interface Frame {
  kind: number;
  payload: Uint8Array;
}

export const jsonFrame = (value: unknown): Frame => ({
  kind: Frames.header,
  payload: Buffer.from(JSON.stringify(value)),
});
export const jsonOf = <Value>({ payload }: Frame): Value => JSON.parse(new TextDecoder().decode(payload));

export class DamagedFile extends FreshetError {
  constructor(path: string, problem: string) {
    super('failed', `${path} is damaged: ${problem}. Use a backup of it.`);
  }
}

async function* encode(kind: FileKind, frames: Iterable<Frame> | AsyncIterable<Frame>): AsyncIterable<Uint8Array> {
  const start = Buffer.alloc(16);
  start.write(kind.magic, 'latin1');
  start.writeUInt32LE(kind.version, 8);
  start.writeUInt32LE(crc32(start.subarray(0, 12)), 12);
  const headOf = ({ kind: frameKind, payload }: Frame): Buffer => {
    const head = Buffer.alloc(12);
    head.writeUInt32LE(frameKind, 0);
    head.writeUInt32LE(payload.length, 4);
    head.writeUInt32LE(checksum(head, payload), 8);
    return head;
  };
  // Small frames are written together, since each write is a round trip to Node's thread pool.
  let pending: Uint8Array[] = [start];
  let size = 0;
  for await (const frame of frames) {
    pending.push(headOf(frame));
    size += frame.payload.length;
    if (size < 1 << 18) pending.push(new Uint8Array(frame.payload));
    else {
      yield Buffer.concat(pending);
      yield frame.payload;
      pending = [];
      size = 0;
    }
  }
  yield Buffer.concat([...pending, headOf({ kind: Frames.end, payload: new Uint8Array(0) })]);
}

function checksum(head: Buffer, payload: Uint8Array): number {
  const headChecksum = crc32(head.subarray(0, 8));
  return payload.length > 0 ? crc32(payload, headChecksum) : headChecksum;
}

/** Writes a container atomically. The caller may reuse a payload's memory once the next frame is requested. */
export function writeFrames(
  path: string,
  kind: FileKind,
  frames: Iterable<Frame> | AsyncIterable<Frame>,
  commit?: FileCommit,
): Promise<void> {
  return writeAtomically(path, encode(kind, frames), commit);
}

async function openContainer(path: string, { noun }: FileKind): Promise<SequentialFile> {
  try {
    if (isS3(path) || (await infoOf(path))?.kind !== 'folder') return await openSequential(path);
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    throw usageError(`Cannot open the ${noun} ${path}: ${messageOf(error)}. Check the path.`, error);
  }
  throw usageError(`${path} is a folder, not a ${noun}. "freshet export" makes a model file from state.`);
}

/** Yields the frames, header first, after verifying their checksums. A payload is valid until the next is requested. */
export async function* readFrames(path: string, kind: FileKind): AsyncGenerator<Frame> {
  const file = await openContainer(path, kind);
  try {
    let position = 0;
    const readBytes = async (length: number, allocate: () => Buffer): Promise<Buffer> => {
      if (position + length > file.size) throw new DamagedFile(path, 'it is cut off');
      const bytes = allocate().subarray(0, length);
      if ((await file.fill(bytes)) < length) throw new DamagedFile(path, 'it is cut off');
      position += length;
      return bytes;
    };
    const start = await readBytes(Math.min(16, file.size), () => Buffer.alloc(16));
    if (start.length < 16 || start.toString('latin1', 0, 8) !== kind.magic)
      throw new DamagedFile(path, `it does not start as a Freshet ${kind.noun} does`);
    if (start.readUInt32LE(12) !== crc32(start.subarray(0, 12)))
      throw new DamagedFile(path, 'its first checksum is wrong');
    const version = start.readUInt32LE(8);
    if (version > kind.version)
      throw failure(`${path} has format ${version}, and this release reads up to ${kind.version}. Upgrade Freshet.`);
    let buffer = Buffer.alloc(0);
    for (;;) {
      const head = await readBytes(12, () => Buffer.alloc(12));
      const length = head.readUInt32LE(4);
      const payload = await readBytes(length, () => {
        if (buffer.length < length) buffer = Buffer.allocUnsafeSlow(Math.ceil(length * 1.1));
        return buffer;
      });
      if (head.readUInt32LE(8) !== checksum(head, payload))
        throw new DamagedFile(path, `the checksum before byte ${position} is wrong`);
      if (head.readUInt32LE(0) === Frames.end) break;
      yield { kind: head.readUInt32LE(0), payload };
    }
    if (position < file.size) throw new DamagedFile(path, 'it has extra bytes after its end');
  } finally {
    await file.close();
  }
}
