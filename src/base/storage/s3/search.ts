import { ListObjectsV2Command } from '@aws-sdk/client-s3';
import { usageError } from '../../errors.js';
import { matcherOf, splitGlob, visibilityUnder } from '../globs.js';
import { splitS3Path, withEndingSlash } from '../paths.js';
import type { FoundFile } from '../storage.js';
import type { S3Connection } from './connection.js';
import { objectInfo } from './object-info.js';

const MAX_FILES = 1_000_000;

/** Consoles and Hadoop store empty objects with such names to stand for folders. */
const FOLDER_MARKER = /(\/|_\$folder\$)$/;

interface Listing {
  /** The start of every path to list. */
  prefix: string;
  /** Whether to leave out the objects in subfolders, which S3 then need not send. */
  isShallow?: boolean;
  isWanted(path: string): boolean;
}

async function list(connection: S3Connection, { prefix, isShallow, isWanted }: Listing): Promise<FoundFile[]> {
  const { Bucket, Key: Prefix } = splitS3Path(prefix);
  const Delimiter = isShallow ? '/' : undefined;
  const found: FoundFile[] = [];
  let ContinuationToken: string | undefined;
  do {
    const command = new ListObjectsV2Command({ Bucket, Prefix, Delimiter, ContinuationToken });
    const page = await connection.patiently('list', prefix, (client) => client.send(command));
    for (const { Key, Size, ETag, LastModified } of page.Contents ?? []) {
      const path = `s3://${Bucket}/${Key}`;
      if (!FOLDER_MARKER.test(path) && isWanted(path)) found.push({ path, info: objectInfo(Size, ETag, LastModified) });
    }
    if (found.length > MAX_FILES) throw usageError(`Over a million files start with ${prefix}. Name fewer of them.`);
    ContinuationToken = page.NextContinuationToken;
  } while (ContinuationToken);
  return found;
}

export function objectsUnder(connection: S3Connection, folder: string): Promise<FoundFile[]> {
  const prefix = withEndingSlash(folder);
  const isVisible = visibilityUnder('');
  return list(connection, { prefix, isWanted: (path) => isVisible(path.slice(prefix.length)) });
}

/** Lists only what starts with the glob's fixed prefix. */
export async function objectsMatching(connection: S3Connection, pattern: string): Promise<FoundFile[]> {
  // This refuses a wildcard in the bucket's name.
  splitS3Path(pattern);
  const { prefix, folder, glob } = splitGlob(pattern);
  const isVisible = visibilityUnder(glob);
  const matchesFile = matcherOf(glob);
  const matchesInFolder = matcherOf(`${withEndingSlash(glob)}**/*`);
  // As on a disk, a file or a folder whose own name has a wildcard is taken as it is written.
  const isNamed = (path: string): boolean => path === pattern || path.startsWith(withEndingSlash(pattern));
  const isMatch = (path: string): boolean => matchesFile(path.slice(folder.length));
  const isInMatch = (path: string): boolean => matchesInFolder(path.slice(folder.length));
  const byPreference = [isNamed, isMatch, isInMatch];
  const isWanted = (path: string): boolean =>
    isVisible(path.slice(folder.length)) && byPreference.some((test) => test(path));

  const isOneLevel = !glob.includes('/') && !glob.includes('**');
  let candidates = isOneLevel ? await list(connection, { prefix, isWanted, isShallow: true }) : [];
  if (candidates.length === 0) candidates = await list(connection, { prefix, isWanted });
  for (const test of byPreference) {
    const found = candidates.filter(({ path }) => test(path));
    if (found.length > 0) return found;
  }
  return [];
}
