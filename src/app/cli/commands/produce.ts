import { open } from 'node:fs/promises';
import { quote, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { checkOutput, print, printLines, stopSignal } from '../../../base/process.js';
import { Throttle } from '../../../base/throttle.js';
import { Stamps } from '../../../records/stamps/stamps.js';
import type { LineGenerator } from '../../../training/connector.js';
import { connectorOf, openFiles } from '../../../training/connector.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import type { Override } from '../../settings/parse.js';
import { loadConfig } from '../settings.js';

interface ProduceFlags {
  pipeline?: string;
  brokers?: string;
  topic?: string;
  partitions?: number;
  out?: string;
  rate?: number;
  examples?: number;
  fields?: number;
  perRecord: number;
  key?: string;
  format?: string;
  seed?: string;
  gzip?: boolean;
  set?: string[];
}

const PORTION_ROWS = 2000;
const NEWLINE = Buffer.from('\n');

type Keys = (string | undefined)[];

interface Portion {
  rows: Buffer[];
  keys?: Keys;
}

async function* simulatedRows(model: LineGenerator, examples = Infinity): AsyncIterable<Portion> {
  for (let first = 0; first < examples; first += PORTION_ROWS) {
    const count = Math.min(PORTION_ROWS, examples - first);
    const lines = model.lines(first, count);
    const rows = Array.from({ length: count }, (_, row) =>
      lines.subarray(row * model.lineBytes, (row + 1) * model.lineBytes - 1),
    );
    yield { rows };
  }
}

/** The records of files as they are written, without titles and headers. */
async function* fileRows(
  data: string[],
  config: PipelineConfig,
  key: string | undefined,
  log: Log,
  signal: AbortSignal,
): AsyncIterable<Portion> {
  // A header is recognised by the name of the label, and a file of outcomes has only its key to be known by.
  const input = { ...config.input, label: config.input.label ?? key };
  const stamps = key === undefined ? undefined : new Stamps({ ...input, key, time: undefined }, {});
  const source = await openFiles(data, { input, epochs: 1, decodedFormat: undefined, log });
  let columns: string | undefined;
  let hasKeys = false;
  for await (const piece of source.readAll(signal)) {
    const { bytes, spans, layout, provenance } = piece;
    const names = layout.columns?.join(', ') ?? '';
    if (columns === undefined && layout.format === 'csv')
      log.info(`Records carry no header, so the pipeline needs input.columns: [${names}]`);
    if ((columns ?? names) !== names)
      throw usageError(
        `${Object.values(provenance)[0]} has other columns than the file before it. Send it to another topic.`,
      );
    columns = names;
    const copy = Buffer.from(bytes);
    const rows = Array.from({ length: spans.count }, (_, row) => copy.subarray(spans.starts[row], spans.ends[row]));
    await stamps?.read(piece, rows.length);
    hasKeys ||= Boolean(stamps?.keyTexts.length);
    if (key !== undefined && rows.length > 0 && !hasKeys)
      throw usageError(
        `No row at the start of ${Object.values(provenance)[0]} has a value for ${quote(key)}. Correct --key.`,
      );
    yield { rows, keys: stamps?.keyTexts };
  }
}

const asLines = (rows: Buffer[]): Buffer => Buffer.concat(rows.flatMap((row) => [row, NEWLINE]));

interface Destination {
  write(rows: Buffer[], keys?: Keys): Promise<void>;
  close(): Promise<void>;
}

async function openFile(path: string, header: string): Promise<Destination> {
  const file = path === '-' ? undefined : await open(path, 'w');
  const put = (bytes: Buffer | string): Promise<void> => (file ? file.writeFile(bytes) : print(bytes));
  await put(header);
  return { write: (rows) => put(asLines(rows)), close: async () => file?.close() };
}

async function openTopic(flags: ProduceFlags, log: Log): Promise<Destination> {
  const { pipeline, brokers, topic, perRecord, partitions, gzip } = flags;
  if (!pipeline && !topic)
    throw usageError('Say where the examples go: --topic (with --brokers), --pipeline, or --out.');
  const base: Override[] = [
    ['source.simulate', null],
    ['source.files', null],
  ];
  if (brokers || !pipeline) base.push(['source.kafka.brokers', brokers ?? '127.0.0.1:9092']);
  if (topic) base.push(['source.kafka.topic', topic]);
  const { kafka } = (
    await loadConfig(pipeline, { set: flags.set?.filter((one) => one.startsWith('source.kafka')) }, base)
  ).source;
  if (!kafka) throw usageError(`${pipeline} has no Kafka source. Give --brokers and --topic.`);
  const { FIRST_CONTACT_MS } = await import('../../../kafka/client/client.js');
  const { TopicWriter } = await import('../../../kafka/producer.js');
  const writer = new TopicWriter(
    kafka,
    kafka.topic[0],
    { partitions, gzip, timeout: kafka.timeout, firstTimeout: FIRST_CONTACT_MS },
    log,
  );
  const write = (rows: Buffer[], keys?: Keys): Promise<void> => {
    const records = Array.from({ length: Math.ceil(rows.length / perRecord) }, (_, at) =>
      rows.slice(at * perRecord, (at + 1) * perRecord),
    );
    return writer.send(
      records.map((record, at) => ({ key: keys?.[at], value: record.length === 1 ? record[0] : asLines(record) })),
    );
  };
  return { write, close: () => writer.close() };
}

export default async function produce(
  [data]: [string[]],
  flags: ProduceFlags & { simulate?: boolean },
  log: Log,
): Promise<void> {
  const { out, rate, examples, fields, perRecord, key, format = 'json' } = flags;
  if (data.length > 0 === Boolean(flags.simulate)) throw usageError('Give files to send, or --simulate, and not both.');
  if (out && flags.simulate && out !== '-' && !examples && !rate)
    throw usageError('The simulator is endless. Give --examples to write a file.');
  if (key !== undefined && (out || flags.simulate || perRecord > 1))
    throw usageError(
      '--key is for sending files to a topic, a row to a record. Drop --out, --simulate and --per-record.',
    );
  if (out !== '-') checkOutput('--out', out, data);
  const own: Flags = {
    format: flags.format,
    seed: flags.seed,
    set: flags.set?.filter((one) => !one.startsWith('source.kafka')),
  };
  const config = await loadConfig(undefined, own, [['source.simulate', { fields }]]);
  const model = flags.simulate ? await connectorOf(config).generate?.(config, format) : undefined;
  const stop = stopSignal(log);
  const destination = out ? await openFile(out, model?.header ?? '') : await openTopic(flags, log);
  const throttle = new Throttle(rate ?? model?.rate);
  const portion = perRecord * Math.ceil(throttle.portion(PORTION_ROWS) / perRecord);
  const most = examples ?? model?.examples ?? Infinity;
  let sent = 0;
  try {
    for await (const { rows, keys } of model ? simulatedRows(model, most) : fileRows(data, config, key, log, stop)) {
      for (let first = 0; first < rows.length && sent < most && !stop.aborted; first += portion) {
        const part = rows.slice(first, first + Math.min(portion, most - sent));
        await throttle.take(part.length, stop);
        await destination.write(part, keys?.slice(first, first + part.length));
        sent += part.length;
      }
      if (sent >= most || stop.aborted) break;
    }
  } finally {
    await destination.close();
  }
  if (out !== '-') await printLines([`Produced ${formatCount(sent)} examples`]);
}
