import { interruption } from '../../base/errors.js';
import { linkedAbort } from '../../base/waiting.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { ReadOptions } from '../../records/stream/source.js';
import { claim, refresh } from './claim.js';
import type { CommitStore } from './commit-store.js';
import type { TopicJoinContext } from './context.js';
import { noCounts } from './figures.js';
import type { JoinCommit } from './generated/commits.js';
import { NEVER } from './matcher.js';
import { MIN_MISSING_POSITIVES } from './mismatch.js';
import { OutcomeFeed } from './outcome-feed.js';
import type { OutcomeStart } from './outcome-reader.js';
import type { Outcome } from './outcome-table.js';
import type { OutcomeNeed } from './partition-join.js';
import { formatTime } from './report.js';

/** It has no records. Its commits fix how much of the outcome topic the backfill's labels depend on. */
const COMMITS: Partition = { name: 'outcomes in backfill', identity: 'the outcomes of a backfill', origin: 0 };

/** The outcomes dated from `from` up to `to`, which is not included. `index` is the period's place among the commits. */
export interface Period {
  index: number;
  from: number;
  to: number;
}

export type PeriodReading = { store: CommitStore } & Pick<ReadOptions, 'resume' | 'stored' | 'signal'>;

/** Follows the times at which a topic's outcomes begin. */
class TopicStart {
  /** Retention has removed outcomes up to this time. */
  removedUntil = NEVER;
  private first = Infinity;
  private last = NEVER;
  private count = 0;

  note(time: number): void {
    this.first = Math.min(this.first, time);
    this.last = Math.max(this.last, time);
    this.count++;
  }

  /** A topic that was created later has removed nothing, but a silence this long before its first outcome is no chance. */
  missingUntil(wait: number): number {
    if (this.count < 2) return this.removedUntil;
    const meanInterval = (this.last - this.first) / (this.count - 1);
    return Math.max(this.removedUntil, this.first - MIN_MISSING_POSITIVES * meanInterval - wait);
  }
}

/**
 * Passes a period's outcomes on the topic to `add`, and waits until the period is over. The offsets that it has read
 * are committed, so a replay gets the same outcomes. Returns the time up to which the topic lacks outcomes.
 */
export async function readPeriod(
  { index, from, to }: Period,
  add: (outcome: Outcome) => void,
  context: TopicJoinContext,
  reading: PeriodReading,
): Promise<number> {
  const { store, signal } = reading;
  const { topics, outcomeLayout, settings, log } = context;
  const claimed = await claim([COMMITS], undefined, context, reading);
  const stored = (await store.list(COMMITS.name)).find(({ start }) => start === index);
  const partitions = await refresh(claimed, context, signal);
  const topicStart = new TopicStart();
  const onDated = (time: number): void => {
    topicStart.removedUntil = Math.max(topicStart.removedUntil, time - 1);
  };
  const starts = partitions.map(
    ({ low }): OutcomeStart => ({ offset: low, newFrom: 0, gaps: low > 0 ? [{ end: low, onDated }] : [] }),
  );
  // The join of the topics reads these records again, and counts or rejects them then.
  const feed = new OutcomeFeed(partitions, starts, {
    ...context,
    counts: noCounts(),
    isCountedHere: () => false,
    reject: async () => {},
    add(outcome) {
      if (stored && !(outcome.offset < stored.outcomeEnds[outcome.partition])) return;
      topicStart.note(outcome.time);
      if (outcome.time >= from && outcome.time < to) add(outcome);
    },
  });
  const closesAt = to - 1 + (settings.grace ?? 0);
  const need: OutcomeNeed = stored ? { time: to, ends: stored.outcomeEnds } : { time: to, watermark: closesAt };
  const isUnread = (partition: number): boolean => {
    const reader = feed.readers[partition];
    return reader.hasUnread && reader.end < partitions[partition].high;
  };
  const isWanted = (partition: number): boolean =>
    feed.isNeeded(partition, need) || isUnread(partition) || feed.readers[partition].hasUndatedGap;
  const [stopping, unlink] = linkedAbort(signal);
  let hasLogged = false;
  try {
    const fetches = feed.read(topics.outcomes, outcomeLayout, () => true, stopping.signal);
    for await (const _ of fetches) {
      if (!partitions.some(({ partition }) => isWanted(partition))) break;
      if (hasLogged || partitions.some(({ partition }) => isUnread(partition))) continue;
      hasLogged = true;
      log.info('Backfill: the next examples wait for later outcomes or a heartbeat', { after: formatTime(closesAt) });
    }
  } finally {
    stopping.abort();
    unlink();
  }
  // The wait can be long, and a partition that was added meanwhile has not been read.
  const count = await topics.outcomes.countPartitions(signal);
  if (count === undefined) return NEVER;
  if (count > partitions.length) throw interruption(`${topics.outcomes.name} has more partitions`);
  const { ends, watermark, watermarkOffsets } = feed.progress();
  const commit: JoinCommit = stored ?? {
    partition: COMMITS.name,
    start: index,
    end: index + 1,
    outcomeStarts: starts.map(({ offset }) => offset),
    outcomeEnds: ends,
    horizon: NEVER,
    clock: watermark,
    clockOffsets: watermarkOffsets,
    onlyPartition: undefined,
  };
  await store.record([commit], new Map());
  return topicStart.missingUntil(settings.wait);
}
