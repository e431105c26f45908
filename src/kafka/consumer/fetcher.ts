import { interruption } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Notifier, sleep, unlessAborted } from '../../base/waiting.js';
import { rootCause, throwIfFatal } from '../client/errors.js';
import { byLeader } from '../client/leaders.js';
import type { PartitionId } from '../protocol/exchange.js';
import type { FetchedPartition } from '../protocol/fetch.js';
import type { KafkaConfig } from '../settings.js';
import { BatchCheck, damagedLog } from './batch-check.js';
import type { Brokers, TopicPartition } from './brokers.js';
import { offsetAfter } from './record-batches.js';

const MAX_WAIT_MS = 500;
/**
 * An idle topic gets a longer fetch wait. A busy one does not, because other requests to the broker queue behind a
 * fetch.
 */
const IDLE = { afterMs: 20_000, waitMs: 2000 };
/** A consumer that has caught up lets records accumulate for this long. Each fetch costs about a millisecond of CPU. */
const LINGER_MS = 15;
const SMALL_RESPONSE_BYTES = 1 << 18;
const PAUSED_MS = 50;
const IDENTIFY_EVERY_MS = 1000;

export interface Cursor extends TopicPartition {
  /** The offset to fetch next. */
  offset: number;
  /** While this returns true, the partition is left out of fetches. */
  isPaused?(): boolean;
  /** The fetcher sets this and the following field. */
  check?: BatchCheck;
  lastStableOffset?: number;
}

/** Returns the offset up to which records can be fetched. Those of an open transaction cannot. */
export function readableEndOf({ lastStableOffset, high }: Cursor): number {
  return lastStableOffset ?? high;
}

/** One partition's part of a fetch response, with the offset that it was fetched from. */
interface PartitionFetch {
  cursor: Cursor;
  from: number;
  fetched: FetchedPartition;
}

/** Moves each cursor past the batches that pass verification. A partition with no such batch is left out. */
function advance(group: Cursor[], response: FetchedPartition[], log: Log): PartitionFetch[] {
  const first = response.find(({ batches }) => batches.length > 0);
  return response.flatMap((arrived) => {
    const cursor = group.find(
      ({ topic, partition }) => topic === arrived.topic && partition === arrived.partition,
    ) as Cursor;
    const check = cursor.check as BatchCheck;
    const from = cursor.offset;
    const wasIntact = check.damagedSince === undefined;
    const fetched = check.verify(arrived, from, arrived === first);
    cursor.offset = offsetAfter(fetched, from);
    cursor.high = fetched.highWatermark;
    cursor.lastStableOffset = fetched.lastStableOffset;
    if (wasIntact && check.damagedSince !== undefined)
      log.warn('A record batch arrived damaged, and is fetched again', {
        partition: cursor.name,
        offset: cursor.offset,
      });
    return fetched.batches.length === 0 && arrived.batches.length > 0 ? [] : [{ cursor, from, fetched }];
  });
}

/**
 * Fetches from all leaders in parallel, at most one response ahead of the caller. It yields each partition's part, even
 * an empty one. It throws at the first error, or once a partition has a new leader.
 */
async function* fetchAll(
  brokers: Brokers,
  config: KafkaConfig,
  cursors: Cursor[],
  signal: AbortSignal,
): AsyncIterable<PartitionFetch> {
  const arrived: { group: Cursor[]; response?: FetchedPartition[]; error?: unknown }[] = [];
  const arrivals = new Notifier();
  const identifiedAt = new Map<number, number>();
  let lastRecordAt = performance.now();
  // A fetch names its topic, so after a stall the records could come from a recreated topic of the same name.
  const fetch = async (group: Cursor[], pause: number): Promise<FetchedPartition[]> => {
    const { leader } = group[0];
    if (pause > 0) await sleep(pause, signal);
    if (signal.aborted) return [];
    const active = group.filter((cursor) => !cursor.isPaused?.() && !cursor.check?.isBackingOff);
    if (active.length === 0) return sleep(PAUSED_MS, signal).then(() => []);
    const fullWait = performance.now() - lastRecordAt > IDLE.afterMs ? IDLE.waitMs : MAX_WAIT_MS;
    // A paused partition may be wanted again at any moment, and must not wait behind a long fetch of idle ones.
    const response = await brokers.fetch(leader, active, active.length < group.length ? PAUSED_MS : fullWait);
    if (response.every(({ batches }) => batches.length === 0)) return response;
    const now = performance.now();
    lastRecordAt = now;
    if (now - (identifiedAt.get(leader) ?? -Infinity) < IDENTIFY_EVERY_MS) return response;
    for (const [topic, identity] of new Map(group.map((cursor) => [cursor.topic, cursor.identity]))) {
      if ((await brokers.identify(topic, leader)) !== identity) throw new Error(`the topic ${topic} was recreated`);
    }
    identifiedAt.set(leader, now);
    return response;
  };
  const startFetch = (group: Cursor[], pause = 0): void => {
    // The broker fills a response in the order of the request, so the partitions take turns at the front.
    group.push(group.shift() as Cursor);
    fetch(group, pause)
      .then(
        (response) => arrived.push({ group, response }),
        (error: unknown) => arrived.push({ group, error }),
      )
      .finally(() => arrivals.notify());
  };
  // Fetches cannot reveal that a stalled leader was replaced, or that a partition has a leader again. The watch can.
  const unsubscribe = brokers.watch.subscribe(() => {
    const moved = cursors.find(({ name, outage, leaderEpoch }) => {
      const current = brokers.watch.available(name);
      return current && (outage || current.leaderEpoch > leaderEpoch);
    });
    if (!moved) return;
    unsubscribe();
    const change = moved.outage ? 'can be read again' : 'has a new leader';
    arrived.push({ group: [], error: interruption(`${moved.name} ${change}`) });
    arrivals.notify();
  });
  for (const cursor of cursors) cursor.check = new BatchCheck(config.timeout);
  for (const group of byLeader(cursors).values()) startFetch(group);
  try {
    while (!signal.aborted) {
      const next = arrived.shift();
      if (!next) {
        await unlessAborted(arrivals.changed(), signal);
        continue;
      }
      if (!next.response) throw next.error;
      const fetches = advance(next.group, next.response, brokers.log);
      const bytes = next.response.reduce((sum, { batches }) => sum + batches.length, 0);
      const hasCaughtUp = next.group.every(({ offset, high }) => offset >= high);
      startFetch(next.group, hasCaughtUp && bytes > 0 && bytes < SMALL_RESPONSE_BYTES ? LINGER_MS : 0);
      for (const part of fetches) if (!signal.aborted) yield part;
    }
  } finally {
    unsubscribe();
  }
}

/** Turns a failed fetch into an interruption, because the next read starts by refreshing the metadata. */
export async function* fetchOrInterrupt(
  brokers: Brokers,
  config: KafkaConfig,
  cursors: Cursor[],
  signal: AbortSignal,
): ReturnType<typeof fetchAll> {
  try {
    yield* fetchAll(brokers, config, cursors, signal);
  } catch (error) {
    brokers.disconnect();
    throwIfFatal(error, config);
    const { type, topic, partition } = rootCause(error) as Error & { type?: string } & Partial<PartitionId>;
    const damaged =
      type === 'CORRUPT_MESSAGE' && cursors.find((cursor) => cursor.topic === topic && cursor.partition === partition);
    if (damaged) throw damagedLog(damaged.topic, damaged.partition, damaged.offset);
    throw interruption(`a fetch from Kafka failed (${rootCause(error).message})`, error);
  }
}
