import { open } from 'node:fs/promises';

/** A file that is open for reads at any position. */
export interface ReadableFile {
  size: number;
  /** Returns fewer bytes than `length` only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  close(): Promise<void>;
}

export async function openForReading(path: string): Promise<ReadableFile> {
  const handle = await open(path);
  const { size } = await handle.stat();

  async function read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafeSlow(Math.max(0, Math.min(length, size - position)));
    let filled = 0;
    while (filled < bytes.length) {
      const { bytesRead } = await handle.read(bytes, filled, bytes.length - filled, position + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  }

  return { size, read, close: () => handle.close() };
}
