import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { isAbsolute, relative, resolve } from 'node:path';
import { usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { END_OF_PARTITION, offsetOf } from '../../records/stream/ranges.js';
import { fingerprintOf } from './file-content.js';
import { type Decompress, type FileOnDisk, type FileSection, recognize, stampOf } from './known-files.js';

/* Turns the paths that a user gives into the partitions to read. */

export interface ListedFile {
  path: string;
  /** The name to show in messages. */
  name: string;
  /** The file's absolute path, or a unique name for a pipe. */
  key: string;
  /** Counts from 1. A path that is listed again is read again, with its own positions. */
  listing: number;
  /** The size and the stamp are undefined for a pipe, which can be read only once. */
  size: number | undefined;
  stamp?: string;
}

export interface FilePart<File extends ListedFile> extends FileSection {
  file: File;
}

async function expand(pattern: string): Promise<string[]> {
  if (pattern === '-') return [pattern];
  const stats = statSync(pattern, { throwIfNoEntry: false });
  if (stats?.isDirectory())
    throw usageError(`${pattern} is a folder. Name its files, as in "${pattern.replace(/\/$/, '')}/*".`);
  if (stats) return [pattern];
  const { glob } = await import('tinyglobby');
  // Only the usual wildcards are special, so that a folder such as "files (copy)" is taken as it is written.
  const found = await glob(pattern.replace(/[()]/g, '\\$&'), { absolute: true, expandDirectories: false });
  if (found.length === 0) throw usageError(`No file matches ${pattern}. Check the path.`);
  return found.sort(new Intl.Collator('en', { numeric: true }).compare);
}

function displayName(path: string): string {
  if (path === '-') return 'standard input';
  const relativePath = isAbsolute(path) ? relative('', path) : path;
  return relativePath.startsWith('..') ? path : relativePath;
}

export async function listFiles(patterns: string[]): Promise<ListedFile[]> {
  const listings = new Map<string, number>();
  return (await Promise.all(patterns.map(expand))).flat().map((path): ListedFile => {
    const stats = path === '-' ? undefined : statSync(path);
    const name = displayName(path);
    if (!stats?.isFile()) return { path, name, key: `pipe ${randomUUID()}`, listing: 1, size: undefined };
    const key = resolve(path);
    const listing = (listings.get(key) ?? 0) + 1;
    listings.set(key, listing);
    return { path, name, key, listing, size: stats.size, stamp: stampOf(stats) };
  });
}

/** Returns a whole file as one part without a fingerprint, for a pipe or for a read that stores no positions. */
export function anonymousPart<File extends ListedFile>(file: File): FilePart<File> {
  return { file, partition: { name: file.key, identity: 'a pipe', origin: 0 } };
}

/** Returns each file as one part, named by its path. */
export async function wholeFiles<File extends ListedFile>(files: File[]): Promise<FilePart<File>[]> {
  const parts = files.map(anonymousPart);
  for (const { file, partition } of parts)
    if (file.size !== undefined) partition.identity = await fingerprintOf(file.path, file.size);
  return parts;
}

/** Splits the files into the parts that the state records. If several paths contain one part, the first path is read. */
export async function matchParts<File extends ListedFile>(
  files: File[],
  stored: Partition[],
  decompress: Decompress,
): Promise<{ parts: FilePart<File>[]; aliases: Partition[] }> {
  const onDisk = files.flatMap(({ key, size, stamp = '' }): FileOnDisk[] =>
    size === undefined ? [] : [{ path: key, size, stamp }],
  );
  const { sections, aliases } = await recognize(onDisk, stored, decompress);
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
