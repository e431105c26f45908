import { quote, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { KeyTimeReader } from '../../../records/key-time/reader.js';
import { type LineGenerator, openFiles } from '../../../training/interfaces/connector.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';

/* Where `freshet produce` gets its rows. */

export const CHUNK_ROWS = 2000;

export interface RowChunk {
  /** Without line endings. */
  rows: Buffer[];
  /** The Kafka key of each row, with --key. */
  keys?: (string | undefined)[];
}

export async function* generatedRows(generator: LineGenerator, examples: number): AsyncIterable<RowChunk> {
  const { lineBytes } = generator;
  for (let first = 0; first < examples; first += CHUNK_ROWS) {
    const count = Math.min(CHUNK_ROWS, examples - first);
    const lines = generator.lines(first, count);
    yield {
      rows: Array.from({ length: count }, (_, row) => lines.subarray(row * lineBytes, (row + 1) * lineBytes - 1)),
    };
  }
}

/** Yields the records of files exactly as they are written, without titles and headers. */
export async function* fileRows(
  paths: string[],
  config: PipelineConfig,
  key: string | undefined,
  log: Log,
  signal: AbortSignal,
): AsyncIterable<RowChunk> {
  // A header is recognised by the name of the label. In a file without labels, the key column stands in for it.
  const input = { ...config.input, label: config.input.label ?? key };
  const stamps =
    key === undefined ? undefined : new KeyTimeReader({ ...input, key, time: undefined, filter: undefined }, {});
  const source = await openFiles(paths, { input, epochs: 1, decodedFormat: undefined, log });
  let previousColumns: string | undefined;
  let hasKeys = false;
  for await (const piece of source.readAll(signal)) {
    const { bytes, spans, layout, provenance } = piece;
    const [file] = Object.values(provenance);
    const columns = layout.columns?.join(', ') ?? '';
    if (previousColumns === undefined && layout.format === 'csv')
      log.info(`Records carry no header, so the pipeline needs input.columns: [${columns}]`);
    if ((previousColumns ?? columns) !== columns)
      throw usageError(`${file} has other columns than the file before it. Send it to another topic.`);
    previousColumns = columns;
    // The source reuses its buffer for the next piece.
    const copy = Buffer.from(bytes);
    const rows = Array.from({ length: spans.count }, (_, row) => copy.subarray(spans.starts[row], spans.ends[row]));
    await stamps?.read(piece, rows.length);
    hasKeys ||= Boolean(stamps?.keyTexts.length);
    if (key !== undefined && rows.length > 0 && !hasKeys)
      throw usageError(`No row at the start of ${file} has a value for ${quote(key)}. Correct --key.`);
    yield { rows, keys: stamps?.keyTexts };
  }
}
