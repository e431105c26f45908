import type { FileInfo } from '../storage.js';

/** Some servers quote an ETag in their headers, and not in their listings. */
export const idOfETag = (etag = ''): string => etag.replaceAll('"', '');

export const etagOfId = (id: string): string => `"${id}"`;

/** Describes an object from a listing or from the headers of an answer. */
export function objectInfo(size = 0, etag?: string, lastModified?: Date): FileInfo {
  const id = idOfETag(etag);
  // A listing may give milliseconds, but a header has only seconds.
  const modifiedAt = Math.floor((lastModified?.getTime() ?? 0) / 1000) * 1000;
  return { kind: 'file', size, modifiedAt, id, version: `${id},${modifiedAt}` };
}
