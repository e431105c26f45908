// Reads whole records that hold only a cached label and plain categories, without returning to the host after each.
import { byteAt, nameBytes, SPACE } from './bytes';
import {
  baselineSpans,
  fields,
  input,
  intAt,
  keys,
  labels,
  MAX_FEATURES,
  MAX_ROWS,
  offsets,
  recordEnds,
  recordStarts,
  records,
  setFloat,
  setInt,
  starts,
  values,
  weights,
} from './memory';
import {
  BAR,
  BASELINE_SPAN,
  CLOSE_OBJECT,
  DETAIL,
  LABEL_FOUND,
  SIZE,
  scanCells,
  scanJson,
  scanVw,
  takeLabel,
  WANTS_LABEL,
} from './scan';

const VW = 0;
const CELLS = 1;
const OPEN_OBJECT: u32 = 123;
const BIAS_KEY: u64 = (1 as u64) << 32;

function scanVwRecord(start: usize, end: usize, node: usize, size: usize, limit: usize): bool {
  const length = inline.always(nameBytes(input + start));
  const space = start + length;
  if (space + 1 >= end || byteAt(input + space) !== SPACE || byteAt(input + space + 1) !== BAR) return false;
  return takeLabel(input + start, length) && scanVw(space, end, node, size, limit) === end;
}

function scanJsonRecord(start: usize, end: usize, node: usize, size: usize, limit: usize): bool {
  if (byteAt(input + start) !== OPEN_OBJECT || byteAt(input + end - 1) !== CLOSE_OBJECT) return false;
  return scanJson(start + 1, end, node, size, limit) === end - 1;
}

/**
 * Adds rows from index `firstRow`, and returns the first record that the host must read. `node` is a record's first
 * column or, in VW text, the namespace that precedes the first. `input` holds the records' bytes from offset `base`.
 */
export function scanRecords(
  format: i32,
  node: usize,
  separator: i8,
  cells: usize,
  first: usize,
  count: usize,
  base: usize,
  firstRow: usize,
  maxBytes: usize,
  maxFeatures: usize,
  hasBias: bool,
  needsLabel: bool,
): usize {
  let record = first;
  for (let row = firstRow; record < count && row < MAX_ROWS; record++, row++) {
    const start = (intAt(recordStarts, record) as usize) - base;
    const end = (intAt(recordEnds, record) as usize) - base;
    const before = intAt(starts, row) as usize;
    if (end - start - 1 >= maxBytes || before >= MAX_FEATURES / 2) break;
    const limit = before + maxFeatures;
    store<usize>(LABEL_FOUND, WANTS_LABEL);
    store<u64>(BASELINE_SPAN, 0);
    let isWhole: bool;
    if (format === VW) isWhole = scanVwRecord(start, end, node, before, limit);
    else if (format === CELLS)
      isWhole = scanCells(start, end, node, before, limit, separator) > end && load<usize>(DETAIL) === cells;
    else isWhole = scanJsonRecord(start, end, node, before, limit);
    if (!isWhole) break;
    let size = load<usize>(SIZE);
    const known = load<usize>(LABEL_FOUND);
    if (known === WANTS_LABEL && (needsLabel || size === before)) break;
    if (hasBias) {
      store<u64>(size << 3, BIAS_KEY, keys);
      setFloat(values, size, 1);
      setInt(fields, size++, 0);
    }
    store<f64>(row << 3, known === WANTS_LABEL ? NaN : load<f64>(known, 8), labels);
    setFloat(weights, row, 1);
    setFloat(offsets, row, 0);
    store<u64>(row << 3, load<u64>(BASELINE_SPAN), baselineSpans);
    setInt(records, row, record);
    setInt(starts, row + 1, size);
  }
  store<usize>(LABEL_FOUND, 0);
  return record;
}
