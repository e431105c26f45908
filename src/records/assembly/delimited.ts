// Lists the values of a row of delimited text as cells. A row that is invalid, blank or written in a rare way is left
// to `DelimitedReader`.
import { byteAt, CR, QUOTE, SPACE } from './bytes';
import { addCellUnlessEmpty, addRewrittenCell, cellsEnd, rewrittenEnd, trimEnd, trimStart } from './cells';
import { listMarks, markAt, NEXT_MARK } from './marks';
import { cells } from './memory';
import { Node, noNode } from './nodes';

const FAILED: usize = -1;

function addTrimmed(node: Node, start: usize, end: usize, origin: usize): void {
  const first = inline.always(trimStart(start, end));
  inline.always(addCellUnlessEmpty(node, first, trimEnd(first, end) - first, origin));
}

function addWithSingleQuotes(node: Node, open: usize, close: usize): void {
  let written = rewrittenEnd;
  for (let at = open + 1; at < close; at += byteAt(at) === QUOTE ? 2 : 1) store<u8>(written++, byteAt(at));
  addRewrittenCell(node, written, open);
}

/** Takes the cursor of a cell's opening quote, and returns that of the mark after its closing quote. */
function scanQuoted(node: Node, from: usize, end: usize): usize {
  const open = markAt(from);
  let hasDoubledQuotes = false;
  let cursor = from + NEXT_MARK;
  for (; ; cursor += NEXT_MARK) {
    const at = markAt(cursor);
    if (byteAt(at) === QUOTE) {
      if (byteAt(at + 1) !== QUOTE) break;
      hasDoubledQuotes = true;
      cursor += NEXT_MARK;
    } else if (at === end || byteAt(at) === CR) return FAILED;
  }
  const close = markAt(cursor);
  if (markAt(cursor + NEXT_MARK) !== close + 1) return FAILED;
  if (hasDoubledQuotes) addWithSingleQuotes(node, open, close);
  else inline.always(addTrimmed(node, open + 1, close, open));
  return cursor + NEXT_MARK;
}

/** Scans a cell whose first mark is not its end, and returns the cursor of the mark that follows the cell. */
function scanMarkedCell(node: Node, start: usize, from: usize, end: usize): usize {
  if (byteAt(inline.always(trimStart(start, markAt(from)))) === QUOTE) return scanQuoted(node, from, end);
  // A quote after other text is text too.
  let cursor = from;
  while (byteAt(markAt(cursor)) === QUOTE) cursor += NEXT_MARK;
  addTrimmed(node, start, markAt(cursor), start);
  return cursor;
}

/** The columns' nodes are the children of `root`, in order. */
export function scanDelimited(root: Node, start: usize, end: usize, separator: u32): bool {
  listMarks(start, end, separator, QUOTE, CR);
  let at = start;
  let cursor: usize = 0;
  for (let node = root.first; node !== noNode(); node = node.next) {
    if (at > end) return false;
    let stop = markAt(cursor);
    if (byteAt(stop) !== separator) {
      cursor = scanMarkedCell(node, at, cursor, end);
      if (cursor === FAILED) return false;
      stop = markAt(cursor);
      if (byteAt(stop) !== separator && stop !== end) return false;
    } else if (byteAt(at) === SPACE || byteAt(stop - 1) === SPACE) addTrimmed(node, at, stop, at);
    else inline.always(addCellUnlessEmpty(node, at, stop - at, at));
    at = stop + 1;
    cursor += NEXT_MARK;
  }
  // Spreadsheets add empty cells after the last column.
  while (at < end && byteAt(at) === separator) at++;
  return at >= end && cellsEnd > cells;
}
