import { from, ignoreElements, lastValueFrom } from 'rxjs';
import { isInterruption } from '../base/errors.js';
import { retry } from '../base/retry.js';
import { sleep, unlessAborted, within } from '../base/waiting.js';
import { KafkaSource } from '../kafka/consumer/source.js';
import type { Message } from '../kafka/producer.js';
import { TopicWriter } from '../kafka/producer.js';
import { requireRights } from '../kafka/rights/require.js';
import { rightsToScore } from '../kafka/rights/required-rights.js';
import type { KafkaConfig } from '../kafka/settings.js';
import type { Partition } from '../parameter-server/rpc/generated/shard.js';
import { type LoadedDecoders, loadDecoders } from '../records/decoders.js';
import { SchemaLookup } from '../records/schemas/lookup.js';
import { isSparseFormat, type ModelSpec } from '../records/spec.js';
import { type CompareLogs, hasNewerLeader } from '../records/stream/elections.js';
import { follow } from '../records/stream/follow.js';
import { offsetOf, type Position, position } from '../records/stream/ranges.js';
import { type BadRecord, locationOf, type Piece, type ReadOptions } from '../records/stream/source.js';
import { consumerConfigOf, type TopicSettings, withServingSettingNames } from './kafka-topics.js';
import { outcomeOf } from './metrics.js';
import type { Prediction } from './predictor.js';
import { decodeForScoring, decodeRecord } from './raw-records.js';
import { Refusal } from './refusal.js';
import type { Scored } from './service.js';
import type { ServerConfig } from './settings.js';
import { degradedBy, type TransportContext } from './transport.js';
import { MAX_UNKNOWN_NAMED } from './unknown-fields.js';

const COMMIT_EVERY_MS = 1000;
const RETRY_MS = 100;
const STOP_WITHIN_MS = 10_000;
/** Records scored at a time. HTTP and gRPC callers wait behind no more than these. */
const CHUNK_RECORDS = 500;
/** The number of predictions that may queue up while earlier ones are being sent. */
const MAX_UNSENT = 10_000;

/**
 * Scores the records of a topic, and writes each prediction to another under its record's key. An offset is committed
 * once the broker has the answers to all earlier records, so each record is answered at least once.
 */
export class TopicScorer {
  private readonly config: KafkaConfig;
  private readonly writer: TopicWriter;
  private readonly stopping = new AbortController();
  private source: KafkaSource | undefined;
  /** By partition: the log that was read, and the offset before which every record is answered. */
  private readonly answered = new Map<string, { partition: Partition; offset: number }>();
  private unsent: { messages: Message[]; ends: Map<string, number> } = { messages: [], ends: new Map() };
  private sending: Promise<void> | undefined;
  /** Resolves when the scorer has stopped, and rejects if it cannot continue. */
  readonly ended: Promise<void>;

  constructor(
    private readonly pipeline: ServerConfig,
    private readonly settings: TopicSettings,
    private readonly serving: TransportContext,
  ) {
    this.config = consumerConfigOf(pipeline, settings);
    this.writer = new TopicWriter(this.config, settings.to, { timeout: this.config.timeout, shorten }, serving.log);
    serving.metrics.watch('serving_lag_records', 'Offsets of serving.kafka.topic that are not yet answered', () => {
      const lags = this.source?.lag() ?? [];
      return lags.length > 0 ? lags.reduce((sum, { records }) => sum + records, 0) : undefined;
    });
    this.ended = this.run().catch((error: unknown) => {
      throw withServingSettingNames(error, settings);
    });
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await within(STOP_WITHIN_MS, Promise.allSettled([this.ended]));
    await Promise.all([this.source?.close(), this.writer.close()]);
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const { log } = this.serving;
    const { input } = this.pipeline;
    const decoders = await loadDecoders(input, log, new SchemaLookup(input, log, this.config.topic));
    signal.addEventListener('abort', decoders.stop);
    const group = this.config.group as string;
    const options = { input, group, isAlone: false, resumesFromGroup: true, keepsKeys: true, log };
    this.source = await KafkaSource.open(this.config, { ...options, decodedFormat: decoders.format });
    await requireRights(rightsToScore({ ...this.config, group }, this.settings.to), log);
    if (signal.aborted) return this.source.close();
    const { source } = this;
    const attempt = async (onProgress: () => void): Promise<void> => {
      while (!signal.aborted) {
        try {
          await this.read(source, decoders, onProgress);
        } catch (error) {
          // What is already answered is committed first, so that the partitions' next owner does not answer it again.
          if (isInterruption(error)) await this.commitAnswered();
          throw error;
        }
        await this.commitAnswered();
      }
    };
    const attempts = follow((onProgress) => from(attempt(onProgress)).pipe(ignoreElements()), {
      activity: 'Scoring from Kafka',
      timeout: this.config.timeout,
      remedy: 'Check the brokers.',
      stop: signal,
      log,
    });
    const committer = setInterval(() => void this.commit(false), COMMIT_EVERY_MS);
    await lastValueFrom(attempts, { defaultValue: undefined }).finally(() => clearInterval(committer));
    // A failed send stops the scorer, and this reports it.
    await this.sending;
  }

  private async commitAnswered(): Promise<void> {
    await this.sending;
    await this.commit(true);
  }

  private async read(source: KafkaSource, decoders: LoadedDecoders, onProgress: () => void): Promise<void> {
    const { signal } = this.stopping;
    const spec = this.serving.service.current()?.spec;
    if (!spec) return sleep(RETRY_MS, signal);
    const resume: ReadOptions['resume'] = (partitions, compare) =>
      Promise.all(partitions.map((partition) => this.resume(partition, compare as CompareLogs)));
    const reject = async ({ at, message }: BadRecord): Promise<void> => {
      this.unsent.messages.push({ value: JSON.stringify({ error: new Refusal('invalid', message), ...at }) });
    };
    for await (const piece of source.read({ spec: withMessageLayout(spec, decoders), resume, reject, signal })) {
      await decoders.prepare?.({ ...piece.spans, layout: piece.layout, bytes: piece.bytes });
      for (let first = 0; first < piece.spans.count; first += CHUNK_RECORDS) {
        const messages = await this.answer(piece, first, decoders);
        if (!messages) return;
        this.unsent.messages.push(...messages);
        await this.send();
      }
      this.unsent.ends.set(piece.partition, offsetOf(piece.end));
      await this.send();
      onProgress();
    }
  }

  /** Returns the group's offset, unless this process has answered more of the same log. */
  private async resume(partition: Partition, compare: CompareLogs): Promise<Position> {
    const known = this.answered.get(partition.name);
    let answered = known?.partition.identity === partition.identity ? known.offset : 0;
    if (known && answered > partition.origin && hasNewerLeader(partition, known.partition))
      answered = Math.min(answered, (await compare(known.partition, answered)).sharedEnd);
    const offset = Math.max(partition.origin, answered);
    this.answered.set(partition.name, { partition, offset });
    return position(offset);
  }

  private async answer(piece: Piece, first: number, decoders: LoadedDecoders): Promise<Message[] | undefined> {
    const { spans, bytes, provenance, keys } = piece;
    const spec = this.serving.service.current()?.spec;
    const decode = decodeForScoring(decoders, spec);
    const records = Array.from({ length: Math.min(CHUNK_RECORDS, spans.count - first) }, (_, index) => {
      const record = Buffer.from(bytes.subarray(spans.starts[first + index], spans.ends[first + index]));
      return decode ? decodeRecord(record, decode, spec) : record;
    });
    const scored = await this.score(records.filter((record) => Buffer.isBuffer(record)));
    if (!scored) return undefined;
    // Records that could not be decoded were not scored, so the results have their own index.
    let scoredCount = 0;
    return records.map((record, index) => {
      const reply = record instanceof Refusal ? errorReply(record) : replyFor(scored, scoredCount++);
      const offset = spans.offsets[first + index];
      const value = JSON.stringify({ ...reply, ...locationOf(provenance, offset, spans.places[first + index]) });
      return { key: keys?.get(offset), value };
    });
  }

  /** No caller is waiting, so a missing model or shard is waited for. Returns undefined if the scorer stops first. */
  private async score(records: Buffer[]): Promise<Scored<Prediction> | undefined> {
    const { service, metrics } = this.serving;
    const { signal } = this.stopping;
    if (signal.aborted) return undefined;
    let hasFailed = false;
    const attempt = async (): Promise<Scored<Prediction>> => {
      const startedAt = performance.now();
      try {
        const scored = await service.score('predict', { noun: 'instances', records }, { deadline: Infinity });
        metrics.answered('kafka', 'predict', startedAt, scored);
        return scored;
      } catch (error) {
        if (!hasFailed) metrics.refused('kafka', 'predict', outcomeOf(error));
        hasFailed = true;
        throw error;
      }
    };
    // The model source logs the cause of a refusal itself.
    return retry(attempt, { timeout: Infinity, signal, isRetryable: (error) => error instanceof Refusal, report() {} });
  }

  /** Starts sending the queued predictions, and waits only if too many are queued. After a failure, `sending` stays rejected. */
  private async send(): Promise<void> {
    const flush = async (): Promise<void> => {
      do {
        const { messages, ends } = this.unsent;
        this.unsent = { messages: [], ends: new Map() };
        await this.writer.send(messages);
        for (const [name, offset] of ends) {
          const progress = this.answered.get(name);
          if (progress) progress.offset = offset;
        }
      } while (this.unsent.messages.length + this.unsent.ends.size > 0);
      this.sending = undefined;
    };
    if (!this.sending) {
      this.sending = flush();
      this.sending.catch(() => this.stopping.abort());
    }
    if (this.unsent.messages.length >= MAX_UNSENT) await unlessAborted(this.sending, this.stopping.signal);
  }

  private async commit(isLast: boolean): Promise<void> {
    const offsets = [...this.answered].map(([name, { offset }]) => [name, { applied: offset, safe: offset }] as const);
    await this.source?.acknowledge(new Map(offsets), isLast);
  }
}

/** The record's position identifies it on a topic, so its index in the internal request is removed. */
function errorReply({ code, message, field }: Refusal): object {
  return { error: new Refusal(code, message.replace(/^instances\[\d+\]: /, ''), undefined, field) };
}

function replyFor(scored: Scored<Prediction>, index: number): object {
  const { model, version, results, ids, missingShards } = scored;
  const prediction = results[index];
  if (prediction instanceof Refusal) return errorReply(prediction);
  const unknownFields = scored.unknownFields.get(index)?.slice(0, MAX_UNKNOWN_NAMED);
  return { prediction, id: ids[index], model, version, degraded: degradedBy(missingShards), unknownFields };
}

/** Replaces an answer that is too large for its topic by an error. If that is still too large, the key is dropped. */
function shorten({ key, value }: Message): Message | undefined {
  const { topic, partition, offset, row } = JSON.parse(value as string);
  const error = new Refusal('too_large', 'The answer is over the max.message.bytes of its topic.');
  const refusal = JSON.stringify({ error, topic, partition, offset, row });
  if (value !== refusal) return { key, value: refusal };
  return key ? { value } : undefined;
}

/** Returns the spec with `feed` set: that stored field is the layout by which a Kafka value is split into records. */
function withMessageLayout(spec: ModelSpec, { format }: LoadedDecoders): ModelSpec {
  if (format) return { ...spec, feed: { format } };
  const layout = spec.feed ?? spec.layout;
  const isText = isSparseFormat(layout.format) || spec.feed?.delimiter;
  return { ...spec, feed: isText ? layout : { format: 'json' } };
}
