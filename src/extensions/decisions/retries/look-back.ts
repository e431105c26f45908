import { linkedAbort } from '../../../base/waiting.js';
import { Brokers } from '../../../kafka/consumer/brokers.js';
import { type Cursor, fetchOrInterrupt } from '../../../kafka/consumer/fetcher.js';
import { valuesOf } from '../../../kafka/consumer/record-batches.js';
import type { KafkaConfig } from '../../../kafka/settings.js';
import type { SourceContext } from '../../../training/interfaces/connector.js';

export interface LookBack {
  /** For each partition, the offset at which learning resumes. */
  ends: Map<string, number>;
  /** How many offsets before that are read. */
  offsets: number;
  visit(partition: string, record: Buffer, offset: number): void;
}

/** Reads the records just before the offsets at which a topic is resumed, outside the consumer group. */
export async function lookBack(
  { ends, offsets, visit }: LookBack,
  { config, log }: SourceContext,
  signal: AbortSignal,
): Promise<void> {
  const kafka = config.source.kafka as KafkaConfig;
  const brokers = new Brokers(kafka, log);
  const [reading, unlink] = linkedAbort(signal);
  const endOf = ({ name, high }: Pick<Cursor, 'name' | 'high'>): number => Math.min(high, ends.get(name) ?? 0);
  try {
    const partitions = (await brokers.withRetries(() => brokers.describe(), signal)) ?? [];
    const cursors = partitions
      .map((partition): Cursor => ({ ...partition, offset: Math.max(partition.low, endOf(partition) - offsets) }))
      .filter((cursor) => !cursor.outage && cursor.offset < endOf(cursor));
    if (cursors.length === 0) return;
    for (const cursor of cursors) cursor.isPaused = () => cursor.offset >= endOf(cursor);
    const unfinished = new Set(cursors);
    for await (const { cursor, from, fetched } of fetchOrInterrupt(brokers, kafka, cursors, reading.signal)) {
      for (const found of valuesOf(fetched, from, config.input.limits.batchBytes)) {
        if ('damage' in found) continue;
        const { starts, ends: stops, offsets: places, count } = found.spans;
        for (let record = 0; record < count && places[record] < endOf(cursor); record++)
          visit(cursor.name, found.bytes.data.subarray(starts[record], stops[record]), places[record]);
      }
      if (cursor.offset >= endOf(cursor)) unfinished.delete(cursor);
      if (unfinished.size === 0) break;
    }
  } finally {
    reading.abort();
    unlink();
    await brokers.close();
  }
}
