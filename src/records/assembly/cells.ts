// A scanner checks a record's syntax and lists its values as cells. encode.ts then turns the cells into features.
import { byteAt, isSpace, SPACE } from './bytes';
import { cells, rewritten } from './memory';
import { Node } from './nodes';
import { STABLE, UNREAD_VALUE } from './protocol';
import { isStableText } from './unicode';

@unmanaged
export class Cell {
  node: Node;
  /** The value's text, without quotes, escapes or padding. */
  start: usize;
  length: i32;
  /** Where the value is written in the record. The host reads it from there. */
  origin: usize;
}

export let cellsEnd: usize = cells;
/** Values that differ from their bytes in the record are written one after the other, from here on. */
export let rewrittenEnd: usize = rewritten;

export function clearCells(): void {
  cellsEnd = cells;
  rewrittenEnd = rewritten;
}

/** Takes the cells that the host has written, in place of a scanner's. */
export function useCellsOfHost(count: usize): void {
  cellsEnd = cells + count * offsetof<Cell>();
}

function writeCell(node: Node, start: usize, length: i32, origin: usize): usize {
  const cell = changetype<Cell>(cellsEnd);
  cell.node = node;
  cell.start = start;
  cell.length = length;
  cell.origin = origin;
  return changetype<usize>(cell);
}

export function addCell(node: Node, start: usize, length: i32, origin: usize): void {
  cellsEnd = inline.always(writeCell(node, start, length, origin)) + offsetof<Cell>();
}

/** The processor cannot predict which cells are empty, so this has no branch. */
export function addCellUnlessEmpty(node: Node, start: usize, length: usize, origin: usize): void {
  cellsEnd = inline.always(writeCell(node, start, length as i32, origin)) + offsetof<Cell>() * usize(length !== 0);
}

/** Returns where text starts without its padding. */
export function trimStart(start: usize, end: usize): usize {
  if (byteAt(start) > SPACE) return start;
  let at = start;
  while (at < end && inline.always(isSpace(byteAt(at)))) at++;
  return at;
}

export function trimEnd(start: usize, end: usize): usize {
  if (byteAt(end - 1) > SPACE) return end;
  let at = end;
  while (at > start && inline.always(isSpace(byteAt(at - 1)))) at--;
  return at;
}

/** Adds the text from `rewrittenEnd` up to `end`. The host gets it if Unicode's rules might trim or normalise it. */
export function addRewrittenCell(node: Node, end: usize, origin: usize): void {
  const start = rewrittenEnd;
  const isFinal = byteAt(start) > SPACE && byteAt(end - 1) > SPACE && isStableText(start, end, STABLE);
  addCell(node, start, isFinal ? ((end - start) as i32) : UNREAD_VALUE, origin);
  rewrittenEnd = end;
}
