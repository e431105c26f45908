import { randomBytes } from 'node:crypto';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { FreshetError, failure, messageOf, usageError } from '../errors.js';
import type { FileCommit, WritableFile } from './storage.js';

export const temporaryName = (path: string): string =>
  join(dirname(path), `.${basename(path)}.${randomBytes(4).toString('hex')}.tmp`);

/** Moves a synced file into place, and makes the move itself survive a power cut. */
export async function commitFile(temporary: string, path: string): Promise<void> {
  await rename(temporary, path);
  if (process.platform === 'win32') return;
  const folder = await open(dirname(path), 'r');
  await folder.sync().finally(() => folder.close());
}

export async function writeByRenaming(
  path: string,
  parts: AsyncIterable<Uint8Array>,
  commit: FileCommit = (moveIntoPlace) => moveIntoPlace(),
): Promise<void> {
  // A rename would replace a symbolic link, a pipe or a device with a regular file.
  const target = await realpath(path).catch(() => path);
  const temporary = temporaryName(target);
  try {
    if ((await stat(path).catch(() => undefined))?.isFile() === false) return await writeFile(path, parts);
    const file = await open(temporary, 'wx');
    try {
      for await (const part of parts) await file.writeFile(part);
      await file.sync();
    } finally {
      await file.close();
    }
    await commit(() => commitFile(temporary, target));
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    throw failure(`Cannot write ${path}: ${messageOf(error)}. Check the folder and its free space.`, error);
  } finally {
    await rm(temporary, { force: true }).catch(() => {});
  }
}

export async function openInPlace(path: string): Promise<WritableFile> {
  const file = await open(path, 'w').catch((error: unknown) => {
    throw usageError(`Cannot write ${path}: ${messageOf(error)}. Check its folder.`, error);
  });

  async function write(bytes: Uint8Array): Promise<void> {
    try {
      await file.writeFile(bytes);
    } catch (error) {
      throw failure(`Cannot write ${path}: ${messageOf(error)}. Check the free space.`, error);
    }
  }

  return { write, finish: () => file.close(), close: () => file.close() };
}
