import { randomUUID } from 'node:crypto';
import { basename, dirname, isAbsolute, relative } from 'node:path';
import { usageError } from '../../base/errors.js';
import { findFiles, mapFiles } from '../../base/storage/files.js';
import { absolutePath } from '../../base/storage/paths.js';
import type { FileInfo } from '../../base/storage/storage.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { END_OF_PARTITION, offsetOf } from '../../records/stream/ranges.js';
import { fingerprintOf } from './file-content.js';
import { type Decompress, type FileSection, type ListedContent, recognize } from './known-files.js';

/* Turns the paths that a user gives into the partitions to read. */

export interface ListedFile {
  path: string;
  /** The name to show in messages. */
  name: string;
  /** The file's absolute path or its s3:// path, or a unique name for a pipe. */
  key: string;
  /** Counts from 1. A path that is listed again is read again, with its own positions. */
  listing: number;
  /** The size and `listed` are undefined for a pipe, which can be read only once. */
  size: number | undefined;
  listed?: FileInfo;
}

export interface FilePart<File extends ListedFile> extends FileSection {
  file: File;
}

/** What Spark, Hadoop and Databricks leave beside their output. */
const MARKER_NAME = /^_(SUCCESS|temporary|(committed|started)_\w+|(common_|spark_)?metadata)$/;

/** A shell expands parts/* before Freshet sees it, and leaves the markers among the files of their folder. */
function withoutMarkers(patterns: string[]): string[] {
  const isMarker = (pattern: string): boolean => MARKER_NAME.test(basename(pattern));
  const dataFolders = new Set(patterns.filter((pattern) => !isMarker(pattern)).map(dirname));
  return patterns.filter((pattern) => !isMarker(pattern) || !dataFolders.has(dirname(pattern)));
}

async function expand(pattern: string): Promise<{ path: string; info?: FileInfo }[]> {
  if (pattern === '-') return [{ path: pattern }];
  const found = await findFiles(pattern);
  if (found.length === 1) return found;
  if (found.length === 0)
    throw usageError(`No file matches ${pattern}. Check the path. Names that start with "_" or "." are skipped.`);
  const { compare } = new Intl.Collator('en', { numeric: true });
  return found.sort((a, b) => compare(a.path, b.path));
}

function displayName(path: string): string {
  if (path === '-') return 'standard input';
  const relativePath = isAbsolute(path) ? relative('', path) : path;
  return relativePath.startsWith('..') ? path : relativePath;
}

export async function listFiles(patterns: string[]): Promise<ListedFile[]> {
  const listings = new Map<string, number>();
  return (await mapFiles(withoutMarkers(patterns), expand)).flat().map(({ path, info }): ListedFile => {
    const name = displayName(path);
    if (info?.kind !== 'file') return { path, name, key: `pipe ${randomUUID()}`, listing: 1, size: undefined };
    const key = absolutePath(path);
    const listing = (listings.get(key) ?? 0) + 1;
    listings.set(key, listing);
    return { path, name, key, listing, size: info.size, listed: info };
  });
}

/** Returns a whole file as one part without a fingerprint, for a pipe or for a read that stores no positions. */
export function anonymousPart<File extends ListedFile>(file: File): FilePart<File> {
  return { file, partition: { name: file.key, identity: 'a pipe', origin: 0 } };
}

/** Returns each file as one part, named by its path. */
export async function wholeFiles<File extends ListedFile>(files: File[]): Promise<FilePart<File>[]> {
  const parts = files.map(anonymousPart);
  await mapFiles(parts, async ({ file: { path, listed }, partition }) => {
    if (listed) partition.identity = await fingerprintOf(path, listed.size, listed);
  });
  return parts;
}

/** Splits the files into the parts that the state records. If several paths contain one part, the first path is read. */
export async function matchParts<File extends ListedFile>(
  files: File[],
  stored: Partition[],
  decompress: Decompress,
): Promise<{ parts: FilePart<File>[]; aliases: Partition[] }> {
  const regularFiles = files.flatMap(({ key, listed }): ListedContent[] =>
    listed ? [{ path: key, size: listed.size, listed }] : [],
  );
  const { sections, aliases } = await recognize(regularFiles, stored, decompress);
  const parts = new Map<string, FilePart<File>>();
  for (const file of files) {
    for (const section of sections.get(file.key) ?? [anonymousPart(file)]) {
      const part = { ...section, file };
      const { name } = partitionInEpoch(part, 0);
      if (!parts.has(name)) parts.set(name, part);
    }
  }
  return { parts: [...parts.values()], aliases };
}

/** Each listing and each epoch has its own positions. Only the first partition stores the file's content. */
export function partitionInEpoch({ file: { listing }, partition }: FilePart<ListedFile>, epoch: number): Partition {
  const suffix = (listing > 1 ? ` (listing ${listing})` : '') + (epoch > 0 ? ` (epoch ${epoch + 1})` : '');
  if (suffix === '') return partition;
  const { name, identity, origin, content } = partition;
  return { name: name + suffix, identity, origin: content?.original ? origin : 0 };
}

export function originAt(to: 'start' | 'end' | number): number {
  if (typeof to === 'number') throw usageError('Files have no record times. Seek to start or to end.');
  return to === 'end' ? offsetOf(END_OF_PARTITION) : 0;
}
