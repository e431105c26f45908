import { parsePipeline } from '../../src/app/settings/parse.js';
import { FileSource } from '../../src/connectors/files/source.js';
import { describeColumns } from '../../src/learning/inference/infer.js';
import { loadDecoders } from '../../src/records/decoders.js';
import { formatKey } from '../../src/records/features/hash.js';
import { Parser } from '../../src/records/parser.js';
import { copyRecords } from '../../src/records/stream/source.js';
import { infer } from '../../src/training/negotiation/spec.js';

export const configOf = (input = {}, model = {}, path = '-') =>
  parsePipeline({ source: { files: [path] }, input, model }, 'the test');

export function memoryLog() {
  const lines = [];
  const write = (line) => lines.push(line);
  return { lines, info: write, warn: write, error: write };
}

export function recordsOf(layout, values) {
  const parts = values.map((value) => Buffer.from(value));
  const ends = new Int32Array(parts.length);
  for (const [index, { length }] of parts.entries()) ends[index] = (ends[index - 1] ?? 0) + length;
  const starts = ends.map((end, index) => end - parts[index].length);
  return { layout, bytes: Buffer.concat(parts), count: parts.length, starts, ends };
}

/** A parser's rows as plain data. Features are sorted `key:value`, or `name:value` where the encoder keeps names. */
export function rowsOf({ encoder: { rows, names } }) {
  return Array.from({ length: rows.count }, (_, row) => {
    const features = [];
    for (let at = rows.starts[row]; at < rows.starts[row + 1]; at++)
      features.push(`${names ? names[at] : formatKey(rows.keys[2 * at], rows.keys[2 * at + 1])}:${rows.values[at]}`);
    const { labels, weights, offsets, ids } = rows;
    return {
      label: labels[row],
      weight: weights[row],
      offset: offsets[row],
      id: ids.get(row),
      features: features.sort(),
    };
  });
}

/** Reads a file as `train` does, or with a `spec` as `predict` does, without threads or shards. */
export async function read(path, input = {}, { model, spec: given, named = false, keep = true } = {}) {
  const config = configOf(input, model, path);
  const log = memoryLog();
  const { signal } = new AbortController();
  const decoders = await loadDecoders(config.input, log);
  const source = await FileSource.open([path], { input: config.input, epochs: 1, decodedFormat: decoders.format, log });
  const { spec, warnings } = given ? { spec: given } : await infer({ config, source, decoders, log }, signal);
  const parser = new Parser(spec, given ? 'predict' : 'learn', decoders, named ? [] : undefined);
  const result = { spec, warnings, log: log.lines, count: 0, rows: [], rejected: [], filtered: 0, layout: undefined };
  for await (const piece of source.readAll(signal, spec)) {
    const records = copyRecords(piece);
    result.layout = piece.layout;
    await decoders.prepare?.(records);
    for (let first = 0; first < records.count; ) {
      const { next, rejected, filtered } = parser.parse(records, first);
      result.count += parser.encoder.rows.count;
      result.filtered += filtered.length;
      if (keep) for (const row of rowsOf(parser)) result.rows.push(row);
      for (const one of rejected) result.rejected.push(one);
      first = next;
    }
  }
  const roles = [...describeColumns(spec)].flatMap(([role, names]) => names.map((name) => [name, role]));
  return { ...result, roles: Object.fromEntries(roles) };
}

/** Mulberry32: the same numbers in [0, 1) for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Made-up impressions with a column of each usual kind, and a label that depends on them. */
export function impressions(count, seed = 1) {
  const random = seeded(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  return Array.from({ length: count }, (_, index) => {
    const city = pick(['Zürich', 'São Paulo', 'Málaga', 'New York', 'Oslo']);
    const price = Math.round(100 + random() ** 3 * 300_000) / 100;
    const member = random() < 0.4;
    return {
      id: `r${1000 + index}`,
      city,
      device: pick(['phone', 'tablet', 'desktop']),
      visits: Math.floor(random() ** 4 * 5000),
      price,
      seen: new Date(Date.UTC(2024, 2, 1) + Math.floor(random() * 40_000) * 60_000).toISOString().replace('.000Z', ''),
      member,
      click: Number(random() < 0.1 + 0.4 * Number(member) + 0.3 * Number(city === 'Oslo') + 0.1 * Number(price < 50)),
    };
  });
}

export const toCsv = (records, { columns = Object.keys(records[0]), delimiter = ',', header = true } = {}) =>
  [...(header ? [columns] : []), ...records.map((record) => columns.map((name) => record[name]))]
    .map((cells) => `${cells.join(delimiter)}\n`)
    .join('');

export const toJsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
