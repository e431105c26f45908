import { failure, quote, usageError } from '../../base/errors.js';
import { suggest } from '../../base/suggest.js';
import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import { describeLayout } from '../../records/formats/detect.js';
import type { Layout } from '../../records/spec.js';
import type { Partition } from '../../records/stream/partition.js';
import type { BackfillContext } from './context.js';
import { Edge } from './edge.js';
import { TIME_REMEDY } from './event-times.js';
import type { BackfillFiles } from './files.js';
import { earlyEndOf, earlyFilesGap, type Gap, lateTopicGap, retentionGap } from './gaps.js';
import type { Head, TopicProbe } from './topic-probe.js';

/** The topic at one moment. */
export interface TopicStart {
  partitions: TopicPartition[];
  layout: Layout | undefined;
  /** The heads of the partitions that have a leader and no stored position. The consumer checks the other partitions. */
  heads: Head[];
}

export const stopsRun = ({ isSuspected }: Gap, { kafka }: BackfillContext): boolean =>
  !isSuspected && kafka.onGap === 'fail';

export const describeRefusal = ({ cause, remedy }: Gap): string =>
  `${cause}. ${remedy}. To go on despite the gap, set source.kafka.onGap to skip.`;

/** Checks that the topic can take over from the files. */
export class Handover {
  constructor(
    private readonly probe: TopicProbe,
    private readonly context: BackfillContext,
  ) {}

  /** Throws if the topic's oldest records have no time, since those that the files hold would be learned twice. */
  async inspectTopic(stored: Partition[], feed: Layout | undefined, signal: AbortSignal): Promise<TopicStart> {
    const { probe } = this;
    const { time } = this.context.settings;
    const partitions = await probe.partitions(signal);
    const layout = feed ?? (await probe.layout(signal));
    const placed = new Set(stored.map(({ name }) => name));
    const unplaced = partitions.filter(({ name, outage }) => !placed.has(name) && !outage);
    const heads = await probe.heads(unplaced, layout, signal);
    const dated = heads.reduce((sum, { times }) => sum + times.length, 0);
    const undated = heads.reduce((sum, head) => sum + head.undated, 0);
    if (layout && undated > dated && !signal.aborted) {
      const records = `${undated} of the topic’s oldest ${dated + undated} records, read as ${describeLayout(layout)}`;
      throw usageError(
        `source.backfill: ${records}, have no clear time in ${quote(time)}; ${TIME_REMEDY}. ${suggest(time, probe.columns)}`,
      );
    }
    return { partitions, layout, heads };
  }

  /** Returns the gaps between the files, whose times near `until` are in `files`, and the topic. */
  async findGaps(files: Edge, { partitions, layout, heads }: TopicStart, signal: AbortSignal): Promise<Gap[]> {
    const { until } = this.context.settings;
    const isWholeTopic = heads.length === partitions.length;
    const ofTopic = retentionGap(heads, until) ?? (isWholeTopic ? lateTopicGap(heads, files, until) : undefined);
    const end = earlyEndOf(files, until);
    if (end === undefined) return ofTopic ? [ofTopic] : [];
    const missed = layout && (await this.probe.findEvent(partitions, layout, end, signal));
    return [ofTopic, earlyFilesGap(files, heads, missed, until)].filter((gap) => gap !== undefined);
  }

  /** Reads the times of all the files' events, and learns nothing. */
  async scanFiles(files: BackfillFiles, signal: AbortSignal): Promise<Edge> {
    const { eventTimes, settings } = this.context;
    const edge = new Edge(settings.until);
    for await (const piece of files.readAll(signal)) edge.add(await eventTimes.read(piece));
    return edge;
  }

  /** Fails the run at a gap, or else reports the gap once. */
  report(gap: Gap): void {
    const { figures, log } = this.context;
    if (stopsRun(gap, this.context)) throw failure(describeRefusal(gap));
    if (figures.gaps.includes(gap.cause)) return;
    figures.gaps.push(gap.cause);
    log.warn(`${gap.cause}. ${gap.isSuspected ? gap.remedy : 'Learning goes on, as source.kafka.onGap allows'}.`);
  }
}
