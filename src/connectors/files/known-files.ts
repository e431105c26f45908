import { isAbsolute } from 'node:path';
import { usageError } from '../../base/errors.js';
import { infoOf, mapFiles } from '../../base/storage/files.js';
import { isS3 } from '../../base/storage/paths.js';
import type { FileInfo } from '../../base/storage/storage.js';
import type { FileContent, Partition } from '../../parameter-server/rpc/generated/shard.js';
import { checkIdentity } from '../../records/stream/applied-ranges.js';
import { END_OF_PARTITION, offsetOf } from '../../records/stream/ranges.js';
import type { ByteChunks } from './file-bytes.js';
import {
  digestOfAll,
  fingerprintIn,
  fingerprintOf,
  fingerprintOfStream,
  gzipSizeOf,
  headsOf,
  lengthIn,
  prefixDigests,
} from './file-content.js';

/*
 * The state records each file as a partition, named after the path where the file was first seen. A file that equals a
 * known file, or begins with it, gets a partition that points to that original and starts where the original ends.
 * Shared rows therefore have one set of positions, whichever file they are read from.
 */

/** The origin of a file that has no rows of its own. */
const END = offsetOf(END_OF_PARTITION);
const VERSION = / \(version \d+\)$/;
const REPEAT = / \((listing|epoch) \d+\)$/;
/** Files without a stored head must be compared by reading, so only this many recent ones are tried as a prefix. */
const MAX_WITHOUT_HEAD = 64;

export interface ListedContent {
  /** The path is absolute, or on S3. */
  path: string;
  size: number;
  listed: FileInfo;
}

/** The bytes of a file from the partition's origin up to `end`, or to the file's own end. */
export interface FileSection {
  partition: Partition;
  end?: number;
}

export interface RecognizedFiles {
  /** Each path's sections, in byte order. */
  sections: Map<string, FileSection[]>;
  /** The partitions of files that only duplicate another file. Storing them saves the next run the comparison. */
  aliases: Partition[];
}

/** Yields the decompressed content of a file's first `size` bytes. */
export type Decompress = (path: string, size: number) => ByteChunks;

type KnownFile = Partition & { content: FileContent };
type PrefixMatch = { original: KnownFile; length: number };

/** A stamp is the inode or the ETag, and the modification time. A file keeps its stamp when it is renamed or linked. */
const stampOf = ({ listed }: ListedContent): string => `${listed.id}:${listed.modifiedAt}`;

/** Unlike an inode, an ETag stands for the bytes, so it needs no reading and no time to confirm it. */
const hasETagOf = ({ content }: KnownFile, { path, listed }: ListedContent): boolean =>
  isS3(path) && listed.id !== '' && content.stamp.startsWith(`${listed.id}:`);

const pathOf = ({ name }: Partition): string => name.replace(VERSION, '');
const sizeOf = ({ identity }: Partition): number => fingerprintIn(identity)?.size as number;
const isAlias = ({ origin, content }: KnownFile): boolean => origin === END && content.original !== undefined;

function addTo(lists: Map<string, KnownFile[]>, key: string, known: KnownFile): void {
  lists.set(key, [...(lists.get(key) ?? []), known]);
}

class KnownFiles {
  private readonly byName = new Map<string, KnownFile>();
  private readonly byPath = new Map<string, KnownFile[]>();
  private readonly byHead = new Map<string, KnownFile[]>();
  /** Files from a checkpoint that stored no content, and files whose position `freshet seek` has set. */
  private readonly withoutHead = new Set<KnownFile>();

  constructor(
    stored: Partition[],
    private readonly decompress: Decompress,
  ) {
    for (const { name, identity, origin, content } of stored) {
      const fingerprint = fingerprintIn(identity)?.fingerprint;
      if (!fingerprint || !(isAbsolute(name) || isS3(name)) || REPEAT.test(name)) continue;
      this.add({ name, identity: fingerprint, origin, content: { head: '', digest: '', stamp: '', ...content } });
    }
  }

  /** An object that the state has recorded is recognised from its listing, with no request. */
  async fingerprintOf(file: ListedContent): Promise<string> {
    const { path, size, listed } = file;
    const known = this.byPath.get(path)?.find((other) => hasETagOf(other, file) && sizeOf(other) === size);
    return known?.identity ?? fingerprintOf(path, size, listed);
  }

  /** Returns the partition that was recorded for this path and this fingerprint. */
  async find(file: ListedContent, fingerprint: string): Promise<KnownFile | undefined> {
    const { path, size } = file;
    const known = this.byPath.get(path)?.find(({ identity }) => identity === fingerprint);
    if (known && this.withoutHead.delete(known)) {
      known.content.head = (await headsOf(this.decompress(path, size))).at(-1) ?? '';
      known.content.stamp = stampOf(file);
      addTo(this.byHead, known.content.head, known);
    }
    return known;
  }

  /**
   * Returns the partition of the newest file at a path. A partition that a seek has just set has no stamp, and is
   * newest.
   */
  latestAt(path: string): KnownFile | undefined {
    const changedAt = ({ content }: KnownFile): number => Number(content.stamp.split(':')[1] ?? Number.MAX_VALUE);
    return this.byPath.get(path)?.reduce((latest, known) => (changedAt(known) >= changedAt(latest) ? known : latest));
  }

  async register(file: ListedContent, fingerprint: string, heads: string[]): Promise<KnownFile> {
    const { path } = file;
    const match = await this.match(file, fingerprint, heads);
    const versions = this.byPath.get(path)?.length ?? 0;
    const original = match && { name: match.original.name, identity: match.original.identity, origin: 0 };
    const known: KnownFile = {
      name: versions > 0 ? `${path} (version ${versions + 1})` : path,
      identity: fingerprint,
      origin: match?.length ?? 0,
      content: { head: heads.at(-1) ?? '', digest: '', stamp: stampOf(file), original },
    };
    this.add(known);
    return known;
  }

  /**
   * Follows the chain of originals. If a seek has given an original's name to other data, the rows before the origin
   * count as learned.
   */
  sectionsOf(last: KnownFile): FileSection[] {
    const sections: FileSection[] = [];
    let end: number | undefined;
    for (let known: KnownFile | undefined = last; known; ) {
      const { original }: FileContent = known.content;
      const earlier: KnownFile | undefined = original && this.byName.get(original.name);
      const next: KnownFile | undefined = earlier?.identity === original?.identity ? earlier : undefined;
      if (!isAlias(known) || !next) sections.unshift({ partition: known, end });
      if (!isAlias(known)) end = known.origin;
      known = next;
    }
    return sections;
  }

  private add(known: KnownFile): void {
    this.byName.set(known.name, known);
    addTo(this.byPath, pathOf(known), known);
    if (isAlias(known) || sizeOf(known) === 0) return;
    if (known.content.head) addTo(this.byHead, known.content.head, known);
    else this.withoutHead.add(known);
  }

  /** Finds the longest known file that is a prefix of this one. The length is END if the two are equal. */
  private async match(file: ListedContent, fingerprint: string, heads: string[]): Promise<PrefixMatch | undefined> {
    const candidates = heads.flatMap((head) => this.byHead.get(head) ?? []);
    const renamed = candidates.find(
      (known) => known.identity === fingerprint && (known.content.stamp === stampOf(file) || hasETagOf(known, file)),
    );
    if (renamed) return { original: renamed, length: END };
    for (const known of await this.candidatesWithoutHead(file))
      if ((await this.lengthBySamples(file, known)) !== undefined) candidates.push(known);
    const matches: PrefixMatch[] = [];
    for (const known of candidates) {
      known.content.digest ||= await this.digestInPlace(known);
      if (known.content.digest) continue;
      const length = await this.lengthBySamples(file, known);
      if (length !== undefined) matches.push({ original: known, length });
      else if (pathOf(known).endsWith('.gz') && !file.path.endsWith('.gz')) throw incomparableError(file, known);
    }
    const digested = candidates.filter(({ content }) => content.digest);
    if (digested.length > 0) matches.push(...(await this.matchesByDigest(file, digested)));
    return matches.sort((a, b) => b.length - a.length)[0];
  }

  private async matchesByDigest({ path, size }: ListedContent, candidates: KnownFile[]): Promise<PrefixMatch[]> {
    const lengths = candidates.map(({ content }) => lengthIn(content.digest));
    const { digests, hasMore } = await prefixDigests(this.decompress(path, size), lengths);
    return candidates.flatMap((original, index) => {
      const { digest } = original.content;
      if (!digests.includes(digest)) return [];
      return { original, length: digest === digests.at(-1) && !hasMore ? END : lengths[index] };
    });
  }

  private async candidatesWithoutHead({ path, size }: ListedContent): Promise<KnownFile[]> {
    const all = [...this.withoutHead];
    const unpackedSize = all.length > 0 ? await gzipSizeOf(path, size) : undefined;
    return all.filter(
      (known, index) =>
        index >= all.length - MAX_WITHOUT_HEAD ||
        pathOf(known) === path ||
        sizeOf(known) === size ||
        sizeOf(known) % 2 ** 32 === unpackedSize,
    );
  }

  /** Computes the digest of a known file that was never read to its end, if that file is still at its path. */
  private async digestInPlace(known: KnownFile): Promise<string> {
    const path = pathOf(known);
    const size = sizeOf(known);
    const info = await infoOf(path);
    if (info?.size !== size || (await fingerprintOf(path, size, info)) !== known.identity) return '';
    return digestOfAll(this.decompress(path, size));
  }

  /** Returns the decompressed length that a file shares with a known file, judged by the fingerprint alone. */
  private async lengthBySamples({ path, size }: ListedContent, known: KnownFile): Promise<number | undefined> {
    const knownSize = sizeOf(known);
    if (knownSize <= size && (await fingerprintOf(path, knownSize)) === known.identity) {
      if (knownSize === size) return END;
      return digestOfAll(this.decompress(path, knownSize)).then(lengthIn, (error: Error) => {
        // A truncated gzip file cannot have been read to its end, so the complete file continues from its positions.
        if ((error.cause as NodeJS.ErrnoException | undefined)?.code === 'Z_BUF_ERROR') return END;
        throw error;
      });
    }
    if ((await gzipSizeOf(path, size)) !== knownSize % 2 ** 32) return undefined;
    return (await fingerprintOfStream(this.decompress(path, size), knownSize)) === known.identity ? END : undefined;
  }
}

function incomparableError({ path }: ListedContent, known: KnownFile): Error {
  return usageError(
    `${path} begins like ${pathOf(known)}, which the state has recorded only in compressed form, so its rows might be learned twice. Put that file back for one run.`,
  );
}

/** Matches each file against the files that the state has recorded, and against the files before it in the list. */
export async function recognize(
  files: ListedContent[],
  stored: Partition[],
  decompress: Decompress,
): Promise<RecognizedFiles> {
  const knownFiles = new KnownFiles(stored, decompress);
  const found = new Map<string, KnownFile>();
  const distinct = [...new Map(files.map((file) => [file.path, file])).values()];
  const fingerprints = await mapFiles(distinct, (file) => knownFiles.fingerprintOf(file));
  const unknown: { file: ListedContent; fingerprint: string }[] = [];
  for (const [index, file] of distinct.entries()) {
    const known = await knownFiles.find(file, fingerprints[index]);
    if (known) found.set(file.path, known);
    else unknown.push({ file, fingerprint: fingerprints[index] });
  }
  const heads = await mapFiles(unknown, ({ file }) => headsOf(decompress(file.path, file.size)));
  const replaced: [before: KnownFile, now: KnownFile][] = [];
  for (const [index, { file, fingerprint }] of unknown.entries()) {
    const { path } = file;
    const before = knownFiles.latestAt(path);
    const now = await knownFiles.register(file, fingerprint, heads[index]);
    found.set(path, now);
    if (before && !isAlias(now)) replaced.push([before, now]);
  }
  const sections = new Map([...found].map(([path, known]) => [path, knownFiles.sectionsOf(known)]));
  // A path's previous content must still be among the files, as it is after an append or a rotation. Otherwise the file
  // may have been edited, and most of its rows would be learned twice.
  const listed = new Set([...sections.values()].flat().map(({ partition }) => partition));
  const identities = new Set([...listed].map(({ identity }) => identity));
  for (const [before, now] of replaced) {
    const { partition } = knownFiles.sectionsOf(before).at(-1) as FileSection;
    if (!identities.has(partition.identity)) checkIdentity(before, { ...now, name: pathOf(now) });
  }
  return { sections, aliases: [...found.values()].filter((known) => !listed.has(known)) };
}
