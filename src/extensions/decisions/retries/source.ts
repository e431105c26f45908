import { Spans } from '../../../records/formats/framing.js';
import type { FileSet } from '../../../records/stream/file-set.js';
import { overriding } from '../../../records/stream/overriding.js';
import type { Partition } from '../../../records/stream/partition.js';
import { offsetOf, type Position } from '../../../records/stream/ranges.js';
import type { Piece, ReadOptions, Source } from '../../../records/stream/source.js';
import type { SourceContext } from '../../../training/interfaces/connector.js';
import { RepeatFinder } from './repeat-finder.js';

/** How far apart a decision and its retry may be: in offsets of one partition, and in entries of files. */
const WINDOW = { topic: 50_000, files: 1_000_000 };

/**
 * Drops the entries of a decision log that repeat an id, until the next interruption. A server logs an id only once,
 * but a retry may reach another server or a restarted one, and a write to Kafka may itself be repeated.
 */
class RetryFilter {
  private readonly partitions = new Map<string, RepeatFinder>();
  /** A retry may be in another server's file, so the files of an epoch are one sequence. */
  private files = { epoch: 0, entries: 0, finder: new RepeatFinder(WINDOW.files) };

  constructor(
    private readonly context: SourceContext,
    private readonly reading: ReadOptions,
  ) {}

  async *pieces(read: (reading: ReadOptions) => AsyncIterable<Piece>): AsyncIterable<Piece> {
    const resume: ReadOptions['resume'] = async (partitions, compare) => {
      const positions = await this.reading.resume(partitions, compare);
      // Only a topic's partitions come with a way to compare their logs.
      if (compare && this.reading.spec.feed?.isDecisionLog) await this.recall(partitions, positions);
      return positions;
    };
    for await (const piece of read({ ...this.reading, resume }))
      yield piece.layout.isDecisionLog ? this.withoutRepeats(piece) : piece;
  }

  /** A decision may have been learned before a restart, and its retry be read after it. */
  private async recall(partitions: Partition[], positions: Position[]): Promise<void> {
    const ends = new Map(partitions.map(({ name }, index) => [name, offsetOf(positions[index])]));
    for (const name of ends.keys()) this.partitions.delete(name);
    if ([...ends.values()].every((end) => end === 0)) return;
    const { lookBack } = await import('./look-back.js');
    const visit = (partition: string, record: Buffer, offset: number): void => {
      this.finderOf(partition).isRepeat(record, offset);
    };
    await lookBack({ ends, offsets: WINDOW.topic, visit }, this.context, this.reading.signal);
  }

  private finderOf(partition: string): RepeatFinder {
    const finder = this.partitions.get(partition) ?? new RepeatFinder(WINDOW.topic);
    this.partitions.set(partition, finder);
    return finder;
  }

  private withoutRepeats(piece: Piece): Piece {
    const { bytes, spans, epoch, partition, provenance } = piece;
    if (epoch !== this.files.epoch) this.files = { epoch, entries: 0, finder: new RepeatFinder(WINDOW.files) };
    const data = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const kept = new Spans(spans.count);
    for (let record = 0; record < spans.count; record++) {
      const text = data.subarray(spans.starts[record], spans.ends[record]);
      const isRepeat =
        'topic' in provenance
          ? this.finderOf(partition).isRepeat(text, spans.offsets[record])
          : this.files.finder.isRepeat(text, this.files.entries++);
      if (!isRepeat) kept.add(spans.starts[record], spans.ends[record], spans.offsets[record], spans.places[record]);
    }
    if (kept.count === spans.count) return piece;
    this.reading.countFiltered?.(spans.count - kept.count);
    return { ...piece, spans: kept };
  }
}

/** Returns the source without the retries in any decision log that it reads. Other records pass unread. */
export function withoutRetries(source: Source, context: SourceContext): Source {
  const filtered = (read: Source['read']) => (reading: ReadOptions) => new RetryFilter(context, reading).pieces(read);
  const read = filtered((reading) => source.read(reading));
  if (!('readPlan' in source)) return overriding(source, { read });
  return overriding(source, { read, readPlan: filtered((reading) => (source as FileSet).readPlan(reading)) });
}
