import { createHash, randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { isAbsolute, relative, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { InputConfig } from '../config/schema.js';
import { failure, messageOf, quote, usageError } from '../errors.js';
import { declaredRole, foldName } from '../features/columns.js';
import { isSparseFormat, type Layout, type ModelSpec } from '../features/spec.js';
import { type Detection, describeLayout, detect } from '../formats/detect.js';
import { Framer } from '../formats/framing.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../formats/infer.js';
import type { Log } from '../log.js';
import type { Partition } from '../rpc/generated/shard.js';
import { END_OF_PARTITION, offsetOf, position } from '../shards/ranges.js';
import { unlessAborted } from '../waiting.js';
import { type Peeked, peek, readBytes } from './file-bytes.js';
import { copyRecords, type Piece, type Reading, type Sample, type Source } from './source.js';

interface InputFile {
  path: string;
  /** As the user would write it. */
  name: string;
  /** Its partition's name in the first epoch. */
  partition: string;
  /** Undefined for a pipe, which can be read once only. */
  size: number | undefined;
  peeked?: Promise<Peeked>;
  /** How it reads where no model says what to expect. Finding that out is a large part of a short run. */
  unaided?: Detection;
  isConsumed?: boolean;
}

export interface FileOptions {
  input: InputConfig;
  epochs: number;
  /** Set where a schema or the user's module decodes the records. */
  decodedFormat: Layout['format'] | undefined;
  log: Log;
}

async function expand(pattern: string): Promise<string[]> {
  if (pattern === '-') return [pattern];
  const stats = statSync(pattern, { throwIfNoEntry: false });
  if (stats?.isDirectory())
    throw usageError(`${pattern} is a folder. Name its files, as in "${pattern.replace(/\/$/, '')}/*".`);
  if (stats) return [pattern];
  const { glob } = await import('tinyglobby');
  // Only the usual wildcards are special, so that a folder such as "files (copy)" is taken as it is written.
  const found = await glob(pattern.replace(/[()]/g, '\\$&'), { absolute: true, expandDirectories: false });
  if (found.length === 0) throw usageError(`No file matches ${pattern}. Check the path.`);
  return found.sort(new Intl.Collator('en', { numeric: true }).compare);
}

/** Tells a file from another under the same name, without reading all of it. */
async function fingerprint({ path, name, size }: InputFile): Promise<string> {
  if (size === undefined) return 'a pipe';
  const hash = createHash('sha256');
  const file = await open(path, 'r').catch((error) =>
    Promise.reject(usageError(`Cannot open ${name}: ${messageOf(error)}.`, error)),
  );
  try {
    for (const start of [0, Math.floor(size / 2), Math.max(0, size - 65_536)]) {
      const { buffer, bytesRead } = await file.read(Buffer.alloc(65_536), 0, 65_536, start);
      hash.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
  return `${size} bytes with fingerprint ${hash.digest('hex').slice(0, 16)}`;
}

/** Where the head that detection sees ends: after enough whole lines, wherever the chunks ended. */
function endOfHead(head: Buffer): number | undefined {
  let at = 0;
  for (let lines = 0; lines < SAMPLE_RECORDS + 100; lines++) {
    const next = head.indexOf(10, at) + 1;
    if (next === 0 || next > SAMPLE_BYTES) return head.length >= SAMPLE_BYTES ? at || SAMPLE_BYTES : undefined;
    at = next;
  }
  return at;
}

function isLastRowTotals({ bytes, spans: { starts, ends, count } }: Framer): boolean {
  const start = bytes.text(starts[count - 1], Math.min(ends[count - 1], starts[count - 1] + 40));
  return /^[\s",;|]*((grand )?totals?|sum)[\s":]*[,;|\t]/i.test(start);
}

/** Files, globs and standard input, each file with a layout of its own. */
export class FileSource implements Source {
  readonly isFinite = true;
  readonly isLive: boolean;
  expectedRecords: number | undefined;
  private bytesRead = 0;
  private readonly announced = new Set<string>();

  private constructor(
    private readonly files: InputFile[],
    private readonly options: FileOptions,
  ) {
    this.isLive = files.some(({ size }) => size === undefined);
    if (this.isLive && options.epochs > 1)
      throw usageError('A pipe cannot be read more than once. Save it to a file, or use one epoch.');
  }

  static async open(patterns: string[], options: FileOptions): Promise<FileSource> {
    const times = new Map<string, number>();
    const files = (await Promise.all(patterns.map(expand))).flat().map((path): InputFile => {
      const stats = path === '-' ? undefined : statSync(path);
      const nearby = isAbsolute(path) ? relative('', path) : path;
      const name = path === '-' ? 'standard input' : nearby.startsWith('..') ? path : nearby;
      if (!stats?.isFile()) return { path, name, partition: `pipe ${randomUUID()}`, size: undefined };
      const time = (times.get(resolve(path)) ?? 0) + 1;
      times.set(resolve(path), time);
      return { path, name, partition: resolve(path) + (time > 1 ? ` (listing ${time})` : ''), size: stats.size };
    });
    return new FileSource(files, options);
  }

  private openBytes(file: InputFile): Promise<Peeked> {
    const isRegular = file.size !== undefined;
    const { decodedFormat } = this.options;
    const bytes = (): AsyncIterable<Uint8Array> =>
      readBytes(file.path, file.name, isRegular, {
        isBinary: decodedFormat === 'avro' || decodedFormat === 'protobuf',
        limits: this.options.input.limits,
        onRead: (count) => {
          this.bytesRead += count;
        },
      });
    if (isRegular) return peek(bytes(), (head) => endOfHead(head) !== undefined);
    file.peeked ??= peek(bytes(), (head) => endOfHead(head) !== undefined, 2000);
    return file.peeked;
  }

  private detect({ head, isPartial }: Peeked, file: InputFile, spec: ModelSpec | undefined): Detection {
    const { input, decodedFormat: format } = this.options;
    if (format) return { layout: { format }, framing: { kind: format === 'module' ? 'lines' : 'prefixed' }, skip: 0 };
    if (file.unaided && (!spec || isDeepStrictEqual(spec.layout, JSON.parse(JSON.stringify(file.unaided.layout)))))
      return file.unaided;
    const end = isPartial ? head.lastIndexOf(10) + 1 : endOfHead(head);
    // An Avro container file has been turned into JSON by now.
    const detection = detect(head.subarray(0, end), {
      input: input.format === 'avro' ? { ...input, format: 'json' } : input,
      spec,
      place: file.name,
    });
    if (!spec) file.unaided = detection;
    return detection;
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    for (const file of this.files) {
      const peeked = await unlessAborted(this.openBytes(file), signal);
      if (!peeked) return;
      if (file.size !== undefined) await peeked.close();
      const { layout, framing, skip } = this.detect(peeked, file, spec);
      const framer = new Framer(framing, this.options.input.limits.recordBytes);
      const end = framing.kind === 'lines' ? endOfHead(peeked.head) : Math.min(SAMPLE_BYTES, peeked.head.length);
      framer.push(peeked.head.subarray(0, end), peeked.isWhole && (end ?? peeked.head.length) === peeked.head.length);
      const { count } = framer.spans;
      if (count <= skip && peeked.isWhole) continue;
      const records = copyRecords(
        { layout, bytes: framer.bytes.data, spans: framer.spans },
        Math.min(skip, count),
        Math.min(count, skip + SAMPLE_RECORDS),
      );
      yield { read: () => records, isPartial: peeked.isPartial, isLast: true };
      return;
    }
    throw failure(
      `${this.files.length === 1 ? this.files[0].name : 'The data'} has no rows. Check the export that made it.`,
    );
  }

  /** Sets `expectedRecords` from the first ones. Whatever is wrong with them is reported when they are read. */
  async estimate(): Promise<this> {
    if (this.isLive) return this;
    // Text usually packs to about a quarter.
    const bytes = this.files.reduce((sum, { path, size = 0 }) => sum + size * (path.endsWith('.gz') ? 4 : 1), 0);
    try {
      for await (const sample of this.samples(undefined, new AbortController().signal)) {
        const { starts, ends, count } = sample.read();
        this.expectedRecords = count > 0 ? (bytes * count) / (ends[count - 1] - starts[0] + 1) : 0;
      }
    } catch {
      this.expectedRecords = 0;
    }
    return this;
  }

  private async partitionsOf(epoch: number, origin: number): Promise<Partition[]> {
    const partitions: Partition[] = [];
    for (const file of this.files) {
      partitions.push({
        name: file.partition + (epoch > 0 ? ` (epoch ${epoch + 1})` : ''),
        identity: await fingerprint(file),
        origin,
      });
    }
    return partitions;
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    if (typeof to === 'number') throw usageError('Files have no record times. Seek to start or to end.');
    const epochs = Array.from({ length: this.options.epochs }, (_, epoch) =>
      this.partitionsOf(epoch, to === 'end' ? offsetOf(END_OF_PARTITION) : 0),
    );
    return (await Promise.all(epochs)).flat();
  }

  async *read({ spec, resume, signal }: Reading): AsyncIterable<Piece> {
    this.bytesRead = 0;
    for (let epoch = 0; epoch < this.options.epochs; epoch++) {
      const partitions = await this.partitionsOf(epoch, 0);
      const positions = await resume(partitions);
      for (const [index, file] of this.files.entries()) {
        if (signal.aborted) return;
        if (positions[index] < END_OF_PARTITION)
          yield* this.readFile(file, partitions[index].name, epoch, spec, signal);
        else {
          this.bytesRead += file.size ?? 0;
          if (epoch === 0) this.announce('info', `${file.name} has been learned already, and is skipped`);
        }
      }
    }
  }

  /** Every record once, with no shards to ask. */
  async *readAll(signal: AbortSignal, spec?: ModelSpec): AsyncIterable<Piece> {
    for (const file of this.files) yield* this.readFile(file, file.partition, 0, spec, signal);
  }

  /** Always from the start, since the header and the line numbers are there; the batcher drops what the shards hold. */
  private async *readFile(
    file: InputFile,
    partition: string,
    epoch: number,
    spec: ModelSpec | undefined,
    signal: AbortSignal,
  ): AsyncIterable<Piece> {
    if (file.isConsumed)
      throw failure(
        `A shard was lost, and ${file.name} cannot be read again. Save it to a file to train with recovery.`,
      );
    file.isConsumed = file.size === undefined;
    const peeked = await unlessAborted(this.openBytes(file), signal);
    if (!peeked) return;
    const chunks = peeked.chunks[Symbol.asyncIterator]();
    try {
      let { layout, framing, skip, titles = 0 } = this.detect(peeked, file, spec);
      if (titles > 0) this.announce('warn', `${file.name}: the first ${titles} rows read as a title, and are skipped`);
      if (spec && peeked.head.length > 0) this.compare(layout, spec, file.name, skip - titles);
      const framer = new Framer(framing, (spec ?? this.options.input).limits.recordBytes);
      let endsWithTotals = false;
      for (let start = 0n; start < END_OF_PARTITION; ) {
        const next = await unlessAborted(chunks.next(), signal);
        if (!next) return;
        framer.push(next.value ?? new Uint8Array(0), next.done === true);
        if (next.done && framer.isUnfinished)
          throw failure(
            `${file.name} ends inside ${framing.kind === 'json' ? 'its JSON array' : 'a record'}, so it is cut off or damaged. Copy it again.`,
          );
        skip -= framer.spans.dropFirst(skip);
        if (layout.columns && framer.spans.count > 0) endsWithTotals = isLastRowTotals(framer);
        if (next.done && endsWithTotals)
          this.announce('warn', `The last row of ${file.name} looks like totals. If it is no example, remove it`);
        const end = next.done ? END_OF_PARTITION : position(framer.offset);
        if (end > start)
          yield {
            partition,
            provenance: { file: file.name },
            epoch,
            layout,
            bytes: framer.bytes.data,
            spans: framer.spans,
            start,
            end,
          };
        start = end;
      }
    } finally {
      // A pipe may be waiting for input that never comes, and closing it would wait too.
      if (file.size !== undefined) await peeked.close();
    }
  }

  private announce(level: keyof Log, message: string, identity = message): void {
    if (this.announced.has(identity) || this.announced.size >= 100) return;
    this.announced.add(identity);
    this.options.log[level](message);
  }

  /** Says how a file is read, and where that differs from what the model knows. */
  private compare(layout: Layout, spec: ModelSpec, name: string, skip: number): void {
    const shown = this.options.input.registry ? { ...layout, registered: [] } : layout;
    const how = describeLayout(shown) + (layout.columns ? (skip > 0 ? `, header in row ${skip}` : ', no header') : '');
    this.announce('info', `Reading ${name} as ${how}`, how);
    const mismatch = (problem: string): Error =>
      usageError(`${name} does not fit the model: ${problem}. Check the file, or set --format.`);
    if (isSparseFormat(layout.format) !== isSparseFormat(spec.layout.format)) {
      const problem = `it reads as ${layout.format}, and the model was learned from ${spec.layout.format}`;
      if (this.options.input.format === 'auto') throw mismatch(problem);
    }
    if (!layout.columns || isSparseFormat(spec.layout.format)) return;
    const present = new Set(layout.columns.map(foldName));
    const features = spec.columns.filter(
      ({ name: column, kind }) =>
        !['label', 'weight', 'id', 'ignored', undefined].includes(declaredRole(spec.declared, column) ?? kind),
    );
    const absent = features.filter((column) => !present.has(foldName(column.name))).map((column) => quote(column.name));
    if (absent.length > 0 && absent.length === features.length)
      throw mismatch(`it has none of the columns ${absent.slice(0, 10).join(', ')}`);
    if (absent.length > 0)
      this.announce(
        'warn',
        `${name} lacks the column ${absent.slice(0, 10).join(', ')}, which counts as missing in each row`,
        absent.join(),
      );
  }

  progress(): number | undefined {
    if (this.isLive) return undefined;
    return Math.min(
      1,
      this.bytesRead / (this.options.epochs * this.files.reduce((sum, { size = 0 }) => sum + size, 0) || 1),
    );
  }

  async close(): Promise<void> {}
}
