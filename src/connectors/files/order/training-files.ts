import { tmpdir } from 'node:os';
import { usageError } from '../../../base/errors.js';
import { SILENT_LOG } from '../../../base/log.js';
import { isSolverType } from '../../../learning/model-type.js';
import { type LoadedDecoders, loadDecoders } from '../../../records/decoders.js';
import type { Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { FileOptions } from '../../../records/stream/file-set.js';
import { END_OF_PARTITION, offsetOf } from '../../../records/stream/ranges.js';
import type { Piece, ReadOptions, RecordLocation, Sample } from '../../../records/stream/source.js';
import type { SourceContext } from '../../../training/interfaces/connector.js';
import { isShuffled } from '../../../training/settings/schedule.js';
import { anonymousPart } from '../file-list.js';
import type { InputFile, InputPart } from '../file-reader.js';
import { FileSource, type PartOptions } from '../source.js';
import { OrderCheck } from './order-check.js';
import { randomRows } from './random-rows.js';
import { describeSorted, obstacleToShuffling, refusalOfSorted, whyOrderIsKept } from './refusals.js';
import { ShuffledRows } from './shuffled-rows.js';
import { isComplete, newParts, partitionOf, type Shuffle, startShuffle, storedShuffles } from './shuffles.js';

/** Data within these limits is checked whole beforehand. More is read ahead only until its labels prove to be mixed. */
const READ_AHEAD_BYTES = 4 << 20;
const READ_AHEAD_FILES = 16;

type Verdict = 'sorted' | 'mixed' | 'mixed so far';

const sizeOf = (parts: InputPart[]): number => parts.reduce((sum, { file }) => sum + (file.size ?? 0), 0);

/**
 * The files that a model learns from. An online model that meets one class after the other ends up predicting the last,
 * while its progressive figures look excellent. Files that are sorted by their label are therefore shuffled.
 */
export class TrainingFiles extends FileSource {
  private decoders: LoadedDecoders | undefined;
  private lastLook: { parts: string; verdict: Verdict } | undefined;
  private sample: Records | undefined;
  private shuffles = new Map<InputPart, Shuffle>();
  /** By the name of their shuffle. They outlast an interruption. */
  private readonly loaded = new Map<string, ShuffledRows>();

  constructor(
    files: InputFile[],
    options: FileOptions,
    private readonly context: SourceContext,
  ) {
    super(files, options);
    const obstacle = context.config.training.shuffle && obstacleToShuffling(context, this.isLive);
    if (obstacle) throw usageError(obstacle);
  }

  /** If the files are sorted, their first rows do not represent them, and later samples are drawn from all rows. */
  async resample(spec: ModelSpec, signal: AbortSignal): Promise<boolean> {
    const parts = this.files.map(anonymousPart);
    if (this.sample || (await this.lookAhead(parts, spec, signal)) !== 'sorted') return false;
    this.sample = await randomRows(this.readParts(parts, undefined, signal), this.context.config.seed);
    return !signal.aborted;
  }

  override async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    const { sample } = this;
    if (sample) yield { read: () => ({ ...sample }), isPartial: false, isLast: true };
    else yield* super.samples(spec, signal);
  }

  override async *readPlan(reading: ReadOptions): AsyncIterable<Piece> {
    const { spec, signal } = reading;
    if (this.ignoresOrder || !spec) return yield* super.readPlan(reading);
    const parts = this.parts as InputPart[];
    const stored = (await reading.stored?.()) ?? [];
    const added = await newParts(parts, stored, reading.resume);
    const verdict = await this.lookAhead(added, spec, signal);
    if (signal.aborted) return;
    const shuffles = storedShuffles(parts);
    if (verdict === 'sorted') shuffles.push(startShuffle(added, this.context.config.seed, stored));
    this.shuffles = new Map(shuffles.flatMap((shuffle) => shuffle.parts.map((part) => [part, shuffle])));
    const isChecked = verdict !== 'mixed so far' && added.length === parts.length;
    yield* isChecked ? super.readPlan(reading) : this.refusingSorted(super.readPlan(reading), spec, signal);
  }

  /** Passes the pieces on. After the first epoch, it throws if the rows that were not shuffled proved to be sorted. */
  async *refusingSorted(pieces: AsyncIterable<Piece>, spec: ModelSpec, signal: AbortSignal): AsyncIterable<Piece> {
    if (this.ignoresOrder || this.context.config.training.shuffle === false) return yield* pieces;
    let check: OrderCheck | undefined = await this.newCheck(spec, signal);
    const conclude = (): void => {
      if (check?.isSorted && !signal.aborted) throw refusalOfSorted(this.files, this.context);
      check = undefined;
    };
    for await (const piece of pieces) {
      if (piece.epoch > 0) conclude();
      else if (!this.loaded.has(piece.partition)) await check?.add(piece);
      yield piece;
    }
    conclude();
  }

  shuffledRows(partition: string): number | undefined {
    return this.loaded.get(partition)?.count;
  }

  async trace(at: RecordLocation): Promise<RecordLocation> {
    const rows = 'file' in at ? this.loaded.get(at.file) : undefined;
    return rows ? rows.locationOf(at.line as number) : at;
  }

  override async close(): Promise<void> {
    this.decoders?.stop();
    await Promise.all([super.close(), ...[...this.loaded.values()].map((rows) => rows.close())]);
  }

  /** A shuffle is read in the place of its first file. */
  protected override async *readPart(
    part: InputPart,
    options: PartOptions,
    reading: ReadOptions,
  ): AsyncIterable<Piece> {
    const shuffle = this.shuffles.get(part);
    if (!shuffle) return yield* super.readPart(part, options, reading);
    if (part !== shuffle.parts[0]) return;
    const { epoch, signal, onRead } = options;
    const partition = partitionOf(shuffle, epoch);
    const [resumeAt] = await reading.resume([partition]);
    if (resumeAt >= END_OF_PARTITION) {
      for (const learned of shuffle.parts) this.skipLearned(learned, epoch);
      return;
    }
    const rows = this.loaded.get(shuffle.name) ?? (await this.load(shuffle, reading));
    if (signal.aborted) return;
    const bytesPerRow = sizeOf(shuffle.parts) / (rows.count || 1);
    onRead?.(offsetOf(resumeAt) * bytesPerRow);
    for await (const piece of rows.read(epoch, offsetOf(resumeAt))) {
      if (signal.aborted) return;
      onRead?.(piece.spans.count * bytesPerRow);
      yield { ...piece, partition: partition.name, provenance: { file: shuffle.name }, epoch };
    }
  }

  /** A solver sees all rows before it fits any, and some partitions shuffle them anyway. */
  private get ignoresOrder(): boolean {
    const { model, training } = this.context.config;
    return isSolverType(model.type) || isShuffled(training.partition);
  }

  private async lookAhead(parts: InputPart[], spec: ModelSpec, signal: AbortSignal): Promise<Verdict> {
    const { shuffle } = this.context.config.training;
    if (parts.length === 0 || shuffle === false) return 'mixed';
    if (shuffle) return 'sorted';
    if (this.isLive) return 'mixed so far';
    const key = JSON.stringify(parts.map(({ file, partition, end }) => [file.key, partition.origin, end]));
    if (this.lastLook?.parts === key) return this.lastLook.verdict;
    const verdict = await this.check(parts, spec, signal);
    if (signal.aborted) return 'mixed so far';
    this.lastLook = { parts: key, verdict };
    if (verdict !== 'sorted' || this.ignoresOrder) return verdict;
    const files = parts.map(({ file }) => file);
    if (whyOrderIsKept(this.context)) throw refusalOfSorted(files, this.context);
    this.options.log.info(
      `${describeSorted(files)}, so the rows are shuffled. To keep their order, set training.shuffle to false.`,
    );
    return verdict;
  }

  private async check(parts: InputPart[], spec: ModelSpec, signal: AbortSignal): Promise<Verdict> {
    const check = await this.newCheck(spec, signal);
    const isLong = parts.length > READ_AHEAD_FILES || sizeOf(parts) > READ_AHEAD_BYTES;
    let bytes = 0;
    for await (const piece of this.readParts(parts, spec, signal)) {
      await check.add(piece);
      // A compressed file may be short and yet hold much.
      bytes += piece.bytes.length;
      if (check.isMixed && (isLong || bytes > READ_AHEAD_BYTES)) return 'mixed so far';
    }
    return check.isSorted ? 'sorted' : 'mixed';
  }

  private async newCheck(spec: ModelSpec, signal: AbortSignal): Promise<OrderCheck> {
    this.decoders ??= await loadDecoders(this.options.input, SILENT_LOG);
    // The check may be waiting for a schema when the reading ends.
    signal.addEventListener('abort', this.decoders.cancel);
    return new OrderCheck(spec, this.decoders);
  }

  private async load(shuffle: Shuffle, { spec, signal }: ReadOptions): Promise<ShuffledRows> {
    const problem = isComplete(shuffle)
      ? whyOrderIsKept(this.context)
      : 'the files that it was shuffled with are not all listed, in the same order';
    if (problem)
      throw usageError(
        `${shuffle.parts[0].file.name} has been learned in part, in a shuffled order, and ${problem}. Finish it with the earlier files and settings, or run "freshet seek PIPELINE --to start".`,
      );
    const rows = new ShuffledRows(tmpdir(), shuffle.seed);
    try {
      for await (const piece of this.readParts(shuffle.parts, spec, signal)) await rows.add(piece);
      if (!signal.aborted) this.loaded.set(shuffle.name, rows);
      return rows;
    } finally {
      if (!this.loaded.has(shuffle.name)) await rows.close();
    }
  }

  private async *readParts(parts: InputPart[], spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Piece> {
    for (const part of parts) yield* this.reader.read(part, { epoch: 0, spec, signal });
  }
}
