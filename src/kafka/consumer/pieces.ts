import { failure } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { Spans } from '../../records/formats/framing.js';
import { headerIdsFor } from '../../records/schemas/header-ids.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout } from '../../records/spec.js';
import { position } from '../../records/stream/ranges.js';
import { RowSplitter } from '../../records/stream/row-splitter.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import type { KafkaConfig } from '../settings.js';
import type { Brokers } from './brokers.js';
import { type Cursor, fetchOrInterrupt, readableEndOf } from './fetcher.js';
import { valuesOf } from './record-batches.js';
import { RecordTimes } from './record-times.js';
import { UNRESPONSIVE_MS } from './topic-watch.js';

export interface PieceOptions {
  input: InputConfig;
  /** Whether pieces carry their records' keys, and their timestamps. */
  keepsKeys?: boolean;
  keepsTimes?: boolean;
  log: Log;
}

/** Turns fetched batches into pieces, which cover each partition's offsets without gaps. */
export class PieceReader {
  /** Offsets that retention removed before they were read. */
  skipped = 0;
  rowsPerRecord = 1;
  private cursors: Cursor[] = [];
  /** For each partition that is being read, the offset up to which pieces have been taken. */
  private delivered = new Map<Cursor, number>();
  private times = new Map<string, RecordTimes>();

  constructor(
    private readonly brokers: Brokers,
    private readonly config: KafkaConfig,
    private readonly options: PieceOptions,
  ) {}

  async *read(cursors: Cursor[], { spec, reject, signal }: ReadOptions): AsyncIterable<Piece> {
    this.cursors = cursors;
    this.delivered = new Map(cursors.filter(({ outage }) => !outage).map((cursor) => [cursor, cursor.offset]));
    this.times = new Map(cursors.map(({ name }) => [name, new RecordTimes()]));
    const layout = spec.feed as Layout;
    const splitter = new RowSplitter(layout);
    const values = new Spans();
    const noSpans = new Spans();
    const keys = this.options.keepsKeys ? new Map<number, Buffer>() : undefined;
    const times = this.options.keepsTimes ? new Map<number, number>() : undefined;
    const headerIds = headerIdsFor(this.options.input);
    const piece = (
      { name, topic, partition }: Cursor,
      start: number,
      end: number,
      bytes: Uint8Array = new Uint8Array(0),
      spans = noSpans,
    ): Piece => ({
      partition: name,
      provenance: { topic, partition },
      epoch: 0,
      layout,
      bytes,
      spans,
      keys,
      times,
      start: position(start),
      end: position(end),
    });
    for (const cursor of cursors.filter(({ outage }) => !outage)) {
      this.checkOffset(cursor);
      if (cursor.offset >= cursor.low) continue;
      this.skipped += cursor.low - cursor.offset;
      yield piece(cursor, cursor.offset, cursor.low);
      cursor.offset = cursor.low;
    }
    for await (const { cursor, from, fetched } of fetchOrInterrupt(this.brokers, this.config, cursors, signal)) {
      this.times.get(cursor.name)?.add(fetched);
      let start = from;
      for (const found of valuesOf(fetched, from, spec.limits.batchBytes, values, { keys, times, headerIds })) {
        if ('damage' in found) {
          const { reason, message } = found.damage;
          await reject({
            at: { topic: cursor.topic, partition: cursor.partition, offset: found.offset },
            reason,
            message,
            bytes: found.batch,
          });
          yield piece(cursor, start, found.end);
        } else {
          const rows = splitter.split(found.bytes, found.spans);
          if (rows.count > 0) this.rowsPerRecord = rows.count / (found.end - start);
          yield piece(cursor, start, found.end, found.bytes.data, rows);
        }
        start = found.end;
        this.delivered.set(cursor, start);
      }
    }
  }

  partitionsWithBacklog(): string[] {
    return [...this.delivered].filter(([cursor, offset]) => offset < readableEndOf(cursor)).map(([{ name }]) => name);
  }

  problems(): Problem[] {
    const now = performance.now();
    const blocked = this.cursors.filter(({ check }) => now - (check?.damagedSince ?? now) >= UNRESPONSIVE_MS);
    if (blocked.length === 0) return [];
    const [{ name, offset }] = blocked;
    return [
      {
        code: 'partition_unavailable',
        severity: blocked.length < this.cursors.length ? 'warning' : 'error',
        cause: `The batch at offset ${offset} of ${name} keeps arriving damaged, and is fetched again.`,
        remedy: 'Check the broker’s disk, and the network and any proxy before the broker.',
      },
    ];
  }

  timeAt(partition: string, offset: number): number | undefined {
    return this.times.get(partition)?.at(offset);
  }

  private checkOffset({ name, offset, low, high }: Cursor): void {
    const seek = 'run "freshet seek" with this pipeline';
    if (offset > high)
      throw failure(
        `${name} ends at offset ${high}, before the position ${offset}: its log was cut back. To continue, ${seek}.`,
      );
    if (offset >= low) return;
    const gap = `${name}: retention has removed offsets ${offset} to ${low - 1} before they were learned`;
    if (this.config.onGap === 'fail')
      throw failure(`${gap}. To continue without them, set source.kafka.onGap to skip, or ${seek}.`);
    this.options.log.warn(`${gap}. They are skipped, as source.kafka.onGap allows.`);
  }
}
