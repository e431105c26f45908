import { randomUUID } from 'node:crypto';
import { failure, usageError } from '../../base/errors.js';
import { within } from '../../base/waiting.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { offsetOf, position } from '../../records/stream/ranges.js';
import { sampleRecords } from '../../records/stream/row-splitter.js';
import type { Piece, ReadOptions, Sample, Source } from '../../records/stream/source.js';
import { RecordQueue } from './record-queue.js';
import type { RecordStream, ReplayableSource } from './types.js';

/** After the first record, this is how long to wait for more before inferring the columns. */
const SAMPLE_WAIT_MS = 1000;

const isStream = (source: object): source is RecordStream =>
  Symbol.iterator in source || Symbol.asyncIterator in source || 'subscribe' in source;

export function checkSource(source: RecordStream | ReplayableSource): void {
  const isObject = typeof source === 'object' && source !== null;
  if (isObject && (isStream(source) || (typeof source.read === 'function' && source.name))) return;
  throw usageError('source: expected an iterable, an Observable, or { name, read(offset, signal) }.');
}

/** Adapts the records that a library user supplies to a Source. A record's offset is its index in the stream. */
export class UserSource implements Source {
  readonly isFinite = true;
  readonly isLive = true;
  readonly needsStoredLayout = true;
  private readonly partition: Partition;
  private queue: RecordQueue | undefined;

  constructor(
    private readonly source: RecordStream | ReplayableSource,
    private readonly input: InputConfig,
    private readonly decodedFormat: Layout['format'] | undefined,
  ) {
    // A plain stream has new data in each run, so it gets a new name. The identity is stored in checkpoints.
    this.partition = {
      name: isStream(source) ? `stream ${randomUUID()}` : source.name,
      identity: 'plugged in',
      origin: 0,
    };
  }

  private queueAt(offset: number): RecordQueue {
    const { source } = this;
    if (this.queue?.first === offset) return this.queue;
    if (this.queue && isStream(source))
      throw failure('Learning was interrupted, and the source cannot go back. Give one with a name and read(offset).');
    this.queue?.close();
    this.queue = new RecordQueue(offset, (signal) => (isStream(source) ? source : source.read(offset, signal)));
    return this.queue;
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    const queue = this.queueAt(0);
    const isEnough = (): boolean => queue.records.length >= SAMPLE_RECORDS || queue.isFull;
    await queue.wait(() => queue.records.length > 0, signal);
    if (queue.records.length === 0 && signal.aborted) return;
    if (queue.records.length === 0) throw failure('The source ended without a record. Give it some.');
    await within(
      SAMPLE_WAIT_MS,
      queue.wait(isEnough, signal).catch(() => {}),
    );
    const values = queue.records.slice(0, SAMPLE_RECORDS);
    const read = () => sampleRecords(values, this.input, spec, this.decodedFormat);
    yield { read, isPartial: !isEnough() && !queue.isEnded, isLast: true };
  }

  async *read({ spec, resume, signal }: ReadOptions): AsyncIterable<Piece> {
    const queue = this.queueAt(offsetOf((await resume([this.partition]))[0]));
    const { name } = this.partition;
    const provenance = { file: isStream(this.source) ? 'the source' : name };
    const spans = new Spans();
    for (let isLast = false; !isLast; ) {
      await queue.wait(() => queue.records.length > 0, signal);
      // Records already taken from the stream are learned before a stop, since they cannot be read again.
      isLast = signal.aborted;
      const { first } = queue;
      const records = queue.take();
      if (records.length === 0) return;
      spans.count = 0;
      let start = 0;
      for (const [index, { length }] of records.entries()) {
        spans.add(start, start + length, first + index, first + index + 1);
        start += length;
      }
      yield {
        partition: name,
        provenance,
        epoch: 0,
        layout: spec.feed as Layout,
        bytes: Buffer.concat(records),
        spans,
        start: position(first),
        end: position(queue.first),
      };
    }
  }

  async locate(): Promise<Partition[]> {
    return [this.partition];
  }

  async close(): Promise<void> {
    this.queue?.close();
  }
}
