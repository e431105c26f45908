import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf, usageError } from '../../../base/errors.js';
import type { LogDestination, LogEntry } from './writer.js';

const LINE_END = Buffer.from('\n');

/** Appends entries as JSON Lines. Each write opens the file anew, so it can be rotated by renaming it. */
export class LogFile implements LogDestination {
  private constructor(readonly name: string) {}

  /** Creates the file if it is missing, so that a wrong path is refused at the start. */
  static async open(path: string): Promise<LogFile> {
    const file = new LogFile(path);
    try {
      await mkdir(dirname(path), { recursive: true });
      await file.write([]);
    } catch (error) {
      throw usageError(`serving.log.file: cannot write to ${path}: ${messageOf(error)}. Correct the path.`, error);
    }
    return file;
  }

  async write(entries: LogEntry[]): Promise<number> {
    const file = await open(this.name, 'a+');
    try {
      const lines = entries.flatMap(({ text }) => [text, LINE_END]);
      const { size } = await file.stat();
      // A crash or a full disk may have left half a line, which must not spoil the next entry.
      const last = size > 0 ? (await file.read(Buffer.alloc(1), 0, 1, size - 1)).buffer : LINE_END;
      const text = Buffer.concat(last.equals(LINE_END) ? lines : [LINE_END, ...lines]);
      // `appendFile` would write in parts, and another process's entries could land between them.
      const { bytesWritten } = await file.write(text);
      if (bytesWritten < text.length) throw new Error(`only ${bytesWritten} of ${text.length} bytes were written`);
    } finally {
      await file.close();
    }
    return 0;
  }

  async close(): Promise<void> {}
}
