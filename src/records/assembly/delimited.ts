// Lists the values of a row of delimited text as cells. A row that is invalid, blank or written in a rare way is left
// to `DelimitedReader`.
import { byteAt, findEither, isSpace, QUOTE, QUOTES, RETURNS } from './bytes';
import { addCell, addRewrittenCell, cellsEnd, rewrittenEnd, trimEnd, trimStart } from './cells';
import { cells } from './memory';
import { type Node, noNode } from './nodes';

/** Adds a quoted cell that has doubled quotes. It returns where the cell ends, or 0. */
function scanDoubledQuotes(node: Node, open: usize, end: usize): usize {
  let written = rewrittenEnd;
  let at = open + 1;
  while (true) {
    const stop = inline.always(findEither(at, end, v128.load(QUOTES), v128.load(RETURNS)));
    if (byteAt(stop) !== QUOTE) return 0;
    const isDoubled = byteAt(stop + 1) === QUOTE;
    const length = stop - at + usize(isDoubled);
    memory.copy(written, at, length);
    written += length;
    if (!isDoubled) {
      addRewrittenCell(node, written, open);
      return stop + 1;
    }
    at = stop + 2;
  }
}

/** Returns where the cell ends, or 0. */
function scanQuoted(node: Node, open: usize, end: usize): usize {
  const close = inline.always(findEither(open + 1, end, v128.load(QUOTES), v128.load(RETURNS)));
  if (byteAt(close) !== QUOTE) return 0;
  if (byteAt(close + 1) === QUOTE) return scanDoubledQuotes(node, open, end);
  const start = inline.always(trimStart(open + 1, close));
  const length = inline.always(trimEnd(start, close)) - start;
  if (length) inline.always(addCell(node, start, length as i32, open));
  return close + 1;
}

function skipPadding(start: usize, separator: u32): usize {
  let at = start;
  while (byteAt(at) !== separator && isSpace(byteAt(at))) at++;
  return at;
}

/** The columns' nodes are the children of `root`, in order. */
export function scanDelimited(root: Node, start: usize, end: usize, separator: u32): bool {
  const separators = i8x16.splat(separator as i8);
  let at = start;
  for (let node = root.first; node !== noNode(); node = node.next) {
    if (at > end) return false;
    let stop = at;
    if (byteAt(at) !== separator) {
      if (byteAt(at) < QUOTE) at = skipPadding(at, separator);
      if (byteAt(at) === QUOTE) {
        stop = inline.always(scanQuoted(node, at, end));
        if (!stop) return false;
        if (byteAt(stop) !== separator) {
          if (stop !== end) return false;
        }
      } else {
        stop = inline.always(findEither(at, end, separators, separators));
        const length = inline.always(trimEnd(at, stop)) - at;
        if (length) inline.always(addCell(node, at, length as i32, at));
      }
    }
    at = stop + 1;
  }
  // Spreadsheets add empty cells after the last column.
  while (at < end && byteAt(at) === separator) at++;
  return at >= end && cellsEnd > cells;
}
