import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { printLines, stopSignal } from '../../../base/process.js';
import { checkTextOutput } from '../../../base/storage/outputs.js';
import { Throttle } from '../../../base/throttle.js';
import { connectorOf } from '../../../training/interfaces/connector.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import { loadConfig } from '../../settings/load.js';
import { isTopicSetting, openFile, openTopic, type TopicFlags } from '../produce/destinations.js';
import { CHUNK_ROWS, fileRows, generatedRows } from '../produce/rows.js';

interface ProduceFlags extends TopicFlags {
  simulate?: boolean;
  out?: string;
  rate?: number;
  examples?: number;
  fields?: number;
  key?: string;
  format?: string;
  seed?: string;
}

function checkFlags(paths: string[], { simulate, out, rate, examples, perRecord, key }: ProduceFlags): void {
  const hasFiles = paths.length > 0;
  if (hasFiles === Boolean(simulate)) throw usageError('Give files to send, or --simulate, and not both.');
  if (out && simulate && out !== '-' && !examples && !rate)
    throw usageError('The simulator is endless. Give --examples to write a file.');
  if (key !== undefined && (out || simulate || perRecord > 1))
    throw usageError(
      '--key is for sending files to a topic, one row in each record. Drop --out, --simulate and --per-record.',
    );
}

export default async function produce([paths]: [string[]], flags: ProduceFlags, log: Log): Promise<void> {
  checkFlags(paths, flags);
  const { out, rate, examples, fields, perRecord, key, format, seed } = flags;
  if (out !== '-') await checkTextOutput('--out', out, paths);
  const set = flags.set?.filter((assignment) => !isTopicSetting(assignment));
  const config = await loadConfig(undefined, { format, seed, set }, [['source.simulate', { fields }]]);
  const generator = flags.simulate ? await connectorOf(config).generate?.(config, format ?? 'json') : undefined;
  const stop = stopSignal(log);
  const destination = out ? await openFile(out, generator?.header ?? '') : await openTopic(flags, log);
  const throttle = new Throttle(rate ?? generator?.rate);
  const rowsPerWrite = perRecord * Math.ceil(throttle.portion(CHUNK_ROWS) / perRecord);
  const limit = examples ?? generator?.examples ?? Infinity;
  const chunks = generator ? generatedRows(generator, limit) : fileRows(paths, config, key, log, stop);
  let sent = 0;
  try {
    for await (const { rows, keys } of chunks) {
      for (let first = 0; first < rows.length && sent < limit && !stop.aborted; first += rowsPerWrite) {
        const part = rows.slice(first, first + Math.min(rowsPerWrite, limit - sent));
        await throttle.take(part.length, stop);
        await destination.write({ rows: part, keys: keys?.slice(first, first + part.length) });
        sent += part.length;
      }
      if (sent >= limit || stop.aborted) break;
    }
    await destination.finish?.();
  } finally {
    await destination.close();
  }
  if (out !== '-') await printLines([`Produced ${formatCount(sent)} examples`]);
}
