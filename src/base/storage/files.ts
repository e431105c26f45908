import { localStorage } from './local.js';
import { checkScheme, isS3, withEndingSlash } from './paths.js';
import type {
  FileCommit,
  FileInfo,
  FoundFile,
  ReadableFile,
  SequentialFile,
  Storage,
  WritableFile,
} from './storage.js';

export type { ReadableFile };

/* Reads and writes data files, model files and backups, whether they are on a disk or on S3. */

/** This many requests at once hide most of the latency of S3, and hold few buffers. */
const FILES_AT_ONCE = 16;

let s3Storage: Promise<Storage> | undefined;

async function storageOf(path: string): Promise<Storage> {
  checkScheme(path);
  if (!isS3(path)) return localStorage;
  // Loading the AWS SDK takes longer than the whole of a small run.
  s3Storage ??= import('./s3/s3-storage.js').then(({ S3Storage }) => S3Storage.open());
  return s3Storage;
}

/** Returns undefined if nothing is at the path. It follows symbolic links, and does not wait out an outage of S3. */
export async function infoOf(path: string): Promise<FileInfo | undefined> {
  return (await storageOf(path)).infoOf(path);
}

/**
 * Returns, in no particular order, the file at a path, the files at any depth in a folder, or the files that match a
 * glob. A glob that matches only folders stands for those folders. Names that start with "_" or "." are left out,
 * unless the pattern spells out that start.
 */
export async function findFiles(pattern: string): Promise<FoundFile[]> {
  return (await storageOf(pattern)).find(pattern);
}

/** A folder on S3 is any prefix that has objects under it. */
export async function isFolder(path: string): Promise<boolean> {
  const info = await infoOf(path);
  if (info || !isS3(path)) return info?.kind === 'folder';
  return (await findFiles(withEndingSlash(path))).length > 0;
}

/** On S3 every read is of one version: the `listed` one, or else the one that was opened. It fails if that is replaced. */
export async function openForReading(path: string, listed?: FileInfo): Promise<ReadableFile> {
  return (await storageOf(path)).openForReading(path, listed);
}

/** `listed` has the same meaning as for `openForReading`. */
export async function openSequential(path: string, listed?: FileInfo): Promise<SequentialFile> {
  return (await storageOf(path)).openSequential(path, listed);
}

/** A local file is emptied at once, and can be read while it grows. */
export async function openForWriting(path: string): Promise<WritableFile> {
  return (await storageOf(path)).openForWriting(path);
}

/** Writes all of the bytes or leaves the path as it was. */
export async function writeAtomically(
  path: string,
  parts: AsyncIterable<Uint8Array>,
  commit?: FileCommit,
): Promise<void> {
  return (await storageOf(path)).writeAtomically(path, parts, commit);
}

/** Throws if a file could not be written at the path. It changes nothing there. */
export async function checkWritable(path: string): Promise<void> {
  return (await storageOf(path)).checkWritable(path);
}

export async function removeFile(path: string): Promise<void> {
  return (await storageOf(path)).remove(path);
}

/** Examines several files at a time. The results keep their order, and the first file that fails gives the error. */
export async function mapFiles<File, Result>(
  files: File[],
  examine: (file: File) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let first = 0; first < files.length; first += FILES_AT_ONCE) {
    const pending = files.slice(first, first + FILES_AT_ONCE).map(examine);
    await Promise.allSettled(pending);
    results.push(...(await Promise.all(pending)));
  }
  return results;
}
