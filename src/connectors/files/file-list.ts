import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { isAbsolute, relative, resolve } from 'node:path';
import { usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { END_OF_PARTITION, offsetOf } from '../../records/stream/ranges.js';
import { fingerprintOf } from './file-content.js';
import { type FileOnDisk, recognize, type Section, stampOf, type Unpack } from './known-files.js';

/* From the paths that a user gives to the partitions that are read. */

export interface ListedFile {
  path: string;
  /** As the user would write it. */
  name: string;
  /** Its absolute path, or a name that no other pipe has. */
  place: string;
  /** From 1. A path that is given again is read again, under positions of its own. */
  listing: number;
  /** Both are undefined for a pipe, which can be read once only. */
  size: number | undefined;
  stamp?: string;
}

export interface FilePart<File extends ListedFile> extends Section {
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

export async function listFiles(patterns: string[]): Promise<ListedFile[]> {
  const listings = new Map<string, number>();
  return (await Promise.all(patterns.map(expand))).flat().map((path): ListedFile => {
    const stats = path === '-' ? undefined : statSync(path);
    const nearby = isAbsolute(path) ? relative('', path) : path;
    const name = path === '-' ? 'standard input' : nearby.startsWith('..') ? path : nearby;
    if (!stats?.isFile()) return { path, name, place: `pipe ${randomUUID()}`, listing: 1, size: undefined };
    const place = resolve(path);
    const listing = (listings.get(place) ?? 0) + 1;
    listings.set(place, listing);
    return { path, name, place, listing, size: stats.size, stamp: stampOf(stats) };
  });
}

/** A whole file, for a reading that no shard hears of. */
export function unidentified<File extends ListedFile>(file: File): FilePart<File> {
  return { file, partition: { name: file.place, identity: 'a pipe', origin: 0 } };
}

/** Each file as one part, under its own name. */
export async function wholeFiles<File extends ListedFile>(files: File[]): Promise<FilePart<File>[]> {
  const parts = files.map(unidentified);
  for (const { file, partition } of parts)
    if (file.size !== undefined) partition.identity = await fingerprintOf(file.path, file.size);
  return parts;
}

/** The parts of the files as a state has them. Where several paths hold the same part, the first is read. */
export async function partsAmong<File extends ListedFile>(
  files: File[],
  stored: Partition[],
  unpack: Unpack,
): Promise<{ parts: FilePart<File>[]; aliases: Partition[] }> {
  const onDisk = files.flatMap(({ place, size, stamp = '' }): FileOnDisk[] =>
    size === undefined ? [] : [{ path: place, size, stamp }],
  );
  const { sections, aliases } = await recognize(onDisk, stored, unpack);
  const parts = new Map<string, FilePart<File>>();
  for (const file of files) {
    for (const section of sections.get(file.place) ?? [unidentified(file)]) {
      const part = { ...section, file };
      const { name } = inEpoch(part, 0);
      if (!parts.has(name)) parts.set(name, part);
    }
  }
  return { parts: [...parts.values()], aliases };
}

/** Each listing and each epoch has positions of its own. Only the first describes the file. */
export function inEpoch({ file: { listing }, partition }: FilePart<ListedFile>, epoch: number): Partition {
  const suffix = (listing > 1 ? ` (listing ${listing})` : '') + (epoch > 0 ? ` (epoch ${epoch + 1})` : '');
  if (suffix === '') return partition;
  const { name, identity, origin, content } = partition;
  return { name: name + suffix, identity, origin: content?.original ? origin : 0 };
}

export function originAt(to: 'start' | 'end' | number): number {
  if (typeof to === 'number') throw usageError('Files have no record times. Seek to start or to end.');
  return to === 'end' ? offsetOf(END_OF_PARTITION) : 0;
}
