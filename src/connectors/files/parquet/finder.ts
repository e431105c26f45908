import type { FileOptions } from '../../../records/stream/file-set.js';
import type { Sample } from '../../../records/stream/source.js';
import type { ParquetFile } from './file.js';
import { isParquetFile, type ParquetLocation } from './signature.js';

/** A sample stops short after this many files, since each may take requests. */
const MAX_SAMPLED_FILES = 100;

/** Finds the Parquet files among those of a source. The code that reads them is loaded when the first is found. */
export class ParquetFinder {
  /** The answer for each path is kept, because it may take a request. */
  private readonly isParquet = new Map<string, boolean>();
  /** The latest sample is kept, because taking one decodes the dictionary and the first page of every column. */
  private latest: { path: string; sample: Sample | 'empty' } | undefined;

  constructor(private readonly options: FileOptions) {}

  /** Returns undefined for a file of another format, and for a pipe, since Parquet is read from its end. */
  async find(file: ParquetLocation): Promise<ParquetFile | undefined> {
    if (file.size === undefined) return undefined;
    if (!this.isParquet.has(file.path)) this.isParquet.set(file.path, await isParquetFile(file));
    if (!this.isParquet.get(file.path)) return undefined;
    return new (await import('./file.js')).ParquetFile(file, this.options);
  }

  /**
   * Returns the first rows of a file, or undefined if it is not Parquet. Warehouses write many small files, so the rows
   * continue into the Parquet files that follow it in the list.
   */
  async sample(file: ParquetLocation, list: ParquetLocation[]): Promise<Sample | 'empty' | undefined> {
    if (!(await this.find(file))) return undefined;
    if (this.latest?.path !== file.path) {
      const next = list.indexOf(file) + 1;
      const files = this.leadingAmong([file, ...list.slice(next, next + MAX_SAMPLED_FILES - 1)]);
      this.latest = { path: file.path, sample: await (await import('./sample.js')).sampleOf(files) };
    }
    return this.latest.sample;
  }

  private async *leadingAmong(files: ParquetLocation[]): AsyncIterable<ParquetFile> {
    for (const file of files) {
      const parquet = await this.find(file);
      if (!parquet) return;
      yield parquet;
    }
  }
}
