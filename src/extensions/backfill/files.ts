import { FreshetError, quote, usageError } from '../../base/errors.js';
import { suggest } from '../../base/suggest.js';
import { describeLayout } from '../../records/formats/detect.js';
import { asRows } from '../../records/key-time/reader.js';
import type { Records } from '../../records/parser.js';
import type { Layout } from '../../records/spec.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import type { Piece, ReadOptions, Sample } from '../../records/stream/source.js';
import { openFiles } from '../../training/interfaces/connector.js';
import type { BackfillContext } from './context.js';
import { TIME_REMEDY } from './event-times.js';

/** Values of `input.format` that are usual for a topic, and so say nothing about the files. */
const TOPIC_FORMATS = ['auto', 'json', 'csv', 'avro', 'protobuf'];

/** The settings describe the topic. The files may be in a format of their own, or be a dump of the topic. */
function waysToRead({ config, input, decoders, isDryRun, log }: BackfillContext): FileOptions[] {
  // A command that shows the records needs all their columns.
  const settings = isDryRun ? undefined : config;
  const likeTopic: FileOptions = { input, decodedFormat: decoders.format, epochs: 1, settings, log };
  const ofTopic = { columns: undefined, delimiter: undefined, schema: undefined, registry: undefined };
  const detected: FileOptions = {
    ...likeTopic,
    input: { ...input, ...ofTopic, format: 'auto' },
    decodedFormat: undefined,
  };
  // A module may turn JSON into other JSON, so records that it can decode must go through it.
  const isDumpLikely = decoders.format === 'module' || !TOPIC_FORMATS.includes(input.format);
  return isDumpLikely ? [likeTopic, detected] : [detected, likeTopic];
}

/** The files of a backfill, read in whichever way gives their events a time. */
export class BackfillFiles {
  /** The first records, and the columns that they have beside the time. */
  sample: Sample | undefined;
  columns: string[] = [];
  private readonly layouts = new WeakMap<Layout, Layout>();

  private constructor(
    readonly set: FileSet,
    private readonly bypassesDecoder: boolean,
  ) {}

  static async open(context: BackfillContext, signal: AbortSignal): Promise<BackfillFiles | undefined> {
    let firstError: unknown;
    for (const options of waysToRead(context)) {
      const set = await openFiles(context.settings.files, options).catch(rethrowAsNeeded);
      if (set.isLive) throw usageError('source.backfill.files: a pipe cannot be resumed. Save it to a file.');
      const files = new BackfillFiles(set, context.decoders.format !== options.decodedFormat);
      try {
        await files.probe(context, signal);
        return signal.aborted ? undefined : files;
      } catch (error) {
        await set.close();
        if (!(error instanceof FreshetError)) throw error;
        firstError ??= error;
      }
    }
    throw firstError;
  }

  read(reading: ReadOptions): AsyncIterable<Piece> {
    return this.allMarked(this.set.read(reading));
  }

  /** Reads every record, whatever has been learned. */
  readAll(signal: AbortSignal): AsyncIterable<Piece> {
    return this.allMarked(this.set.readAll(signal));
  }

  /** Like `readAll`, with one iterable for each file. */
  *readEach(signal: AbortSignal): Iterable<AsyncIterable<Piece>> {
    for (const pieces of this.set.readEach(signal)) yield this.allMarked(pieces);
  }

  private async *allMarked(pieces: AsyncIterable<Piece>): AsyncIterable<Piece> {
    for await (const piece of pieces) yield this.marked(piece);
  }

  /** Throws unless some of the first records have a time. */
  private async probe({ eventTimes, settings }: BackfillContext, signal: AbortSignal): Promise<void> {
    for await (const sample of this.set.samples(undefined, signal)) {
      const records = this.marked(sample.read());
      const times = await eventTimes.read(asRows(records));
      this.sample = { ...sample, read: () => ({ ...records }) };
      this.columns = eventTimes.otherColumns();
      const isAllDropped = times.every((_, row) => eventTimes.isDropped(row));
      if (isAllDropped || times.some(Number.isFinite)) return;
      const problem = `none of the files’ first ${records.count} records, read as ${describeLayout(records.layout)}, has a clear time in ${quote(settings.time)}`;
      throw usageError(`source.backfill: ${problem}; ${TIME_REMEDY}. ${suggest(settings.time, this.columns)}`);
    }
  }

  /** A batch ends where the layout becomes another object, so each layout is copied only once. */
  private marked<Rows extends Piece | Records>(rows: Rows): Rows {
    if (!this.bypassesDecoder) return rows;
    const layout = this.layouts.get(rows.layout) ?? { ...rows.layout, isDecoded: true };
    this.layouts.set(rows.layout, layout);
    return { ...rows, layout };
  }
}

function rethrowAsNeeded(error: unknown): never {
  if (!(error instanceof FreshetError)) throw error;
  const need =
    'The files are needed until the state holds the finished backfill, and again if that state is lost or rolled back. To go on without them, remove source.backfill.';
  throw new FreshetError(error.code, `source.backfill.files: ${error.message} ${need}`, error);
}
