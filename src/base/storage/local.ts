import type { Stats } from 'node:fs';
import { access, constants, type FileHandle, open, rm, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { openInPlace, writeByRenaming } from './local-writing.js';
import type { FileInfo, FoundFile, ReadableFile, SequentialFile, Storage } from './storage.js';

function kindOf(stats: Stats): FileInfo['kind'] {
  if (stats.isFile()) return 'file';
  return stats.isDirectory() ? 'folder' : 'other';
}

function describe(stats: Stats): FileInfo {
  const { ino, size, mtimeMs, ctimeMs } = stats;
  const version = [ino, size, mtimeMs, ctimeMs].join();
  return { kind: kindOf(stats), size, modifiedAt: mtimeMs, id: String(ino), version };
}

async function infoOf(path: string): Promise<FileInfo | undefined> {
  try {
    return describe(await stat(path));
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

async function find(pattern: string): Promise<FoundFile[]> {
  const info = await infoOf(pattern);
  if (info && info.kind !== 'folder') return [{ path: pattern, info }];
  // Most runs name their files, and need not load the libraries for globs.
  const { pathsMatching, pathsUnder } = await import('./local-search.js');
  const found: FoundFile[] = [];
  for (const path of await (info ? pathsUnder(resolve(pattern)) : pathsMatching(pattern)))
    found.push({ path, info: describe(await stat(path)) });
  return found;
}

async function fillFrom(file: FileHandle, position: number, buffer: Uint8Array): Promise<number> {
  let filled = 0;
  while (filled < buffer.length) {
    const { bytesRead } = await file.read(buffer, filled, buffer.length - filled, position + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return filled;
}

async function openForReading(path: string): Promise<ReadableFile> {
  const file = await open(path);
  const { size } = await file.stat();

  async function read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafeSlow(Math.max(0, Math.min(length, size - position)));
    return bytes.subarray(0, await fillFrom(file, position, bytes));
  }

  return { size, read, close: () => file.close() };
}

async function openSequential(path: string): Promise<SequentialFile> {
  const file = await open(path);
  const { size } = await file.stat();
  let position = 0;

  async function fill(buffer: Uint8Array): Promise<number> {
    const filled = await fillFrom(file, position, buffer);
    position += filled;
    return filled;
  }

  return { size, fill, close: () => file.close() };
}

/** A file is replaced by a rename, which needs a writable folder. A pipe or a device is written directly. */
async function checkWritable(path: string): Promise<void> {
  const isDirect = (await infoOf(path))?.kind === 'other';
  await access(isDirect ? path : dirname(resolve(path)), constants.W_OK);
}

export const localStorage: Storage = {
  infoOf,
  find,
  openForReading,
  openSequential,
  openForWriting: openInPlace,
  writeAtomically: writeByRenaming,
  checkWritable,
  remove: (path) => rm(path, { force: true }),
};
