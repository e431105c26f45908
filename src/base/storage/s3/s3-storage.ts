import { DeleteObjectCommand, HeadObjectCommand } from '@aws-sdk/client-s3';
import { hasWildcard } from '../globs.js';
import { splitS3Path } from '../paths.js';
import {
  type FileCommit,
  type FileInfo,
  type FoundFile,
  hasFault,
  type ReadableFile,
  type SequentialFile,
  type Storage,
  type WritableFile,
} from '../storage.js';
import { objectAt, S3Connection, TIMEOUTS } from './connection.js';
import { Download } from './download.js';
import { etagOfId, objectInfo } from './object-info.js';
import { objectsMatching, objectsUnder } from './search.js';
import { type Precondition, Upload } from './upload.js';

/** A commit is tried again only because another writer has succeeded, so few attempts are ever needed. */
const MAX_COMMIT_ATTEMPTS = 5;

/** Files as objects on S3, or on any server that speaks its protocol. */
export class S3Storage implements Storage {
  private constructor(private readonly connection: S3Connection) {}

  static async open(timeouts = TIMEOUTS): Promise<S3Storage> {
    return new S3Storage(await S3Connection.open(timeouts));
  }

  async infoOf(path: string): Promise<FileInfo | undefined> {
    if (splitS3Path(path).Key === '' || path.endsWith('/')) return undefined;
    try {
      return await this.head(path, 'quickly');
    } catch (error) {
      if (hasFault(error, 'missing')) return undefined;
      throw error;
    }
  }

  async find(pattern: string): Promise<FoundFile[]> {
    if (hasWildcard(pattern)) return objectsMatching(this.connection, pattern);
    const info = await this.infoOf(pattern);
    if (info && info.size > 0) return [{ path: pattern, info }];
    // Some tools store an empty object under the name of a folder.
    const inside = await objectsUnder(this.connection, pattern);
    return info && inside.length === 0 ? [{ path: pattern, info }] : inside;
  }

  async openForReading(path: string, listed?: FileInfo): Promise<ReadableFile> {
    const { id, size } = listed ?? (await this.head(path, 'patiently'));
    const read = async (start: number, length: number): Promise<Buffer> => {
      const bytes = Buffer.allocUnsafeSlow(Math.max(0, Math.min(length, size - start)));
      if (bytes.length === 0) return bytes;
      const download = await Download.open(this.connection, path, id, { start, end: start + bytes.length });
      await download.fill(bytes).finally(() => download.close());
      return bytes;
    };
    return { size, read, close: async () => {} };
  }

  openSequential(path: string, listed?: FileInfo): Promise<SequentialFile> {
    return Download.open(this.connection, path, listed?.id);
  }

  async openForWriting(path: string): Promise<WritableFile> {
    return new Upload(this.connection, path);
  }

  async writeAtomically(path: string, parts: AsyncIterable<Uint8Array>, commit?: FileCommit): Promise<void> {
    const upload = new Upload(this.connection, path);
    try {
      for await (const part of parts) await upload.write(part);
      await (commit ? this.commitUnlessChanged(path, upload, commit) : upload.finish());
    } finally {
      await upload.close();
    }
  }

  async checkWritable(path: string): Promise<void> {
    const upload = new Upload(this.connection, path);
    await upload.begin();
    await upload.close();
  }

  async remove(path: string): Promise<void> {
    const command = new DeleteObjectCommand(objectAt(path));
    await this.connection.quickly('delete', path, (client, options) => client.send(command, options));
  }

  private async head(path: string, manner: 'quickly' | 'patiently'): Promise<FileInfo> {
    const command = new HeadObjectCommand(objectAt(path));
    const head = await this.connection[manner]('read', path, (client, options) => client.send(command, options));
    return objectInfo(head.ContentLength, head.ETag, head.LastModified);
  }

  /** The old version is noted before `commit` looks at it, so the write succeeds only over what `commit` has seen. */
  private async commitUnlessChanged(path: string, upload: Upload, commit: FileCommit): Promise<void> {
    await upload.flush();
    for (let attempt = 1; ; attempt++) {
      const old = await this.infoOf(path);
      const precondition: Precondition = old ? { IfMatch: etagOfId(old.id) } : { IfNoneMatch: '*' };
      try {
        return await commit(() => upload.finish(precondition));
      } catch (error) {
        if (!hasFault(error, 'changed', 'missing') || attempt === MAX_COMMIT_ATTEMPTS) throw error;
      }
    }
  }
}
