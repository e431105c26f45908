// Puts the keys of maps. The host gathers a map in a JavaScript object, which keeps one value for each key, and lists
// the keys that are array indices first and in ascending order. A map that this would change is left to the host.
import { byteAt, COLON, endOfDigits, ZERO } from '../../assembly/bytes';
import { Node } from '../../assembly/nodes';
import { parseNumber } from '../../assembly/numerals';
import { MAX_ESCAPE_BYTES, writeByte, writeString } from '../../formats/assembly/text';
import { giveUp, isWalking, popTo, push, spend } from './cursor';
import { closeObject, hasRoom, openObject, out, putKey } from './output';

const LARGEST_INDEX: f64 = 4_294_967_294;
/** The place of any key that is no index. */
const AFTER_INDICES: u32 = -1;

/** Opens a map, and returns its state on the stack: the place of its latest key, and then a hash of each key. */
export function openMap(node: Node): usize {
  openObject(node);
  const map = push(1);
  if (isWalking()) store<u32>(map, 0);
  return map;
}

export function closeMap(map: usize): void {
  popTo(map);
  closeObject();
}

function placeOf(key: usize, length: usize): u32 {
  const isWholeNumber = length > 0 && endOfDigits(key, key + length) === key + length;
  if (!isWholeNumber || (byteAt(key) === ZERO && length > 1)) return AFTER_INDICES;
  const index = parseNumber(key, key + length);
  return index <= LARGEST_INDEX ? (index as u32) : AFTER_INDICES;
}

/** FNV-1a. Two keys with the same hash only cost their record the fast path. */
function hashOf(key: usize, length: usize): u32 {
  let hash: u32 = 0x811c9dc5;
  for (let at = key; at < key + length; at++) hash = (hash ^ byteAt(at)) * 0x01000193;
  return hash;
}

function checkKey(map: usize, key: usize, length: usize): void {
  const slot = push(1);
  if (!spend((slot - map + length) >> 5)) return;
  const place = placeOf(key, length);
  if (place < load<u32>(map)) giveUp();
  store<u32>(map, place);
  const hash = hashOf(key, length);
  for (let earlier = map + 4; earlier < slot; earlier += 4) if (load<u32>(earlier) === hash) giveUp();
  store<u32>(slot, hash);
}

/** Puts a key of a map, and returns its node. */
export function putMapKey(map: usize, parent: Node, key: usize, length: usize): Node {
  checkKey(map, key, length);
  if (!hasRoom(length * MAX_ESCAPE_BYTES)) return parent;
  return putKey(parent, out, writeByte(writeString(out, key, length), COLON) - out);
}
