import { Notifier, unlessAborted } from '../../waiting.js';
import type { Brokers, TopicPartition } from './brokers.js';
import type { Fetched } from './protocol.js';
import { offsetAfter } from './record-batches.js';

const MAX_WAIT_MS = 500;

export interface Cursor extends TopicPartition {
  /** The offset to fetch next. */
  offset: number;
}

/**
 * Fetches from every leader at once, one answer ahead of its reader and no further. It yields each partition's share with
 * the offset that it was fetched from, empty shares too, and fails with the first error.
 */
export async function* fetchAll(
  brokers: Brokers,
  cursors: Cursor[],
  signal: AbortSignal,
): AsyncIterable<{ cursor: Cursor; from: number; fetched: Fetched }> {
  const arrived: { led: Cursor[]; answer?: Fetched[]; error?: unknown }[] = [];
  const arrivals = new Notifier();
  const ask = (led: Cursor[]): void => {
    // The broker fills an answer in the order asked, so each partition takes its turn in front.
    led.push(led.shift() as Cursor);
    brokers
      .fetch(led[0].leader, led, MAX_WAIT_MS)
      .then(
        (answer) => arrived.push({ led, answer }),
        (error: unknown) => arrived.push({ led, error }),
      )
      .finally(() => arrivals.notify());
  };
  for (const leader of new Set(cursors.map((cursor) => cursor.leader)))
    ask(cursors.filter((cursor) => cursor.leader === leader));
  while (!signal.aborted) {
    const next = arrived.shift();
    if (!next) {
      await unlessAborted(arrivals.changed(), signal);
      continue;
    }
    if (!next.answer) throw next.error;
    const shares = next.answer.map((fetched) => {
      const cursor = next.led.find(
        ({ topic, partition }) => topic === fetched.topic && partition === fetched.partition,
      ) as Cursor;
      const from = cursor.offset;
      cursor.offset = offsetAfter(fetched, from);
      cursor.high = fetched.highWatermark;
      return { cursor, from, fetched };
    });
    ask(next.led);
    for (const share of shares) if (!signal.aborted) yield share;
  }
}
