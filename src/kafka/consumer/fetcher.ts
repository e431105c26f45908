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
/** A record ends the wait at once, but any other request to that broker queues behind it. So it is long only in a silence. */
const SILENCE = { afterMs: 20_000, waitMs: 2000 };
/** A reader that has caught up lets records gather for this long. Each fetch costs about a millisecond, here and at the broker. */
const GATHER_MS = 15;
const SMALL_ANSWER_BYTES = 1 << 18;
const PAUSED_MS = 50;
const IDENTIFY_EVERY_MS = 1000;

export interface Cursor extends TopicPartition {
  /** The offset to fetch next. */
  offset: number;
  /** While this holds, the partition is left out of fetches. */
  isPaused?(): boolean;
  /** The fetcher gives it one. */
  check?: BatchCheck;
}

/** One partition's part of an answer, with the offset that it was fetched from. */
interface Share {
  cursor: Cursor;
  from: number;
  fetched: FetchedPartition;
}

/** Moves each cursor past its batches that pass their checks. A partition whose batches are all held back has no share. */
function advance(led: Cursor[], answer: FetchedPartition[], log: Log): Share[] {
  const leading = answer.find(({ batches }) => batches.length > 0);
  return answer.flatMap((arrived) => {
    const cursor = led.find(
      ({ topic, partition }) => topic === arrived.topic && partition === arrived.partition,
    ) as Cursor;
    const check = cursor.check as BatchCheck;
    const from = cursor.offset;
    const wasSound = check.damagedSince === undefined;
    const fetched = check.pass(arrived, from, arrived === leading);
    cursor.offset = offsetAfter(fetched, from);
    cursor.high = fetched.highWatermark;
    if (wasSound && check.damagedSince !== undefined)
      log.warn(`A batch of ${cursor.name} arrived damaged at offset ${cursor.offset}. It is fetched again.`);
    return fetched.batches.length === 0 && arrived.batches.length > 0 ? [] : [{ cursor, from, fetched }];
  });
}

/**
 * Fetches from every leader at once, one answer ahead of its reader and no further. It yields each partition's share,
 * empty ones too. It fails with the first error, or once a partition has a new leader.
 */
async function* fetchAll(
  brokers: Brokers,
  config: KafkaConfig,
  cursors: Cursor[],
  signal: AbortSignal,
): AsyncIterable<Share> {
  const arrived: { led: Cursor[]; answer?: FetchedPartition[]; error?: unknown }[] = [];
  const arrivals = new Notifier();
  const identifiedAt = new Map<number, number>();
  let heardAt = performance.now();
  // Fetches go by name, so after a stall the records could be those of a new topic with the old one's name.
  const fetch = async (led: Cursor[], pause: number): Promise<FetchedPartition[]> => {
    const { leader } = led[0];
    if (pause > 0) await sleep(pause, signal);
    if (signal.aborted) return [];
    const wanted = led.filter((cursor) => !cursor.isPaused?.() && !cursor.check?.isResting);
    if (wanted.length === 0) return sleep(PAUSED_MS, signal).then(() => []);
    const isSilent = wanted.length === led.length && performance.now() - heardAt > SILENCE.afterMs;
    const answer = await brokers.fetch(leader, wanted, isSilent ? SILENCE.waitMs : MAX_WAIT_MS);
    if (answer.every(({ batches }) => batches.length === 0)) return answer;
    const now = performance.now();
    heardAt = now;
    if (now - (identifiedAt.get(leader) ?? -Infinity) < IDENTIFY_EVERY_MS) return answer;
    for (const [topic, identity] of new Map(led.map((cursor) => [cursor.topic, cursor.identity]))) {
      if ((await brokers.identify(topic, leader)) !== identity) throw new Error(`the topic ${topic} was recreated`);
    }
    identifiedAt.set(leader, now);
    return answer;
  };
  const ask = (led: Cursor[], pause = 0): void => {
    // The broker fills an answer in the order asked, so each partition takes its turn in front.
    led.push(led.shift() as Cursor);
    fetch(led, pause)
      .then(
        (answer) => arrived.push({ led, answer }),
        (error: unknown) => arrived.push({ led, error }),
      )
      .finally(() => arrivals.notify());
  };
  // A leader that has stalled cannot say that it has been replaced, and a partition without one is not asked for.
  const unsubscribe = brokers.watch.subscribe(() => {
    const moved = cursors.find(({ name, outage, leaderEpoch }) => {
      const current = brokers.watch.available(name);
      return current && (outage || current.leaderEpoch > leaderEpoch);
    });
    if (!moved) return;
    unsubscribe();
    const change = moved.outage ? 'can be read again' : 'has a new leader';
    arrived.push({ led: [], error: interruption(`${moved.name} ${change}`) });
    arrivals.notify();
  });
  for (const cursor of cursors) cursor.check = new BatchCheck(config.timeout);
  for (const led of byLeader(cursors).values()) ask(led);
  try {
    while (!signal.aborted) {
      const next = arrived.shift();
      if (!next) {
        await unlessAborted(arrivals.changed(), signal);
        continue;
      }
      if (!next.answer) throw next.error;
      const shares = advance(next.led, next.answer, brokers.log);
      const bytes = next.answer.reduce((sum, { batches }) => sum + batches.length, 0);
      const hasCaughtUp = next.led.every(({ offset, high }) => offset >= high);
      ask(next.led, hasCaughtUp && bytes > 0 && bytes < SMALL_ANSWER_BYTES ? GATHER_MS : 0);
      for (const share of shares) if (!signal.aborted) yield share;
    }
  } finally {
    unsubscribe();
  }
}

/** A failed fetch is an interruption, since the next reading starts by asking how things now stand. */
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
      type === 'CORRUPT_MESSAGE' && cursors.find((one) => one.topic === topic && one.partition === partition);
    if (damaged) throw damagedLog(damaged.topic, damaged.partition, damaged.offset);
    throw interruption(`a fetch from Kafka failed (${rootCause(error).message})`, error);
  }
}
