import { FreshetError, interruption } from '../../base/errors.js';
import { sleep } from '../../base/waiting.js';
import { toPartition } from '../../kafka/consumer/brokers.js';
import { describeOutages } from '../../kafka/consumer/topic-watch.js';
import type { Partition } from '../../records/stream/partition.js';
import { END_OF_PARTITION, type Position, position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import type { BackfillContext } from './context.js';
import { Edge } from './edge.js';
import type { BackfillFiles } from './files.js';
import type { Gap } from './gaps.js';
import type { Handover } from './handover.js';
import { finishingPiece, MARKER_END, markerOf } from './marker.js';
import type { TimeFilter } from './time-filter.js';

const POLL_EVERY_MS = 100;
const LOG_EVERY_MS = 10_000;

/** The refusal of a changed file recommends a seek, which does not move a backfill's files. */
function withOwnRemedy(error: unknown): unknown {
  if (!(error instanceof FreshetError)) return error;
  const remedy = 'Put the earlier file back, or start from an empty state.';
  return new FreshetError(error.code, error.message.replace(/To keep the weights and read all.*/, remedy), error);
}

/** One attempt at learning the files. It ends once every shard has applied the marker, or the signal aborts. */
export class FilesPhase {
  private readonly edge: Edge;
  /** The partitions of the files as they are listed now. */
  private readonly listed = new Map<string, Partition>();
  /** Whether some rows were learned earlier, so that `edge` may not have seen their times. */
  private isResumed = false;

  constructor(
    private readonly files: BackfillFiles,
    private readonly reading: ReadOptions,
    private readonly context: BackfillContext & { filter: TimeFilter; handover: Handover },
  ) {
    this.edge = new Edge(context.settings.until);
  }

  async *pieces(): AsyncIterable<Piece> {
    const { signal, spec } = this.reading;
    try {
      yield* this.readFiles();
    } catch (error) {
      throw withOwnRemedy(error);
    }
    // Workers push out of order, so a checkpoint could otherwise hold the marker without the files' last rows.
    await this.awaitPositions([...this.listed.values()], END_OF_PARTITION);
    if (!signal.aborted) await this.prepareTopic();
    if (signal.aborted) return;
    yield finishingPiece(spec.layout);
    await this.awaitPositions([markerOf(this.context.settings)], position(MARKER_END));
  }

  private async *readFiles(): AsyncIterable<Piece> {
    const { files, reading } = this;
    const { eventTimes, filter, figures, log } = this.context;
    const resume: ReadOptions['resume'] = async (partitions) => {
      const positions = await reading.resume(partitions);
      for (const [index, partition] of partitions.entries()) {
        this.isResumed ||= !this.listed.has(partition.name) && positions[index] > position(partition.origin);
        this.listed.set(partition.name, partition);
      }
      return positions;
    };
    let loggedAt = performance.now();
    for await (const piece of files.read(filter.following({ ...reading, resume }))) {
      const times = await eventTimes.read(piece);
      this.edge.add(times);
      yield await filter.ofFiles(piece, times, reading);
      figures.progress = files.set.progress();
      if (performance.now() - loggedAt < LOG_EVERY_MS) continue;
      loggedAt = performance.now();
      log.info('The backfill is reading its files', { percent: Math.floor(100 * (figures.progress ?? 0)) });
    }
  }

  private async awaitPositions(partitions: Partition[], end: Position): Promise<void> {
    const { resume, signal } = this.reading;
    let pending = partitions;
    while (pending.length > 0 && !signal.aborted) {
      const positions = await resume(pending);
      pending = pending.filter((_, index) => positions[index] < end);
      if (pending.length > 0) await sleep(POLL_EVERY_MS, signal);
    }
  }

  /** Looks for gaps, and then stores where the topic starts, so that its consumer notices any later loss to retention. */
  private async prepareTopic(): Promise<void> {
    const { resume, signal, spec } = this.reading;
    const { handover, log } = this.context;
    const stored = (await this.reading.stored?.()) ?? [];
    const topic = await handover.inspectTopic(stored, spec.feed, signal);
    const unavailable = topic.partitions.filter(({ outage }) => outage);
    if (unavailable.length > 0) throw interruption(`the backfill cannot hand over to ${describeOutages(unavailable)}`);
    let gaps = await handover.findGaps(this.edge, topic, signal);
    if (gaps.length > 0 && this.isResumed) {
      log.info('Reading the times of the files that were learned earlier, to look for a gap');
      gaps = await handover.findGaps(await handover.scanFiles(this.files, signal), topic, signal);
    }
    gaps.push(...(await this.missingFiles(stored)));
    if (signal.aborted) return;
    for (const gap of gaps) handover.report(gap);
    await resume(topic.partitions.map((partition) => toPartition(partition, partition.low)));
  }

  private async missingFiles(stored: Partition[]): Promise<Gap[]> {
    const unlisted = stored.filter(({ name, content }) => content && !this.listed.has(name));
    const positions = await this.reading.resume(unlisted);
    const missing = unlisted.filter((_, index) => positions[index] < END_OF_PARTITION);
    if (missing.length === 0) return [];
    const others = missing.length > 1 ? `. The same goes for ${missing.length - 1} more of the files` : '';
    const cause = `${missing[0].name} has left source.backfill.files before it was learned to its end, which leaves a gap${others}`;
    return [{ cause, remedy: 'Put back what is missing' }];
  }
}
