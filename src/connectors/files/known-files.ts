import { type Stats, statSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { usageError } from '../../base/errors.js';
import type { FileContent, Partition } from '../../parameter-server/rpc/generated/shard.js';
import { checkIdentity } from '../../records/stream/applied-ranges.js';
import { END_OF_PARTITION, offsetOf } from '../../records/stream/ranges.js';
import type { Chunks } from './file-bytes.js';
import {
  digestOfAll,
  digestsOfStarts,
  fingerprintIn,
  fingerprintOf,
  fingerprintOfStream,
  gzipSizeOf,
  headsOf,
  lengthIn,
} from './file-content.js';

/*
 * A state knows each file as a partition, named for the path where it was first met. A file that holds a known one
 * whole, or begins with it, gets a partition that points to that original and starts where the original ends. The
 * shared rows thus keep one set of positions, wherever they are read from.
 */

/** The origin of a file that has no rows of its own. */
const END = offsetOf(END_OF_PARTITION);
const VERSION = / \(version \d+\)$/;
const REPEAT = / \((listing|epoch) \d+\)$/;
/** Files with no stored head are compared on disk, so only the latest are tried as the start of a longer file. */
const MAX_WITHOUT_HEAD = 64;

export interface FileOnDisk {
  /** Absolute. */
  path: string;
  size: number;
  stamp: string;
}

/** The bytes of a file from the partition's origin up to `end`, or to the file's own end. */
export interface Section {
  partition: Partition;
  end?: number;
}

export interface Recognition {
  /** By path, in the order of their bytes. */
  sections: Map<string, Section[]>;
  /** The partitions of files that only repeat another. Storing them spares the next run the comparison. */
  aliases: Partition[];
}

/** The first `size` bytes of a file, unpacked. */
export type Unpack = (path: string, size: number) => Chunks;

type Known = Partition & { content: FileContent };
type Match = { original: Known; length: number };

/** It stays the same when a file is renamed or linked to. */
export const stampOf = ({ ino, mtimeMs }: Stats): string => `${ino}:${mtimeMs}`;

const pathOf = ({ name }: Partition): string => name.replace(VERSION, '');
const sizeOf = ({ identity }: Partition): number => fingerprintIn(identity)?.size as number;
const isAlias = ({ origin, content }: Known): boolean => origin === END && content.original !== undefined;

function addTo(lists: Map<string, Known[]>, key: string, known: Known): void {
  lists.set(key, [...(lists.get(key) ?? []), known]);
}

class KnownFiles {
  private readonly byName = new Map<string, Known>();
  private readonly byPath = new Map<string, Known[]>();
  private readonly byHead = new Map<string, Known[]>();
  /** Those of a release that stored no content, and those that a seek has placed. */
  private readonly withoutHead = new Set<Known>();

  constructor(
    stored: Partition[],
    private readonly unpack: Unpack,
  ) {
    for (const { name, identity, origin, content } of stored) {
      const fingerprint = fingerprintIn(identity)?.fingerprint;
      if (!fingerprint || !isAbsolute(name) || REPEAT.test(name)) continue;
      this.add({ name, identity: fingerprint, origin, content: { head: '', digest: '', stamp: '', ...content } });
    }
  }

  /** The partition that this very path had with this fingerprint. */
  async find({ path, size, stamp }: FileOnDisk, fingerprint: string): Promise<Known | undefined> {
    const known = this.byPath.get(path)?.find(({ identity }) => identity === fingerprint);
    if (known && this.withoutHead.delete(known)) {
      known.content.head = (await headsOf(this.unpack(path, size))).at(-1) ?? '';
      known.content.stamp = stamp;
      addTo(this.byHead, known.content.head, known);
    }
    return known;
  }

  /** The partition of the newest file that a path has held. One that a seek has just placed has no stamp yet. */
  latestAt(path: string): Known | undefined {
    const changedAt = ({ content }: Known): number => Number(content.stamp.split(':')[1] ?? Number.MAX_VALUE);
    return this.byPath.get(path)?.reduce((latest, known) => (changedAt(known) >= changedAt(latest) ? known : latest));
  }

  async admit(onDisk: FileOnDisk, fingerprint: string): Promise<Known> {
    const { path, size, stamp } = onDisk;
    const heads = await headsOf(this.unpack(path, size));
    const match = await this.match(onDisk, fingerprint, heads);
    const versions = this.byPath.get(path)?.length ?? 0;
    const original = match && { name: match.original.name, identity: match.original.identity, origin: 0 };
    const known: Known = {
      name: versions > 0 ? `${path} (version ${versions + 1})` : path,
      identity: fingerprint,
      origin: match?.length ?? 0,
      content: { head: heads.at(-1) ?? '', digest: '', stamp, original },
    };
    this.add(known);
    return known;
  }

  /** A seek may have given an original's name to other data. The rows before the origin then count as learned. */
  sectionsOf(last: Known): Section[] {
    const sections: Section[] = [];
    let end: number | undefined;
    for (let known: Known | undefined = last; known; ) {
      const { original }: FileContent = known.content;
      const earlier: Known | undefined = original && this.byName.get(original.name);
      const next: Known | undefined = earlier?.identity === original?.identity ? earlier : undefined;
      if (!isAlias(known) || !next) sections.unshift({ partition: known, end });
      if (!isAlias(known)) end = known.origin;
      known = next;
    }
    return sections;
  }

  private add(known: Known): void {
    this.byName.set(known.name, known);
    addTo(this.byPath, pathOf(known), known);
    if (isAlias(known) || sizeOf(known) === 0) return;
    if (known.content.head) addTo(this.byHead, known.content.head, known);
    else this.withoutHead.add(known);
  }

  /** The longest known file that this one begins with. Its length is END where the two are the same. */
  private async match(onDisk: FileOnDisk, fingerprint: string, heads: string[]): Promise<Match | undefined> {
    const alike = heads.flatMap((head) => this.byHead.get(head) ?? []);
    const renamed = alike.find(({ identity, content }) => identity === fingerprint && content.stamp === onDisk.stamp);
    if (renamed) return { original: renamed, length: END };
    for (const known of await this.candidatesWithoutHead(onDisk))
      if ((await this.lengthBySamples(onDisk, known)) !== undefined) alike.push(known);
    const matches: Match[] = [];
    for (const known of alike) {
      known.content.digest ||= await this.digestOnDisk(known);
      if (known.content.digest) continue;
      const length = await this.lengthBySamples(onDisk, known);
      if (length !== undefined) matches.push({ original: known, length });
      else if (pathOf(known).endsWith('.gz') && !onDisk.path.endsWith('.gz')) throw incomparable(onDisk, known);
    }
    const digested = alike.filter(({ content }) => content.digest);
    if (digested.length > 0) matches.push(...(await this.matchesByDigest(onDisk, digested)));
    return matches.sort((a, b) => b.length - a.length)[0];
  }

  private async matchesByDigest({ path, size }: FileOnDisk, candidates: Known[]): Promise<Match[]> {
    const lengths = candidates.map(({ content }) => lengthIn(content.digest));
    const { digests, hasMore } = await digestsOfStarts(this.unpack(path, size), lengths);
    return candidates.flatMap((original, at) => {
      const { digest } = original.content;
      if (!digests.includes(digest)) return [];
      return { original, length: digest === digests.at(-1) && !hasMore ? END : lengths[at] };
    });
  }

  private async candidatesWithoutHead({ path, size }: FileOnDisk): Promise<Known[]> {
    const all = [...this.withoutHead];
    const unpackedSize = all.length > 0 ? await gzipSizeOf(path, size) : undefined;
    return all.filter(
      (known, at) =>
        at >= all.length - MAX_WITHOUT_HEAD ||
        pathOf(known) === path ||
        sizeOf(known) === size ||
        sizeOf(known) % 2 ** 32 === unpackedSize,
    );
  }

  /** Of a file that was never read to its end, if it is still where it was. */
  private async digestOnDisk(known: Known): Promise<string> {
    const path = pathOf(known);
    const size = sizeOf(known);
    const isThere = statSync(path, { throwIfNoEntry: false })?.size === size;
    if (!isThere || (await fingerprintOf(path, size)) !== known.identity) return '';
    return digestOfAll(this.unpack(path, size));
  }

  /** The unpacked length that a file shares with a known one, going by the fingerprint alone. */
  private async lengthBySamples({ path, size }: FileOnDisk, known: Known): Promise<number | undefined> {
    const knownSize = sizeOf(known);
    if (knownSize <= size && (await fingerprintOf(path, knownSize)) === known.identity) {
      if (knownSize === size) return END;
      return digestOfAll(this.unpack(path, knownSize)).then(lengthIn, (error: Error) => {
        // A gzip file that was cut off cannot have been read to its end, so the whole one goes on in its positions.
        if ((error.cause as NodeJS.ErrnoException | undefined)?.code === 'Z_BUF_ERROR') return END;
        throw error;
      });
    }
    if ((await gzipSizeOf(path, size)) !== knownSize % 2 ** 32) return undefined;
    return (await fingerprintOfStream(this.unpack(path, size), knownSize)) === known.identity ? END : undefined;
  }
}

function incomparable({ path }: FileOnDisk, known: Known): Error {
  return usageError(
    `${path} begins like ${pathOf(known)}, which this state knows only as it was packed, so its rows might be learned twice. Put that file back for one run.`,
  );
}

/** Finds each file among those that a state knows, and among the files before it. */
export async function recognize(files: FileOnDisk[], stored: Partition[], unpack: Unpack): Promise<Recognition> {
  const knownFiles = new KnownFiles(stored, unpack);
  const found = new Map<string, Known>();
  const strangers = new Map<string, { onDisk: FileOnDisk; fingerprint: string }>();
  for (const onDisk of new Map(files.map((one) => [one.path, one])).values()) {
    const fingerprint = await fingerprintOf(onDisk.path, onDisk.size);
    const known = await knownFiles.find(onDisk, fingerprint);
    if (known) found.set(onDisk.path, known);
    else strangers.set(onDisk.path, { onDisk, fingerprint });
  }
  const replaced: [before: Known, now: Known][] = [];
  for (const [path, { onDisk, fingerprint }] of strangers) {
    const before = knownFiles.latestAt(path);
    const now = await knownFiles.admit(onDisk, fingerprint);
    found.set(path, now);
    if (before && !isAlias(now)) replaced.push([before, now]);
  }
  const sections = new Map([...found].map(([path, known]) => [path, knownFiles.sectionsOf(known)]));
  // What was under a name must still be among the files, as in one that has grown or was rotated. Otherwise the file may
  // be an edited one, with most of its rows learned.
  const listed = new Set([...sections.values()].flat().map(({ partition }) => partition));
  const identities = new Set([...listed].map(({ identity }) => identity));
  for (const [before, now] of replaced) {
    const { partition } = knownFiles.sectionsOf(before).at(-1) as Section;
    if (!identities.has(partition.identity)) checkIdentity(before, { ...now, name: pathOf(now) });
  }
  return { sections, aliases: [...found.values()].filter((known) => !listed.has(known)) };
}
