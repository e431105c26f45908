import { createHash, randomUUID } from 'node:crypto';
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  HeadObjectCommand,
  PutObjectCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { failure } from '../../errors.js';
import { hasFault, type WritableFile } from '../storage.js';
import { objectAt, type S3Connection } from './connection.js';

const FIRST_PART_BYTES = 8 << 20;
/** S3 takes no more parts than this. Their size doubles at intervals, so an object can have nearly 500 GB. */
const MAX_PARTS = 10_000;
const PARTS_OF_ONE_SIZE = 2000;
const PARTS_IN_FLIGHT = 3;
/** The name of the metadata by which an upload recognises its own object. */
const MARK = 'freshet-upload';

/** What must be at the key for a write to succeed. */
export type Precondition = { IfMatch?: string; IfNoneMatch?: '*' };

const withChecksum = (Body: Buffer): { Body: Buffer; ContentMD5: string } => ({
  Body,
  ContentMD5: createHash('md5').update(Body).digest('base64'),
});

/** Writes an object, which appears whole or not at all. A small one takes one request, and a large one goes in parts. */
export class Upload implements WritableFile {
  private readonly object: { Bucket: string; Key: string };
  private readonly metadata = { [MARK]: randomUUID() };
  private buffer = Buffer.allocUnsafeSlow(FIRST_PART_BYTES);
  private filled = 0;
  /** Set while S3 holds a multipart upload that is neither complete nor aborted. */
  private uploadId: string | undefined;
  private readonly parts: Promise<CompletedPart>[] = [];
  private readonly closing = new AbortController();

  constructor(
    private readonly connection: S3Connection,
    private readonly path: string,
  ) {
    this.object = objectAt(path);
  }

  async write(bytes: Uint8Array): Promise<void> {
    for (let rest = bytes; rest.length > 0; ) {
      if (this.filled === this.buffer.length) await this.sendPart();
      const fitting = rest.subarray(0, this.buffer.length - this.filled);
      this.buffer.set(fitting, this.filled);
      this.filled += fitting.length;
      rest = rest.subarray(fitting.length);
    }
  }

  /** Starts a multipart upload, which needs the right to write but changes nothing at the key. */
  async begin(): Promise<void> {
    const command = new CreateMultipartUploadCommand({ ...this.object, Metadata: this.metadata });
    const { UploadId } = await this.connection.patiently('write', this.path, (client) => client.send(command));
    this.uploadId = UploadId;
  }

  /** Sends the rest of a multipart upload, so that little time passes in `finish`. No write may follow. */
  async flush(): Promise<void> {
    if (this.uploadId && this.filled > 0) await this.sendPart();
    await Promise.all(this.parts);
  }

  /** It may be called again after its precondition has failed. */
  async finish(precondition: Precondition = {}): Promise<void> {
    await this.flush();
    try {
      await (this.uploadId ? this.completeParts(precondition) : this.putWhole(precondition));
    } catch (error) {
      // If the answer to a request is lost, its repetition fails because the first one succeeded.
      if (hasFault(error, 'unavailable') || !(await this.isInPlace())) throw error;
    }
    this.uploadId = undefined;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.allSettled(this.parts);
    if (!this.uploadId) return;
    const command = new AbortMultipartUploadCommand({ ...this.object, UploadId: this.uploadId });
    this.uploadId = undefined;
    // The error that ended the upload matters more, and parts that are left behind are never seen as an object.
    await this.connection
      .quickly('write', this.path, (client, options) => client.send(command, options))
      .catch(() => {});
  }

  private async sendPart(): Promise<void> {
    const { connection, path, parts } = this;
    if (parts.length === MAX_PARTS) throw failure(`Cannot write ${path}: it is too large. Write it to a local disk.`);
    if (!this.uploadId) await this.begin();
    await parts.at(-PARTS_IN_FLIGHT);
    const PartNumber = parts.length + 1;
    const content = withChecksum(this.buffer.subarray(0, this.filled));
    const command = new UploadPartCommand({ ...this.object, ...content, UploadId: this.uploadId, PartNumber });
    const part = connection
      .patiently('write', path, (client, options) => client.send(command, options), this.closing.signal)
      .then(({ ETag }) => ({ ETag, PartNumber }));
    // A failure is thrown where the part is awaited.
    part.catch(() => {});
    parts.push(part);
    this.buffer = Buffer.allocUnsafeSlow(FIRST_PART_BYTES * 2 ** Math.floor(parts.length / PARTS_OF_ONE_SIZE));
    this.filled = 0;
  }

  private async completeParts(precondition: Precondition): Promise<void> {
    const command = new CompleteMultipartUploadCommand({
      ...this.object,
      ...precondition,
      UploadId: this.uploadId,
      MultipartUpload: { Parts: await Promise.all(this.parts) },
    });
    await this.connection.patiently('write', this.path, (client) => client.send(command));
  }

  private async putWhole(precondition: Precondition): Promise<void> {
    const content = withChecksum(this.buffer.subarray(0, this.filled));
    const command = new PutObjectCommand({ ...this.object, ...precondition, ...content, Metadata: this.metadata });
    await this.connection.patiently('write', this.path, (client) => client.send(command));
  }

  private async isInPlace(): Promise<boolean> {
    const command = new HeadObjectCommand(this.object);
    const head = await this.connection
      .quickly('read', this.path, (client, options) => client.send(command, options))
      .catch(() => undefined);
    return head?.Metadata?.[MARK] === this.metadata[MARK];
  }
}
