// Parquet beside the same rows as JSON Lines, and its memory at ten times the size. BENCH_ROWS sets the size.
import { join } from 'node:path';
import { installPeers, PYTHON } from '../support/peers.mjs';
import { freshet, launch, megabytes, printTable, rounds, summaryOf, verdict, warm } from './measure.mjs';
import { alternate, writeClicks } from './speed.mjs';

const ROWS = Number(process.env.BENCH_ROWS ?? 1_000_000);

const write = (...args) => launch(PYTHON, [join(import.meta.dirname, 'parquet.py'), ...args]).ended;

async function train(file, rows = ROWS) {
  const run = await freshet('train', warm(file), '--json').ended;
  const { examples, progressive } = summaryOf(run);
  if (examples !== rows) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return { ...run, logloss: progressive.logloss };
}

/** Returns the table's rows for a JSON file and for Parquet files of the same rows, given by their codecs. */
async function compare(data, jsonFile, parquetFiles) {
  const contenders = [jsonFile, ...Object.values(parquetFiles)].map((file) => () => train(file));
  const [json, ...others] = await alternate(contenders, rounds(5));
  const row = (format, { seconds, range, logloss, peakBytes }, target) => [
    data,
    format,
    `${seconds.toFixed(2)} (${range})`,
    (seconds / json.seconds).toFixed(2),
    logloss.toFixed(4),
    megabytes(peakBytes),
    target,
  ];
  return [
    row('JSON Lines', json, ''),
    ...Object.keys(parquetFiles).map((codec, index) =>
      row(`Parquet, ${codec}`, others[index], verdict('no slower', others[index].seconds <= json.seconds)),
    ),
  ];
}

/** The rows are repeated, so that the model is the same size and any growth in memory is the reader's. */
async function memoryRow(name, source, out, rowsPerGroup) {
  const peaks = [];
  for (const times of [1, 10]) {
    await write('repeat', source, times, rowsPerGroup ?? times * ROWS, out);
    peaks.push((await train(out, times * ROWS)).peakBytes);
  }
  return [name, ...peaks.map(megabytes), verdict('within 10%', peaks[1] <= 1.1 * peaks[0])];
}

export async function parquet(folder) {
  installPeers();
  const [clicks, events, snappy, zstd, repeated] = [
    'clicks.parquet',
    'events.json',
    'snappy.parquet',
    'zstd.parquet',
    'repeated.parquet',
  ].map((name) => join(folder, name));
  const clicksJson = await writeClicks(folder, 'json', ROWS);
  await write('convert', clicksJson, clicks);
  await write('mixed', ROWS, events, snappy, zstd);
  printTable(
    ['data', 'format', 'seconds (range)', 'time against JSON', 'log loss', 'peak memory', 'target'],
    [
      ...(await compare('an event log of mixed types', events, { snappy, zstd })),
      ...(await compare('39 categorical fields', clicksJson, { snappy: clicks })),
    ],
  );
  printTable(
    ['the event log in', 'peak memory', 'at ten times the rows', 'target'],
    [
      await memoryRow('row groups of 100,000', snappy, repeated, 100_000),
      await memoryRow('one row group', snappy, repeated),
    ],
  );
}
