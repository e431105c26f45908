import { Bytes } from '../../base/bytes.js';
import { startOfJson } from '../envelopes/prefix.js';
import { detectText } from '../formats/detect.js';
import { Framer, jsonFraming, Spans } from '../formats/framing.js';
import { skipSpaces, trimEnd } from '../formats/reader.js';
import { refuseUnreadFormat } from '../formats/unread-formats.js';
import type { Records } from '../parser.js';
import type { InputConfig } from '../settings.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from '../spec.js';
import { copyRecords } from './source.js';

const LF = 10;
const OPEN_ARRAY = 91;

/** Splits Kafka values into rows. A value holds one example, or several as lines or as a JSON array. */
export class RowSplitter {
  readonly rows = new Spans();
  private readonly isText: boolean;
  private readonly lines: Framer;

  constructor(private readonly layout: Layout) {
    const { format, delimiter } = layout;
    this.isText = format === 'json' || isSparseFormat(format) || isDelimitedFormat(format);
    // Values are already in memory, so none is truncated here. An oversized one reaches the dead letters in full.
    this.lines = new Framer({ kind: 'lines', delimiter }, 2 ** 31);
  }

  split(bytes: Bytes, values: Spans): Spans {
    if (!this.isText) return values;
    const { rows } = this;
    const { data } = bytes;
    const isJson = this.layout.format === 'json';
    rows.count = 0;
    let lineEnd = -1;
    for (let value = 0; value < values.count; value++) {
      const end = values.ends[value];
      // A schema's id may contain the byte of a line end.
      const start = startOfJson(data, values.starts[value], end);
      const first = skipSpaces(data, start, end);
      if (first === end) continue;
      const isArray = isJson && data[first] === OPEN_ARRAY;
      // One search covers every value before the line end that it finds. `>>> 0` turns "not found" into a huge index.
      if (lineEnd < start) lineEnd = data.indexOf(LF, start) >>> 0;
      if (!isArray && lineEnd >= end) {
        rows.add(start, end, values.offsets[value], 0);
        continue;
      }
      const isLines =
        !isJson || jsonFraming(bytes.text(first, Math.min(trimEnd(data, first, end), first + 65_536))).kind === 'lines';
      const framer = isLines ? this.lines : new Framer({ kind: 'json' }, 2 ** 31);
      framer.push(data.subarray(start, end), true);
      const { starts, ends, count } = framer.spans;
      if (framer.isUnfinished) rows.add(start, end, values.offsets[value], 0);
      else
        for (let row = 0; row < count; row++)
          rows.add(start + starts[row], start + ends[row], values.offsets[value], row);
    }
    return rows;
  }
}

/** Estimates the rows in a text value whose format is not yet known. JSON that spans lines counts as one row. */
export function estimateRowsIn(value: Buffer): number {
  const lines = value
    .toString('latin1')
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  const [first = '['] = lines;
  return first[0] === '[' || (first[0] === '{' && !first.endsWith('}')) ? 1 : lines.length;
}

/** Detects the layout of sampled Kafka values, and splits them into rows. */
export function sampleRecords(
  sampled: Buffer[],
  input: InputConfig,
  spec: ModelSpec | undefined,
  decoded: Layout['format'] | undefined,
): Records {
  const values = decoded ? sampled : sampled.map((value) => value.subarray(startOfJson(value, 0, value.length)));
  // A topic whose format is set is read past any number of bad records.
  if (!decoded && input.format === 'auto') refuseUnreadFormat(values, input, 'The topic');
  const joined = Buffer.concat(values.flatMap((value) => [value, Buffer.of(LF)]));
  const layout = decoded
    ? { format: decoded }
    : detectText(joined, { input: { ...input, header: false }, spec, place: 'The topic' }).layout;
  const spans = new Spans();
  let start = 0;
  for (const { length } of values) {
    spans.add(start, start + length, 0, 0);
    start += length + 1;
  }
  return copyRecords({ layout, bytes: joined, spans: new RowSplitter(layout).split(new Bytes(joined), spans) });
}
