// Scans LIBSVM and libffm text, as `LibsvmReader` reads it. sparse-text.ts explains the result.
import { byteAt, COLON, digitBytes, HASH, isSpace, SPACE } from './bytes';
import { UNUSUAL } from './categories';
import { addCell } from './cells';
import { markForCrosses } from './crosses';
import { clampValue } from './hash';
import { listMarks, markAt, NEXT_MARK } from './marks';
import { Node } from './nodes';
import { parseNumber } from './numerals';
import { FOR_HOST } from './protocol';
import { addFeature, namespaceAfter, withoutLeadingZeros } from './sparse-text';

/** "qid:" as a little-endian word. */
const QUERY_WORD: u32 = 0x3a646971;

/** Whether a mark is a colon, and one to sixteen digits precede it. */
function isIndex(start: usize, mark: usize): bool {
  if (byteAt(mark) !== COLON) return false;
  return mark - start - 1 < inline.always(digitBytes(start));
}

/**
 * With `hasFields`, it reads libffm's `field:index:value`. Otherwise all features are in the namespace without a name.
 * The root's child is the label.
 */
export function scanLibsvm(root: Node, start: usize, end: usize, from: usize, limit: usize, hasFields: bool): usize {
  listMarks(start, end, COLON, HASH, SPACE);
  let cursor: usize = 0;
  let stop = markAt(cursor);
  if (isNaN(parseNumber(start, stop))) return UNUSUAL;
  addCell(root.first, start, (stop - start) as i32, start);
  let namespace = hasFields ? root : namespaceAfter(root, root, start, 0);
  let size = from;
  while (true) {
    if (byteAt(stop) !== SPACE) {
      if (!inline.always(isSpace(byteAt(stop)))) break;
    }
    let at = stop + 1;
    cursor += NEXT_MARK;
    stop = markAt(cursor);
    if (stop === at) continue;
    const isQuery = load<u32>(at) === QUERY_WORD;
    if (hasFields && !isQuery) {
      if (!inline.always(isIndex(at, stop))) return UNUSUAL;
      const field = withoutLeadingZeros(at, stop);
      namespace = namespaceAfter(namespace, root, field, stop - field);
      at = stop + 1;
      cursor += NEXT_MARK;
      stop = markAt(cursor);
    }
    if (!inline.always(isIndex(at, stop))) {
      if (!isQuery) return UNUSUAL;
    }
    const colon = stop;
    cursor += NEXT_MARK;
    stop = markAt(cursor);
    const value = inline.always(parseNumber(colon + 1, stop));
    if (isNaN(value)) return UNUSUAL;
    if (isQuery) continue;
    if (namespace.role === FOR_HOST) return UNUSUAL;
    if (size === limit) return UNUSUAL;
    if (value === 0) continue;
    const first = size;
    size = inline.always(addFeature(size, namespace, at, colon, clampValue(value)));
    inline.always(markForCrosses(namespace, first, size));
  }
  // A comment ends the record. The host finds the end of a label by itself, and would not stop at one.
  return stop === end || (byteAt(stop) === HASH && cursor > 0) ? size : UNUSUAL;
}
