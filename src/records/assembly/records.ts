// The parser's entry points. Positions are offsets in `input`.
import { hasPlans, listPlannedCells } from '../schemas/assembly/records';
import { byteAt, OPEN_OBJECT, QUOTE } from './bytes';
import { UNUSUAL } from './categories';
import { clearCells } from './cells';
import { addCrosses, clearRuns } from './crosses';
import { scanDelimited } from './delimited';
import { encodeCells, progress } from './encode';
import { finishKeys, startQueue } from './hash';
import { scanJson } from './json';
import { scanLibsvm } from './libsvm';
import { clearMemo } from './memo';
import {
  baselines,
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
import { addNode, clearNodes, Node } from './nodes';
import { DELIMITED_FORMAT, JSON_FORMAT, LIBFFM_FORMAT, MAY_OPEN_ENVELOPE, STABLE_SPACE, VW_FORMAT } from './protocol';
import { isStableText } from './unicode';
import { scanVw } from './vw';

const BIAS_KEY: u64 = (1 as u64) << 32;

let format = 0;
let root: usize = 0;
let separator: u32 = 0;
let maxDepth = 0;

/** Forgets all nodes and values, and returns the node that stands for a whole record. */
export function startFormat(newFormat: i32, newSeparator: u32, newMaxDepth: i32): usize {
  format = newFormat;
  separator = newSeparator;
  maxDepth = newMaxDepth;
  clearNodes();
  clearMemo();
  root = addNode(0, changetype<Node>(0), 0, 0);
  return root;
}

/** Whether text is valid UTF-8 that NFC would not change. It may say no to text that is. */
export function isNormalText(from: usize, to: usize): bool {
  return isStableText(input + from, input + to, STABLE_SPACE);
}

function scanByFormat(start: usize, end: usize, size: usize, limit: usize): usize {
  const node = changetype<Node>(root);
  if (format === JSON_FORMAT) return scanJson(node, start, end, maxDepth) ? size : UNUSUAL;
  if (format === DELIMITED_FORMAT) return scanDelimited(node, start, end, separator) ? size : UNUSUAL;
  if (format === VW_FORMAT) return scanVw(node, start, end, size, limit);
  return scanLibsvm(node, start, end, size, limit, format === LIBFFM_FORMAT);
}

/**
 * Lists a record's cells, and adds the features of sparse text to the row, which must be empty. It returns the number of
 * features, or -1 if the host must read the record.
 */
export function scanRecord(from: usize, to: usize, size: usize, limit: usize): isize {
  const end = input + to;
  // A zero byte ends every search, so that scanners seldom need to compare a position with the end.
  const following = byteAt(end);
  store<u8>(end, 0);
  clearCells();
  startQueue(size);
  const next = scanByFormat(input + from, end, size, limit);
  store<u8>(end, following);
  if (next === UNUSUAL) clearRuns();
  else finishKeys(next);
  return next;
}

/** Call it after the record has been scanned, when the root's first child is the record's first key. */
function mayBeEnvelope(start: usize): bool {
  if (byteAt(input + start) !== OPEN_OBJECT || byteAt(input + start + 1) !== QUOTE) return true;
  return (changetype<Node>(root).first.flags & MAY_OPEN_ENVELOPE) !== 0;
}

/** Does what `Encoder` and a reader do for one row, up to its bias. It returns the number of features, or -1. */
function readRow(start: usize, end: usize, row: usize, maxFeatures: usize): isize {
  const first = intAt(starts, row) as usize;
  const limit = first + maxFeatures;
  store<f64>(row << 3, NaN, labels);
  store<f64>(row << 3, NaN, baselines);
  setFloat(weights, row, 1);
  setFloat(offsets, row, 0);
  clearRuns();
  let size = first as isize;
  if (hasPlans()) {
    if (!listPlannedCells(changetype<Node>(root), input + start, input + end, maxDepth)) return -1;
  } else {
    size = scanRecord(start, end, first, limit);
    if (size < 0 || (format === JSON_FORMAT && mayBeEnvelope(start))) return -1;
  }
  if (encodeCells(0, row, size, limit) >= 0) return -1;
  return addCrosses(first, progress().size, limit);
}

/**
 * Adds records as rows from index `firstRow`, and returns the first record that needs the host in any way. `input` holds
 * the records' bytes from offset `base`.
 */
export function scanRows(
  first: usize,
  count: usize,
  base: usize,
  isAscii: bool,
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
    if (end - start > maxBytes || (intAt(starts, row) as usize) >= MAX_FEATURES / 2) break;
    if (!isAscii && !isNormalText(start, end)) break;
    let size = readRow(start, end, row, maxFeatures);
    if (size < 0 || (needsLabel && isNaN(load<f64>(row << 3, labels)))) break;
    if (hasBias) {
      store<u64>(size << 3, BIAS_KEY, keys);
      setFloat(values, size, 1);
      setInt(fields, size++, 0);
    }
    setInt(records, row, record);
    setInt(starts, row + 1, size);
  }
  return record;
}
