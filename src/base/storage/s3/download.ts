import type { Readable } from 'node:stream';
import { GetObjectCommand, type S3Client } from '@aws-sdk/client-s3';
import { S3Error, type SequentialFile } from '../storage.js';
import { objectAt, type S3Connection } from './connection.js';
import { etagOfId, idOfETag } from './object-info.js';

export interface ByteRange {
  start: number;
  end: number;
}

/** Reads one version of an object in order. After a cut or a stall, it asks for the rest of that same version. */
export class Download implements SequentialFile {
  /** The size of the whole object, or the end of the range. */
  size = 0;
  /** The offset of the next byte to arrive. */
  private position = 0;
  private body: { stream: Readable; chunks: AsyncIterator<Buffer> } | undefined;
  private unread: Buffer = Buffer.alloc(0);
  private readonly closing = new AbortController();

  private constructor(
    private readonly connection: S3Connection,
    private readonly path: string,
    /** The version to read. If none is given, the first answer sets it. */
    private id: string | undefined,
  ) {}

  static async open(connection: S3Connection, path: string, id?: string, range?: ByteRange): Promise<Download> {
    const download = new Download(connection, path, id);
    download.position = range?.start ?? 0;
    const length = await connection.patiently('read', path, (client) => download.request(client, range));
    download.size = range?.end ?? length;
    return download;
  }

  async fill(buffer: Uint8Array): Promise<number> {
    let filled = 0;
    while (filled < buffer.length && (this.unread.length > 0 || this.position < this.size)) {
      // Each chunk has the whole allowance for an outage, so a long download survives any number of cuts.
      if (this.unread.length === 0)
        this.unread = await this.connection.patiently(
          'read',
          this.path,
          (client) => this.nextChunk(client),
          this.closing.signal,
        );
      const copied = this.unread.copy(buffer, filled);
      this.unread = this.unread.subarray(copied);
      filled += copied;
    }
    return filled;
  }

  async close(): Promise<void> {
    this.closing.abort();
    this.dropBody();
  }

  /** Starts a body, and returns its length. */
  private async request(client: S3Client, range: ByteRange | undefined): Promise<number> {
    const command = new GetObjectCommand({
      ...objectAt(this.path),
      IfMatch: this.id && etagOfId(this.id),
      Range: range && `bytes=${range.start}-${range.end - 1}`,
    });
    const { Body, ETag, ContentLength } = await client.send(command, { abortSignal: this.closing.signal });
    const stream = Body as Readable;
    this.body = { stream, chunks: stream[Symbol.asyncIterator]() };
    this.id ??= idOfETag(ETag);
    // A gateway that drops the request's headers would otherwise splice the wrong bytes into the file.
    const isAsAsked = idOfETag(ETag) === this.id && (!range || ContentLength === range.end - range.start);
    if (isAsAsked && ContentLength !== undefined) return ContentLength;
    this.dropBody();
    throw new S3Error(
      'changed',
      `Cannot read ${this.path}: S3 sent other bytes than were asked for. Check that nothing writes it, and that no proxy alters the requests.`,
    );
  }

  private async nextChunk(client: S3Client): Promise<Buffer> {
    if (!this.body) await this.request(client, { start: this.position, end: this.size });
    try {
      const next = await this.body?.chunks.next();
      if (!next || next.done)
        throw new S3Error('unavailable', `Cannot read ${this.path}: its answer ended early. Check the network.`);
      this.position += next.value.length;
      // The connection is kept for another request only once its body has been seen to end.
      if (this.position >= this.size) await this.body?.chunks.next().catch(() => {});
      return next.value;
    } catch (error) {
      this.dropBody();
      throw error;
    }
  }

  private dropBody(): void {
    this.body?.stream.destroy();
    this.body = undefined;
  }
}
