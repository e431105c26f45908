import { type FileHandle, open } from 'node:fs/promises';
import { failure, messageOf, usageError } from '../../base/errors.js';
import { Notifier } from '../../base/waiting.js';

/** Writes each batch's text in sequence order, although batches finish in any order. */
export class OrderedOutput {
  private next = 0;
  private readonly turns = new Notifier();

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
  ) {}

  static async open(path: string): Promise<OrderedOutput> {
    try {
      return new OrderedOutput(path, await open(path, 'w'));
    } catch (error) {
      throw usageError(`Cannot write ${path}: ${messageOf(error)}. Check its folder.`, error);
    }
  }

  get isEmpty(): boolean {
    return this.next === 0;
  }

  /**
   * Resolves once the text is written. The batch keeps its credit until then, which bounds the text that waits here.
   */
  async write(text: string, sequence: number): Promise<void> {
    while (this.next !== sequence) await this.turns.changed();
    try {
      if (text) await this.file.writeFile(text);
    } catch (error) {
      throw failure(`Cannot write ${this.path}: ${messageOf(error)}. Check the free space.`, error);
    } finally {
      this.next++;
      this.turns.notify();
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
