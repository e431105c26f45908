import { FreshetError } from '../errors.js';

export interface FileInfo {
  /** `other` is a pipe or a device. S3 has only files. */
  kind: 'file' | 'folder' | 'other';
  size: number;
  /** In epoch milliseconds. */
  modifiedAt: number;
  /** A file's inode, or an object's ETag. It stays the same when the file is renamed. */
  id: string;
  /** Changes whenever the file is written or replaced. */
  version: string;
}

export interface FoundFile {
  path: string;
  info: FileInfo;
}

/** A file that is open for reads at any position. */
export interface ReadableFile {
  size: number;
  /** Returns fewer bytes than `length` only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  close(): Promise<void>;
}

/** A file that is read from its start to its end. On S3 that takes one request, however small the reads are. */
export interface SequentialFile {
  size: number;
  /** Reads the next bytes, and returns their number. It leaves part of the buffer unfilled only at the end of the file. */
  fill(buffer: Uint8Array): Promise<number>;
  close(): Promise<void>;
}

export interface WritableFile {
  /** The caller may reuse the bytes once this resolves. */
  write(bytes: Uint8Array): Promise<void>;
  /** Call this after the last write. An object appears on S3 only then. */
  finish(): Promise<void>;
  /** Discards an upload that was not finished. */
  close(): Promise<void>;
}

/**
 * Decides whether a fully written file replaces the old one. Unless it calls `moveIntoPlace`, the file is discarded.
 * S3 has no locks, so there the move fails if the old file has changed since the call began, and the call is repeated.
 */
export type FileCommit = (moveIntoPlace: () => Promise<void>) => Promise<void>;

/** A place that holds files: the local file system, or S3. files.ts describes each operation. */
export interface Storage {
  infoOf(path: string): Promise<FileInfo | undefined>;
  find(pattern: string): Promise<FoundFile[]>;
  openForReading(path: string, listed?: FileInfo): Promise<ReadableFile>;
  openSequential(path: string, listed?: FileInfo): Promise<SequentialFile>;
  openForWriting(path: string): Promise<WritableFile>;
  writeAtomically(path: string, parts: AsyncIterable<Uint8Array>, commit?: FileCommit): Promise<void>;
  checkWritable(path: string): Promise<void>;
  remove(path: string): Promise<void>;
}

/**
 * - `missing`: there is no such object.
 * - `changed`: the object is not the version that the request was for.
 * - `refused`: the credentials, their rights, the bucket or the settings are wrong.
 * - `unavailable`: S3 did not answer, or answered that it has a fault. Nothing is known about the object.
 */
export type S3Fault = 'missing' | 'changed' | 'refused' | 'unavailable';

/** A failed request to S3. It keeps no cause, because the SDK's errors hold the signed request with its session token. */
export class S3Error extends FreshetError {
  constructor(
    readonly fault: S3Fault,
    message: string,
  ) {
    super(fault === 'missing' || fault === 'refused' ? 'usage' : 'failed', message);
  }
}

export const hasFault = (error: unknown, ...faults: S3Fault[]): boolean =>
  error instanceof S3Error && faults.includes(error.fault);

/** Whether a request failed without showing what is at its path, so that the file must not be taken for missing. */
export const isOutOfReach = (error: unknown): boolean => error instanceof S3Error && error.fault !== 'missing';
