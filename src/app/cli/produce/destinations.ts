import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { print } from '../../../base/process.js';
import { openForWriting } from '../../../base/storage/files.js';
import { loadConfig } from '../../settings/load.js';
import type { Override } from '../../settings/parse.js';
import type { RowChunk } from './rows.js';

/** Where `freshet produce` sends its rows. */
export interface RowDestination {
  write(chunk: RowChunk): Promise<void>;
  /** Called after the last write, unless there has been a failure. */
  finish?(): Promise<void>;
  close(): Promise<void>;
}

export interface TopicFlags {
  pipeline?: string;
  brokers?: string;
  topic?: string;
  partitions?: number;
  perRecord: number;
  gzip?: boolean;
  set?: string[];
}

const NEWLINE = Buffer.from('\n');

const asLines = (rows: Buffer[]): Buffer => Buffer.concat(rows.flatMap((row) => [row, NEWLINE]));

/** Whether a --set is about the topic to write, and not about the rows. */
export const isTopicSetting = (assignment: string): boolean => assignment.startsWith('source.kafka');

export async function openFile(path: string, header: string): Promise<RowDestination> {
  const file = path === '-' ? undefined : await openForWriting(path);
  const append = (bytes: Buffer): Promise<void> => (file ? file.write(bytes) : print(bytes));
  await append(Buffer.from(header));
  return {
    write: ({ rows }) => append(asLines(rows)),
    finish: async () => file?.finish(),
    close: async () => file?.close(),
  };
}

export async function openTopic(flags: TopicFlags, log: Log): Promise<RowDestination> {
  const { pipeline, brokers, topic, perRecord, partitions, gzip } = flags;
  if (!pipeline && !topic)
    throw usageError('Say where the examples go: --topic (with --brokers), --pipeline, or --out.');
  const overrides: Override[] = [
    ['source.simulate', null],
    ['source.files', null],
  ];
  if (brokers || !pipeline) overrides.push(['source.kafka.brokers', brokers ?? '127.0.0.1:9092']);
  if (topic) overrides.push(['source.kafka.topic', topic]);
  const config = await loadConfig(pipeline, { set: flags.set?.filter(isTopicSetting) }, overrides);
  const { kafka } = config.source;
  if (!kafka) throw usageError(`${pipeline} has no Kafka source. Give --brokers and --topic.`);
  const { FIRST_CONTACT_TIMEOUT_MS } = await import('../../../kafka/client/client.js');
  const { TopicWriter } = await import('../../../kafka/producer.js');
  const options = { partitions, gzip, timeout: kafka.timeout, firstTimeout: FIRST_CONTACT_TIMEOUT_MS };
  const writer = new TopicWriter(kafka, kafka.topic[0], options, log);
  return {
    write({ rows, keys }) {
      const messages = Array.from({ length: Math.ceil(rows.length / perRecord) }, (_, index) => {
        const lines = rows.slice(index * perRecord, (index + 1) * perRecord);
        return { key: keys?.[index], value: lines.length === 1 ? lines[0] : asLines(lines) };
      });
      return writer.send(messages);
    },
    close: () => writer.close(),
  };
}
