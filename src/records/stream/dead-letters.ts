import { isUtf8 } from 'node:buffer';
import { type FileHandle, mkdir, open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import { failure, messageOf } from '../../base/errors.js';
import type { BadRecord } from './source.js';

/** A destination that keeps rejected records in full. */
export interface DeadLetters {
  /** Resolves once the records are durable. */
  write(records: BadRecord[]): Promise<void>;
  close(): Promise<void>;
}

function toLine({ at, reason, message, bytes }: BadRecord): string {
  const record = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const content = isUtf8(record) ? { record: record.toString() } : { recordBase64: record.toString('base64') };
  return `${JSON.stringify({ time: new Date().toISOString(), reason, message, ...at, ...content })}\n`;
}

/** Appends dead letters as JSON Lines, and syncs each write. At its size limit, the file replaces FILE.1. */
export class DeadLetterFile implements DeadLetters {
  private file: FileHandle | undefined;
  private size = 0;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly path: string,
    private readonly maxBytes: number,
  ) {}

  write(records: BadRecord[]): Promise<void> {
    const written = this.queue.then(() => this.append(records.map(toLine).join('')));
    this.queue = written.catch(() => {});
    return written;
  }

  private async append(text: string): Promise<void> {
    try {
      if (this.file && this.size >= this.maxBytes) {
        await this.file.close();
        this.file = undefined;
        await rename(this.path, `${this.path}.1`);
      }
      if (!this.file) {
        await mkdir(dirname(this.path), { recursive: true });
        this.file = await open(this.path, 'a');
        this.size = (await this.file.stat()).size;
      }
      await this.file.writeFile(text);
      await this.file.sync();
      this.size += Buffer.byteLength(text);
    } catch (error) {
      throw failure(
        `Cannot write dead letters to ${this.path}: ${messageOf(error)}. Check the folder and its free space.`,
        error,
      );
    }
  }

  async close(): Promise<void> {
    await this.queue;
    await this.file?.close();
  }
}
