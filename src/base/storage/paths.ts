import { join, resolve } from 'node:path';
import { usageError } from '../errors.js';

/* A path is a local one, or s3://BUCKET/KEY. Node's own functions would turn the latter into a folder named "s3:". */

const S3_SCHEME = 's3://';
/** A scheme has at least two letters, so that a Windows drive is not taken for one. */
const SCHEME = /^[a-z][a-z\d+.-]+:\/\//i;

export const isS3 = (path: string): boolean => path.startsWith(S3_SCHEME);

/** Refuses a URL of any other scheme than s3://. */
export function checkScheme(path: string): void {
  const scheme = SCHEME.exec(path)?.[0];
  // The rest of the URL is left out, since it may hold a password or a signature.
  if (scheme && !isS3(path))
    throw usageError(`A path that starts with ${scheme} cannot be used. Give a local path, or s3://BUCKET/KEY.`);
}

/** Refuses a URL as the value of a setting or a flag that needs a local file system. */
export function requireLocal(place: string, path: string): void {
  const scheme = SCHEME.exec(path)?.[0];
  if (scheme) throw usageError(`${place} cannot be on ${scheme}. Give a path on a local disk.`);
}

/** Returns the absolute form of a path that may be relative to a folder. */
export function absolutePath(path: string, folder = '.'): string {
  checkScheme(path);
  return isS3(path) ? path : resolve(folder, path);
}

export const withEndingSlash = (folder: string): string => (folder.endsWith('/') ? folder : `${folder}/`);

export const joinPath = (folder: string, name: string): string =>
  isS3(folder) ? withEndingSlash(folder) + name : join(folder, name);

/** The key is taken as it is written, with no percent-decoding, as the AWS CLI takes it. */
export function splitS3Path(path: string): { Bucket: string; Key: string } {
  const [Bucket, ...parts] = path.slice(S3_SCHEME.length).split('/');
  if (!/^[\w.-]+$/.test(Bucket))
    throw usageError('An s3:// path needs the name of a bucket, with no wildcard or password. Write s3://BUCKET/KEY.');
  return { Bucket, Key: parts.join('/') };
}
