// Turns a record's cells into its row, whatever the format. It stops at a cell that needs the host, which encodes that
// one cell and calls again.
import { byteAt } from './bytes';
import { addCategory, addWords, UNUSUAL } from './categories';
import { Cell, cellsEnd } from './cells';
import { markForCrosses } from './crosses';
import { finishKeys, startQueue } from './hash';
import { MAX_FEATURES_OF_VALUE, recall, recalledLabel, remember } from './memo';
import { baselines, cells, input, keywordLengths, labels, results, setFloat, weights } from './memory';
import { Node } from './nodes';
import { parseNumber } from './numerals';
import {
  BASELINE,
  BOOLEAN,
  CATEGORY,
  CLASS_LABEL,
  DECODED,
  FOR_HOST,
  HAS_DECIMAL_COMMA,
  HAS_DECIMAL_POINT,
  IGNORED,
  MAX_VALUE,
  MAX_WEIGHT,
  NUMBER,
  NUMERIC_LABEL,
  TEXT,
  TIME,
  WEIGHT,
} from './protocol';
import { addNumber, addQuantity, delocalize } from './quantities';
import { addInstant, addTime } from './times';

/** What `encodeCells` leaves in `results`. The last three describe the cell at which it stopped. */
@unmanaged
class Progress {
  size: usize;
  owner: u32;
  origin: usize;
  length: i32;
}

/** The address of the latest cell that the memo did not have. */
let missedCell: usize = 0;

export function progress(): Progress {
  return changetype<Progress>(results);
}

/** Whether a value may be "true", "false" or a token for "no value", to judge by its length and its first and last byte. */
function mayBeKeyword(start: usize, length: usize): bool {
  const lengthBit: u32 = 1 << (length as u32);
  if (!(load<u32>(byteAt(start) << 2, keywordLengths) & lengthBit)) return false;
  return (load<u32>(byteAt(start + length - 1) << 2, keywordLengths + 4 * 256) & lengthBit) !== 0;
}

function isLabel(node: Node): bool {
  return node.role >= (NUMERIC_LABEL as u32);
}

function hasLabel(row: usize): bool {
  return !isNaN(load<f64>(row << 3, labels));
}

/** Handles the less frequent roles. Booleans and class labels have no rules here, and come from the memo. */
function addOther(size: usize, limit: usize, row: usize, node: Node, start: usize, end: usize): usize {
  const role = node.role;
  if (role === BOOLEAN || role === CLASS_LABEL) return UNUSUAL;
  if (role === TIME) return addTime(size, node, start, end);
  if (role === TEXT) {
    const next = size + (end - start + 1) / 2 > limit ? UNUSUAL : addWords(size, node, start, end);
    if (next !== UNUSUAL) markForCrosses(node, size, next);
    return next;
  }
  const value = parseNumber(start, end);
  if (role === WEIGHT) {
    if (!(value >= 0 && value <= MAX_WEIGHT)) return UNUSUAL;
    setFloat(weights, row, value as f32);
  } else if (role === BASELINE) {
    if (!Number.isFinite(value)) return UNUSUAL;
    store<f64>(row << 3, value, baselines);
  } else {
    // The node of a numeric label holds the lowest label of its loss in place of a centre.
    if (!(value >= node.center && value <= MAX_VALUE) || hasLabel(row)) return UNUSUAL;
    store<f64>(row << 3, value, labels);
  }
  return size;
}

/** Adds a value by the kernel's own rules. categories.ts explains the result. */
function addValue(size: usize, limit: usize, row: usize, node: Node, written: usize, length: usize): usize {
  let start = written;
  if (node.flags & (HAS_DECIMAL_POINT | HAS_DECIMAL_COMMA)) {
    start = delocalize(node, written, length);
    if (start === UNUSUAL) return UNUSUAL;
  }
  if (inline.always(mayBeKeyword(start, length))) return UNUSUAL;
  const role = node.role;
  if (role === CATEGORY) {
    const next = inline.always(addCategory(size, node, start, length));
    if (next !== UNUSUAL) inline.always(markForCrosses(node, size, next));
    return next;
  }
  if (role === NUMBER) return inline.always(addNumber(size, node, start, length));
  return addOther(size, limit, row, node, start, start + length);
}

function addDecoded(size: usize, node: Node, value: f64): usize {
  return node.role === TIME ? addInstant(size, node, value) : inline.always(addQuantity(size, size, node, value));
}

/** Adds a value as the host did before. A second label is an error, which the host reports. */
function addRemembered(size: usize, row: usize, cell: Cell): usize {
  const node = cell.node;
  if (node.role === WEIGHT || node.role === BASELINE || (isLabel(node) && hasLabel(row))) return UNUSUAL;
  const next = recall(size, node, cell.start, cell.length);
  if (next === UNUSUAL) missedCell = changetype<usize>(cell);
  else if (isLabel(node)) store<f64>(row << 3, recalledLabel, labels);
  return next;
}

/** Encodes the cells from index `first` on. It returns the index of the one that needs the host, or -1 after the last. */
export function encodeCells(first: usize, row: usize, from: usize, limit: usize): isize {
  let size = from;
  let at = cells + first * offsetof<Cell>();
  missedCell = 0;
  startQueue(size);
  for (; at < cellsEnd; at += offsetof<Cell>()) {
    const cell = changetype<Cell>(at);
    const node = cell.node;
    const start = cell.start;
    const length = cell.length;
    if (length <= 0 || node.role <= (IGNORED as u32)) {
      if (length === DECODED && size + MAX_FEATURES_OF_VALUE <= limit) size = addDecoded(size, node, load<f64>(start));
      else if (length < 0 || node.role === FOR_HOST) break;
      continue;
    }
    if (size + MAX_FEATURES_OF_VALUE > limit) break;
    let next = inline.always(addValue(size, limit, row, node, start, length));
    if (next === UNUSUAL) {
      next = addRemembered(size, row, cell);
      if (next === UNUSUAL) break;
    }
    size = next;
  }
  finishKeys(size);
  progress().size = size;
  if (at === cellsEnd) return -1;
  const stopped = changetype<Cell>(at);
  progress().owner = stopped.node.owner;
  progress().origin = stopped.origin - input;
  progress().length = stopped.length;
  return (at - cells) / offsetof<Cell>();
}

/** The host calls this when it has encoded the cell at which `encodeCells` stopped, into the features up to `end`. */
export function rememberCell(row: usize, first: usize, end: usize): void {
  if (!missedCell) return;
  const cell = changetype<Cell>(missedCell);
  remember(cell.node, cell.start, cell.length, first, end, load<f64>(row << 3, labels));
}
